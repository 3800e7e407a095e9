// The vectors that vector/ is written in, on AVX-512 with VNNI.
#pragma once

#include "../model.h"

#include <immintrin.h>

typedef float Floats __attribute__((vector_size(64)));
typedef long long Words __attribute__((vector_size(64)));
// A product keeps ROWS by VECTORS sums in registers, and finishes TOGETHER rows at a time.
enum { LANES = 16, ROWS = 8, VECTORS = 2, TOGETHER = 4, LEVEL_SHIFT = 0 };

INLINE Floats all(float x) { return _mm512_set1_ps(x); }
INLINE Floats load(const float *at) { return _mm512_loadu_ps(at); }
INLINE void store(float *at, Floats x) { _mm512_storeu_ps(at, x); }
INLINE Words all_words(Word x) { return _mm512_set1_epi32(x); }
INLINE Words load_words(const Word *at) { return _mm512_loadu_si512(at); }
INLINE void store_words(Word *at, Words x) { _mm512_storeu_si512(at, x); }
INLINE Floats to_floats(Words x) { return _mm512_cvtepi32_ps(x); }
INLINE Words to_nearest(Floats x) { return _mm512_cvtps_epi32(x); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
// Both keep a NaN in their second operand.
INLINE Floats lower(Floats a, Floats b) { return _mm512_min_ps(a, b); }
INLINE Floats higher(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats over(Floats a, Floats b) { return a * _mm512_rcp14_ps(b); }
// As far within a limit as the next two need it to be.
INLINE Floats held(Floats x, float limit) { return (void)limit, x; }
INLINE Floats above_floor(Floats x) { return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
INLINE Floats times_two_to_the_floor(Floats a, Floats x) { return _mm512_scalef_ps(a, x); }
INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }
INLINE float highest_of(Floats x) { return _mm512_reduce_max_ps(x); }

// `x` in the first `count` lanes, and `other` in the rest. Any count will do.
INLINE Floats first_lanes(int count, Floats x, Floats other) {
    Words lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_mask_blend_ps(_mm512_cmplt_epi32_mask(lanes, all_words(count)), other, x);
}

// In order, and held to 0 to 255, less LEVEL_SHIFT.
INLINE Words to_bytes(Words a, Words b, Words c, Words d) {
    Words mixed = _mm512_packus_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d));
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
                                    mixed);
}

// In 16 bits: four of `a`, four of `b`, and so on.
INLINE Words to_halves(Words a, Words b) { return _mm512_packs_epi32(a, b); }

// The low half of each word of `a`, under that of `b`.
INLINE Words low_halves(Words a, Words b) {
    return _mm512_mask_blend_epi16(0xaaaaaaaa, a, _mm512_slli_epi32(b, 16));
}

// Lanes from `a` and `b` in turn: their first halves, then their second.
INLINE void zip(Words a, Words b, Words *first, Words *second) {
    Words order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *first = _mm512_permutex2var_epi32(a, order, b);
    *second = _mm512_permutex2var_epi32(a, _mm512_add_epi32(order, all_words(8)), b);
}

INLINE Words dot_bytes(Words sum, Words levels, Words weights) {
    return _mm512_dpbusd_epi32(sum, levels, weights);
}
// The compiler would make two instructions of the intrinsic.
INLINE Words dot_pairs(Words sum, Words a, Words b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
