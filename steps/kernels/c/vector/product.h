// A linear layer, in int8 or float32.
#pragma once

#include "finish.h"

INLINE void multiply_as(const Product *p, Operands operands, Activation activation, Combine combine) {
    const Linear *linear = p->linear;
    int depth = linear->intake->depth, rows = p->rows;
    for (int n = p->first; n < p->end; n += COLUMNS) {
        const Word *weights = linear->weights + in_strips(n, depth);
        Ahead ahead = {(uintptr_t)(weights + (size_t)COLUMNS * depth),
                       parts_of(COLUMNS, parts_of(rows, ROWS))};
        for (int first = 0; first < rows; first += ROWS) {
            Words sums[ROWS][VECTORS], kept[ROWS][VECTORS];
            sum_block(sums, operands, tiled_row(p->in.tiles, depth, first), weights, depth, depth / TILE,
                      &ahead);
    UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++) kept[r][v] = sums[r][v];
            Columns columns = columns_at(linear, n, operands);
            for (int r = first; r < smaller(first + ROWS, rows); r++)
                finish_row((const Word *)kept[r - first], operands, &p->in.tokens[r], &columns, activation, combine,
                           row_at(p->out, r) + n);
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
