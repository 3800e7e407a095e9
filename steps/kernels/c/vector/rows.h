// What is done to one token's row at a time. Sums run in several chains, as each addition takes some cycles.
#pragma once

#include "../curves.h"
#include "../kernels.h"

enum { CHAINS = 4 };

static bool copy(const float *in, float *out, int width) {
    Floats poison = all(0);
    int i = 0;
    for (; i + LANES <= width; i += LANES) {
        store(out + i, load(in + i));
        poison = multiply_add(load(in + i), all(0), poison);
    }
    float total = sum_of(poison);
    for (; i < width; i++) total += (out[i] = in[i]) * 0;
    return total == 0;
}

// The sum of x - mean, or of its square. Rows are padded to whole vectors.
INLINE float moment(const float *x, int width, float mean, bool squared) {
    Floats sums[CHAINS] = {0};
    int i = 0;
    for (; i + CHAINS * LANES <= width; i += CHAINS * LANES) {
        UNROLLED (j, CHAINS) {
            Floats each = load(x + i + j * LANES) - all(mean);
            sums[j] = squared ? multiply_add(each, each, sums[j]) : sums[j] + each;
        }
    }
    for (; i < width; i += LANES) {
        Floats each = first_lanes(width - i, load(x + i) - all(mean), all(0));
        sums[0] = squared ? multiply_add(each, each, sums[0]) : sums[0] + each;
    }
    return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// A few rows go through each stage together, so that one row's sum need not be waited for.
static void normalize(const Norm *norm, Rows in, Rows out, int rows) {
    const float *scale = norm->scale, *bias = norm->bias;
    int width = norm->width;
    for (int first = 0; first < rows; first += CHAINS) {
        int count = smaller(CHAINS, rows - first);
        float means[CHAINS] = {0}, factors[CHAINS];
        for (int r = 0; norm->centered && r < count; r++)
            means[r] = moment(row_at(in, first + r), width, 0, false) / width;
        for (int r = 0; r < count; r++) {
            float squares = moment(row_at(in, first + r), width, means[r], true);
            factors[r] = 1 / __builtin_sqrtf(squares / width + norm->epsilon) + squares * 0;
        }
        for (int r = 0; r < count; r++) {
            const float *x = row_at(in, first + r);
            float *y = row_at(out, first + r);
            Floats mean = all(means[r]), factor = all(factors[r]);
            for (int i = 0; i < width; i += LANES)
                store(y + i, multiply_add((load(x + i) - mean) * factor, load(scale + i), load(bias + i)));
        }
    }
}

typedef struct {
    float levels_per_unit, zero;
} Grid;

INLINE Grid measure(const Intake *intake, const float *x, Token *token) {
    Floats lows[CHAINS] = {0}, highs[CHAINS] = {0}, sums[CHAINS] = {0};
    for (int i = 0; i < intake->channels; i += CHAINS * LANES) {
        UNROLLED (j, CHAINS) {
            Floats even = load(x + i + j * LANES) * load(intake->evener + i + j * LANES);
            lows[j] = lower(lows[j], even);
            highs[j] = higher(highs[j], even);
            sums[j] += even;
        }
    }
    float low = -highest_of(-lower(lower(lows[0], lows[1]), lower(lows[2], lows[3])));
    float high =
        highest_of(higher(higher(higher(highs[0], highs[1]), higher(highs[2], highs[3])), all(LEAST_RANGE)));
    float levels_per_unit = TOP_LEVEL / (high - low), zero = __builtin_rintf(-low * levels_per_unit);
    token->step = (high - low) / TOP_LEVEL + sum_of((sums[0] + sums[1]) + (sums[2] + sums[3])) * 0;
    token->offset = (LEVEL_SHIFT - zero) * token->step;
    for (int i = 0; i < intake->apart_count; i++) token->apart[i] = x[intake->apart[i]];
    return (Grid){levels_per_unit, zero};
}

INLINE void round_row(const Intake *intake, const float *x, Grid grid, Word *words) {
    const float *evener = intake->evener, *end = x + intake->channels;
    for (; x < end; words += TILE * TILE)
        UNROLLED (part, TILE / LANES) {
            Words levels[4];
            UNROLLED (j, 4) {
                Floats even = load(x + j * LANES) * load(evener + j * LANES);
                levels[j] = to_nearest(multiply_add(even, all(grid.levels_per_unit), all(grid.zero)));
            }
            x += 4 * LANES, evener += 4 * LANES;
            store_words(words + part * LANES, to_bytes(levels[0], levels[1], levels[2], levels[3]));
        }
}

static void prepare(const Intake *intake, Rows in, Prepared out, int first, int rows) {
    for (int row = 0; !intake->evener && row < rows; row++) {
        float *words = (float *)tiled_row(out.tiles, intake->depth, first + row);
        for (int i = 0; i < intake->channels; i += LANES)
            store(words + i / TILE * TILE * TILE + i % TILE, load(row_at(in, row) + i));
    }
    for (int row = 0; intake->evener && row < rows; row += CHAINS) {
        int count = smaller(CHAINS, rows - row);
        Grid grids[CHAINS];
        for (int r = 0; r < count; r++)
            grids[r] = measure(intake, row_at(in, row + r), &out.tokens[first + row + r]);
        for (int r = 0; r < count; r++)
            round_row(intake, row_at(in, row + r), grids[r],
                      tiled_row(out.tiles, intake->depth, first + row + r));
    }
}

static void rotate(float *head, const float *turns, int count) {
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        Floats first = load(head + i), second = load(head + count + i);
        store(head + i, first * load(turns + i) - second * load(turns + count + i));
        store(head + count + i, second * load(turns + i) + first * load(turns + count + i));
    }
    for (; i < count; i++) {
        float first = head[i], second = head[count + i];
        head[i] = first * turns[i] - second * turns[count + i];
        head[count + i] = second * turns[i] + first * turns[count + i];
    }
}
