// A linear layer, in int8 or float32.
#pragma once

#include "finish.h"

INLINE void multiply_as(const Product *product, Operands operands, Activation activation, Combine combine) {
    // Copies, which no store can be thought to change.
    const Product p = *product;
    const Linear linear = *p.linear;
    int depth = linear.intake->depth;
    for (int n = p.first; n < p.end; n += COLUMNS) {
        const Word *weights = linear.weights + in_strips(n, depth);
        Ahead ahead = {(uintptr_t)(weights + (size_t)COLUMNS * depth),
                       parts_of(COLUMNS, parts_of(p.rows, ROWS))};
        for (int first = 0; first < p.rows; first += ROWS) {
            Words sums[ROWS][VECTORS], kept[ROWS][VECTORS];
            const Word *a[ROWS];
            find_rows(a, p.in.tiles, depth, first, p.rows);
            sum_block(sums, operands, a, weights, depth, 0, depth, &ahead);
            UNROLLED (r, ROWS)
                UNROLLED (v, VECTORS) kept[r][v] = sums[r][v];
            for (int r = 0; r < ROWS && first + r < p.rows; r += TOGETHER)
                finish_rows(&p, &linear, (const Word *)kept[r], operands, first + r, p.rows - first - r, n,
                            activation, combine);
        }
    }
}

static void multiply_floats(const Product *p) { multiply_as(p, FLOATS, p->activation, p->combine); }

INLINE void multiply_bytes(const Product *p, Activation activation, Combine combine) {
    multiply_as(p, BYTES, activation, combine);
}

static inline void multiply(const Product *p) {
    if (p->linear->scales) SPECIALIZED(multiply_bytes, p);
    else multiply_floats(p);
}
