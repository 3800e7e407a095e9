// What is done to one token's row at a time.
#pragma once

#include "../curves.h"
#include "../kernels.h"

#include <string.h>

// To the nearest whole number, and ties to the even one, for values under 2^22.
static inline float rounded(float x) { return (x + 12582912.0f) - 12582912.0f; }

static bool copy(const float *in, float *out, int width) {
    bool finite = true;
    for (int i = 0; i < width; i++) finite &= __builtin_isfinite(out[i] = in[i]) != 0;
    return finite;
}

static void normalize(const Norm *norm, Rows in, Rows out, int rows) {
    for (int row = 0; row < rows; row++) {
        const float *x = row_at(in, row);
        float sum = 0, squares = 0;
        for (int i = 0; i < norm->width; i++) sum += x[i];
        float mean = norm->centered ? sum / norm->width : 0;
        for (int i = 0; i < norm->width; i++) squares += (x[i] - mean) * (x[i] - mean);
        float factor = 1 / __builtin_sqrtf(squares / norm->width + norm->epsilon) + squares * 0;
        for (int i = 0; i < norm->width; i++)
            row_at(out, row)[i] = (x[i] - mean) * factor * norm->scale[i] + norm->bias[i];
    }
}

// Each row gets its own step and its own level for zero, so it does not depend on its batch.
// Zero times the row's sum carries a NaN, which rounding would hide, on to the result.
static void quantize(const Intake *intake, const float *x, Word *words, Token *token) {
    float low = 0, high = LEAST_RANGE, poison = 0;
    for (int i = 0; i < intake->channels; i++) {
        float even = x[i] * intake->evener[i];
        low = even < low ? even : low;
        high = even > high ? even : high;
        poison += even * 0;
    }
    float levels_per_unit = TOP_LEVEL / (high - low), zero = rounded(-low * levels_per_unit);
    token->step = (high - low) / TOP_LEVEL + poison;
    token->offset = -zero * token->step;
    for (int i = 0; i < intake->apart_count; i++) token->apart[i] = x[intake->apart[i]];
    for (int i = 0; i < intake->channels; i++) {
        float level = rounded(x[i] * intake->evener[i] * levels_per_unit + zero);
        uint8_t *line = (uint8_t *)(words + i / LINE * TILE * TILE);
        line[i % LINE] = level > TOP_LEVEL ? TOP_LEVEL : level > 0 ? level : 0;
    }
}

static void prepare(const Intake *intake, Rows in, Prepared out, int first, int rows) {
    for (int row = 0; row < rows; row++) {
        Word *words = tiled_row(out.tiles, intake->depth, first + row);
        if (intake->evener) quantize(intake, row_at(in, row), words, &out.tokens[first + row]);
        else
            for (int i = 0; i < intake->channels; i += TILE)
                memcpy(words + i * TILE, row_at(in, row) + i, TILE * sizeof(Word));
    }
}

static void rotate(float *head, const float *turns, int count) {
    for (int i = 0; i < count; i++) {
        float first = head[i], second = head[count + i];
        head[i] = first * turns[i] - second * turns[count + i];
        head[count + i] = second * turns[i] + first * turns[count + i];
    }
}
