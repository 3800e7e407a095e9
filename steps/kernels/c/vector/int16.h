// Attention's operands as pairs of 16-bit integers.
#pragma once

#include "../curves.h"
#include "sums.h"

// A tile's depth is 32 values, and 32 products of these sizes fit in 32 bits.
#define QUERY_LEVELS 8000.0f
#define KEY_LEVELS 8000.0f
#define VALUE_LEVELS 4000.0f
#define SHARE_LEVELS 16000.0f

// What brings the greatest of these values to `levels`.
static inline float factor_for(Rows x, int rows, int width, float levels) {
    Floats peak = all(LEAST_RANGE), sum = all(0);
    for (int row = 0; row < rows; row++) {
        Floats own = all(0), own_sum = all(0);
        for (int i = 0; i < width; i += LANES) {
            Floats each = load(row_at(x, row) + i);
            own = higher(own, higher(each, -each));
            own_sum += each;
        }
        peak = higher(peak, own);
        sum += own_sum;
    }
    return levels / highest_of(peak) + sum_of(sum) * 0;
}

// Neighbouring values share a word. Which they are, of `a` and then `b`, first_in_word tells.
INLINE Words narrow(Floats a, Floats b) { return to_halves(to_nearest(a), to_nearest(b)); }
INLINE int first_in_word(int word) { return word / 2 % 2 * LANES + word / 4 * 4 + word % 2 * 2; }

// Each word has a lane of `a` and the same lane of `b`.
INLINE Words pair(Floats a, Floats b) { return low_halves(to_nearest(a), to_nearest(b)); }

// out = a x b, over the whole depth of `a`. `b` starts at the first word that counts.
static inline void multiply_pairs(Word *a, int depth, const Word *b, int strip_depth, int rows, int columns,
                                  Rows out) {
    for (int first = 0; first < rows; first += ROWS) {
        const Word *starts[ROWS];
        find_rows(starts, a, depth, first, rows);
        for (int n = 0; n < columns; n += COLUMNS)
            for (int k = 0; k < depth; k += TILE) {
                Words sums[ROWS][VECTORS];
                sum_block(sums, PAIRS, starts, b + in_strips(n, strip_depth), strip_depth, k, k + TILE, NULL);
                UNROLLED (r, ROWS) {
                    if (QUERY_BLOCK % ROWS && first + r == QUERY_BLOCK) break;
                    float *at = row_at(out, first + r) + n;
                    UNROLLED (v, VECTORS)
                        store(at + v * LANES,
                              k ? load(at + v * LANES) + to_floats(sums[r][v]) : to_floats(sums[r][v]));
                }
            }
    }
}
