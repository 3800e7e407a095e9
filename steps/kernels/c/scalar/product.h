// A linear layer, with its bias, its activation and the sum or product that follows.
#pragma once

#include "../kernels.h"
#include "functions.h"

static float float_sum(const float *row, const float *column, int depth) {
    float sum = 0;
    for (int k = 0; k < depth; k++) sum += row[k / TILE * TILE * TILE + k % TILE] * column[k * TILE];
    return sum;
}

static int32_t level_sum(const Word *row, const Word *column, int depth) {
    int32_t sum = 0; // No row is so wide that this overflows.
    for (int k = 0; k < depth; k++) {
        const uint8_t *levels = (const uint8_t *)&row[k / TILE * TILE * TILE + k % TILE];
        const int8_t *weights = (const int8_t *)&column[k * TILE];
        for (size_t i = 0; i < sizeof(Word); i++) sum += levels[i] * weights[i];
    }
    return sum;
}

static float linear_at(const Linear *linear, Prepared in, int row, int n) {
    int depth = linear->intake->depth, apart = linear->intake->apart_count;
    const Word *words = tiled_row(in.tiles, depth, row);
    const Word *column = linear->weights + (size_t)(n / TILE) * depth * TILE + n % TILE;
    float bias = linear->bias ? linear->bias[n] : 0;
    if (!linear->scales) return float_sum((const float *)words, (const float *)column, depth) + bias;
    const Token *token = &in.tokens[row];
    float sum = level_sum(words, column, depth) * token->step + token->offset * linear->sums[n];
    float y = sum * linear->scales[n] + bias;
    for (int i = 0; i < apart; i++)
        y += token->apart[i] * linear->apart[(n / TILE * apart + i) * TILE + n % TILE];
    return y;
}

static void multiply(const Product *p) {
    for (int n = p->first; n < p->end; n++)
        for (int row = 0; row < p->rows; row++) {
            float y = activate(linear_at(p->linear, p->in, row, n), p->activation),
                  *out = row_at(p->out, row) + n;
            *out = p->combine == ADD ? *out + y : p->combine == MULTIPLY ? *out * y : y;
        }
}
