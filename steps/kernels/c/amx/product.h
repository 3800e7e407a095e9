// An int8 linear layer. While the tiles sum one block, the vector units finish the block before it.
#pragma once

#include "../vector/product.h"
#include "tiles.h"

// The rows of a block that are still to be finished.
typedef struct {
    int row, end, n;
} Pending;

INLINE void finish_next(const Product *p, const Linear *linear, const Word *sums, Pending *d,
                        Activation activation, Combine combine) {
    finish_rows(p, linear, sums + d->row % PANEL * PANEL, BYTES, d->row, d->end - d->row, d->n, activation,
                combine);
    d->row += TOGETHER;
}

INLINE void multiply_tiles(const Product *product, Activation activation, Combine combine) {
    // Copies, which no store can be thought to change.
    const Product p = *product;
    const Linear linear = *p.linear;
    int depth = linear.intake->depth, tiles = depth / TILE;
    _Alignas(LINE) Word sums[PANEL * PANEL];
    Pending pending = {0};
    for (int n = p.first; n < p.end; n += PANEL) {
        const Word *b = linear.weights + in_strips(n, depth);
        Ahead ahead = {(uintptr_t)(b + (size_t)PANEL * depth), parts_of(PANEL, parts_of(p.rows, PANEL))};
        for (int first = 0; first < p.rows; first += PANEL) {
            const Word *a = tiled_row(p.in.tiles, depth, first);
            bool tall = p.rows - first > TILE;
            int parts = parts_of(pending.end - pending.row, TOGETHER), due = 0;
            clear_sums(tall);
            for (size_t k = 0; k < (size_t)depth * TILE; k += TILE * TILE) {
                SUM_TILES(_tile_dpbusd, _tile_stream_loadd, a + k, depth, b + k, depth, tall);
                fetch(&ahead);
                for (due += parts; due >= tiles; due -= tiles)
                    finish_next(&p, &linear, sums, &pending, activation, combine);
            }
            SETTLE_MEMORY();
            store_sums(sums, PANEL, tall);
            pending = (Pending){first, smaller(first + PANEL, p.rows), n};
        }
    }
    while (pending.row < pending.end) finish_next(&p, &linear, sums, &pending, activation, combine);
}

static void multiply_with_tiles(const Product *p) {
    if (p->linear->scales) SPECIALIZED(multiply_tiles, p);
    else multiply_floats(p);
}
