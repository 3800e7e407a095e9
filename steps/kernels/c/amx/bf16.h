// Attention's operands as pairs of bfloat16, which need no scale. int16.h says what each function does.
#pragma once

#include "../vector/sums.h"
#include "tiles.h"

#define factor_for(x, rows, width, levels) 1.0f
#define SHARE_LEVELS 1.0f

INLINE Words narrow(Floats a, Floats b) { return (Words)_mm512_cvtne2ps_pbh(b, a); }
INLINE int first_in_word(int word) { return 2 * word; }

INLINE Words pair(Floats a, Floats b) {
    Words lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_permutexvar_epi16(low_halves(lanes, _mm512_add_epi32(lanes, all_words(LANES))),
                                    narrow(a, b));
}

static inline void multiply_pairs(Word *a, int depth, const Word *b, int strip_depth, int rows, int columns,
                                  Rows out) {
    bool tall = rows > TILE;
    for (int n = 0; n < columns; n += PANEL) {
        clear_sums(tall);
        for (size_t k = 0; k < (size_t)depth * TILE; k += TILE * TILE)
            SUM_TILES(_tile_dpbf16ps, _tile_loadd, a + k, depth, b + in_strips(n, strip_depth) + k,
                      strip_depth, tall);
        store_sums((Word *)out.at + n, out.stride, tall);
    }
}
