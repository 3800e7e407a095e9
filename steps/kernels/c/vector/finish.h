// From a product's sums to its results, while they are still in the cache.
#pragma once

#include "functions.h"
#include "sums.h"

// Up to TOGETHER rows from `row` on, and COLUMNS columns from `n` on. `sums` has TOGETHER rows all the same.
INLINE void finish_rows(const Product *p, const Linear *linear, const Word *sums, Operands operands, int row,
                        int count, int n, Activation activation, Combine combine) {
    const Token *tokens = p->in.tokens + row;
    Floats y[AT_ONCE];
    UNROLLED (v, VECTORS) {
        int column = n + v * LANES;
        Floats bias = operands == BYTES || linear->bias ? load(linear->bias + column) : all(0);
        UNROLLED (r, TOGETHER) {
            Words sum = load_words(sums + r * COLUMNS + v * LANES);
            if (operands == FLOATS) y[r * VECTORS + v] = (Floats)sum + bias;
            else {
                Floats shift = all(tokens[r].offset) * load(linear->sums + column);
                Floats level = multiply_add(to_floats(sum), all(tokens[r].step), shift);
                y[r * VECTORS + v] = multiply_add(level, load(linear->scales + column), bias);
            }
        }
    }
    for (int i = 0, apart = linear->intake->apart_count; i < apart; i++)
        UNROLLED (v, VECTORS) {
            Floats weights =
                load(linear->apart + in_strips(n, apart) + in_strips(v * LANES, apart) + i * TILE);
            UNROLLED (r, TOGETHER)
                y[r * VECTORS + v] = multiply_add(all(tokens[r].apart[i]), weights, y[r * VECTORS + v]);
        }
    activate(y, activation);
    float *out = row_at(p->out, row) + n;
    UNROLLED (r, TOGETHER) {
        if (r == count) break;
        UNROLLED (v, VECTORS) {
            float *at = out + r * p->out.stride + v * LANES;
            Floats each = y[r * VECTORS + v];
            store(at, combine == ADD ? load(at) + each : combine == MULTIPLY ? load(at) * each : each);
        }
    }
}

// Calls `kernel(p, activation, combine)` with constants for the usual cases, so that each has its own loop.
#define SPECIALIZED(kernel, p)                                                                               \
    do {                                                                                                     \
        if (p->activation == IDENTITY && p->combine == SET) kernel(p, IDENTITY, SET);                        \
        else if (p->activation == IDENTITY && p->combine == ADD) kernel(p, IDENTITY, ADD);                   \
        else if (p->activation == GELU && p->combine == SET) kernel(p, GELU, SET);                           \
        else kernel(p, p->activation, p->combine);                                                           \
    } while (0)
