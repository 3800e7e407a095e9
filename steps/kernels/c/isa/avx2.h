// The vectors that vector/ is written in, on AVX2, with or without VNNI. avx512.h says what each does.
#pragma once

#include "../model.h"

#include <immintrin.h>

typedef float Floats __attribute__((vector_size(32)));
typedef long long Words __attribute__((vector_size(32)));
#ifdef __AVXVNNI__
enum { LANES = 8, ROWS = 6, VECTORS = 2, TOGETHER = 2, LEVEL_SHIFT = 0 };
#else
enum { LANES = 8, ROWS = 4, VECTORS = 2, TOGETHER = 2, LEVEL_SHIFT = 0 };
#endif

INLINE Floats all(float x) { return _mm256_set1_ps(x); }
INLINE Floats load(const float *at) { return _mm256_loadu_ps(at); }
INLINE void store(float *at, Floats x) { _mm256_storeu_ps(at, x); }
INLINE Words all_words(Word x) { return _mm256_set1_epi32(x); }
INLINE Words load_words(const Word *at) { return _mm256_loadu_si256((const __m256i_u *)at); }
INLINE void store_words(Word *at, Words x) { _mm256_storeu_si256((__m256i_u *)at, x); }
INLINE Floats to_floats(Words x) { return _mm256_cvtepi32_ps(x); }
INLINE Words to_nearest(Floats x) { return _mm256_cvtps_epi32(x); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats lower(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Floats higher(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats over(Floats a, Floats b) { return a / b; }
INLINE Floats held(Floats x, float limit) { return higher(all(-limit), lower(all(limit), x)); }
INLINE Floats above_floor(Floats x) { return x - _mm256_floor_ps(x); }

INLINE Floats times_two_to_the_floor(Floats a, Floats x) {
    return a *
           (Floats)_mm256_slli_epi32(_mm256_add_epi32(to_nearest(_mm256_floor_ps(x)), all_words(127)), 23);
}

INLINE float sum_of(Floats x) {
    x += _mm256_permute2f128_ps(x, x, 1);
    x += _mm256_permute_ps(x, 0x4e);
    return _mm256_cvtss_f32(x + _mm256_permute_ps(x, 0xb1));
}

INLINE float highest_of(Floats x) {
    x = higher(x, _mm256_permute2f128_ps(x, x, 1));
    x = higher(x, _mm256_permute_ps(x, 0x4e));
    return _mm256_cvtss_f32(higher(x, _mm256_permute_ps(x, 0xb1)));
}

INLINE Floats first_lanes(int count, Floats x, Floats other) {
    Words first = _mm256_cmpgt_epi32(all_words(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return _mm256_blendv_ps(other, x, (Floats)first);
}

INLINE Words to_bytes(Words a, Words b, Words c, Words d) {
    Words mixed = _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    return _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE Words to_halves(Words a, Words b) { return _mm256_packs_epi32(a, b); }
INLINE Words low_halves(Words a, Words b) { return _mm256_blend_epi16(a, _mm256_slli_epi32(b, 16), 0xaa); }

INLINE void zip(Words a, Words b, Words *first, Words *second) {
    Words low = _mm256_unpacklo_epi32(a, b), high = _mm256_unpackhi_epi32(a, b);
    *first = _mm256_permute2x128_si256(low, high, 0x20);
    *second = _mm256_permute2x128_si256(low, high, 0x31);
}

#ifdef __AVXVNNI__
INLINE Words dot_bytes(Words sum, Words levels, Words weights) {
    return _mm256_dpbusd_avx_epi32(sum, levels, weights);
}

INLINE Words dot_pairs(Words sum, Words a, Words b) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
#else
INLINE Words dot_pairs(Words sum, Words a, Words b) {
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
    __asm__ volatile("" : "+x"(sum)); // Or the compiler reorders the sums, and runs out of registers.
    return sum;
}

// This adds two neighbouring products in 16 bits. Weights are rounded so that the sum always fits.
INLINE Words dot_bytes(Words sum, Words levels, Words weights) {
    return dot_pairs(sum, _mm256_maddubs_epi16(levels, weights), _mm256_set1_epi16(1));
}
#endif
