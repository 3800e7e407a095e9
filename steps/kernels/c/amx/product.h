// An int8 linear layer. While the tiles sum one block, the vector units finish the block before it.
#pragma once

#include "../vector/product.h"
#include "tiles.h"

// The rows of a block that are still to be finished.
typedef struct {
    Columns columns;
    const Word *sums;
    const Token *token;
    float *out;
    int rows;
} Pending;

INLINE void finish_some(Pending *d, int most, size_t stride, Activation activation, Combine combine) {
    for (int count = smaller(most, d->rows); count; count--, d->rows--) {
        finish_row(d->sums, BYTES, d->token++, &d->columns, activation, combine, d->out);
        d->sums += PANEL;
        d->out += stride;
    }
}

INLINE void multiply_tiles(const Product *p, Activation activation, Combine combine) {
    const Linear *linear = p->linear;
    int depth = linear->intake->depth, rows = p->rows, each = parts_of(smaller(rows, PANEL), depth / TILE);
    size_t stride = p->out.stride;
    _Alignas(LINE) Word sums[PANEL * PANEL];
    Pending pending = {.rows = 0};
    for (int n = p->first; n < p->end; n += PANEL) {
        const Word *b = linear->weights + in_strips(n, depth);
        Ahead ahead = {(uintptr_t)(b + (size_t)PANEL * depth), parts_of(PANEL, parts_of(rows, PANEL))};
        for (int first = 0; first < rows; first += PANEL) {
            const Word *a = tiled_row(p->in.tiles, depth, first);
            bool tall = rows - first > TILE;
            clear_sums(tall);
            for (size_t k = 0; k < (size_t)depth * TILE; k += TILE * TILE) {
                SUM_TILES(_tile_dpbusd, _tile_stream_loadd, a + k, depth, b + k, depth, tall);
                fetch(&ahead);
                finish_some(&pending, each, stride, activation, combine);
            }
            SETTLE_MEMORY();
            store_sums(sums, PANEL, tall);
            pending = (Pending){columns_at(linear, n, BYTES), sums, p->in.tokens + first,
                                row_at(p->out, first) + n, smaller(PANEL, rows - first)};
        }
    }
    finish_some(&pending, PANEL, stride, activation, combine);
}

static void multiply_with_tiles(const Product *p) {
    if (p->linear->scales) SPECIALIZED(multiply_tiles, p);
    else multiply_floats(p);
}
