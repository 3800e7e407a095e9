// The inner loop of every product: ROWS rows of tiles by COLUMNS columns of strips, summed in registers.
#pragma once

#include "../kernels.h"

enum { COLUMNS = VECTORS * LANES };

typedef enum { BYTES, PAIRS, FLOATS } Operands;

// Weights lie in the order in which they are used, so the next ones are fetched while these are worked on.
typedef struct {
    uintptr_t next; // A number, as it runs past the last weights.
    int lines;      // For each tile of the depth.
} Ahead;

INLINE void fetch(Ahead *ahead) {
    for (int i = 0; i < ahead->lines; i++, ahead->next += LINE)
        __builtin_prefetch((const void *)ahead->next, 0, 2);
}

// Where a column's first word is, in strips of `depth` words.
INLINE size_t in_strips(size_t column, int depth) {
    return (size_t)(column / TILE) * depth * TILE + column % TILE;
}

// The rows of `a` from `first` on. ROWS need not divide a tile, so the last row may have to stand for more.
INLINE void find_rows(const Word *starts[ROWS], Word *a, int depth, int first, int rows) {
    UNROLLED (r, ROWS)
        starts[r] = TILE % ROWS ? tiled_row(a, depth, smaller(first + r, rows - 1))
                                : tiled_row(a, depth, first) + r * TILE;
}

// Over the words of the depth from `from` up to `end`. `strip_depth` is the whole depth of `b`.
INLINE void sum_block(Words sums[ROWS][VECTORS], Operands operands, const Word *a[ROWS], const Word *b,
                      int strip_depth, size_t from, size_t end, Ahead *ahead) {
    UNROLLED (r, ROWS)
        UNROLLED (v, VECTORS) sums[r][v] = all_words(0);
    for (size_t tile = from * TILE; tile < end * TILE; tile += TILE * TILE) {
        if (ahead) fetch(ahead);
        UNROLLED_BY_4 (k, TILE) {
            Words columns[VECTORS];
            UNROLLED (v, VECTORS)
                columns[v] = load_words(b + in_strips(v * LANES, strip_depth) + tile + k * TILE);
            UNROLLED (r, ROWS) {
                Words x = all_words(a[r][tile + k]);
                UNROLLED (v, VECTORS) {
                    Words sum = sums[r][v], y = columns[v];
                    sums[r][v] = operands == BYTES   ? dot_bytes(sum, x, y)
                                 : operands == PAIRS ? dot_pairs(sum, x, y)
                                                     : (Words)multiply_add((Floats)x, (Floats)y, (Floats)sum);
                }
            }
        }
    }
}
