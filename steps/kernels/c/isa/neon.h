// The vectors that vector/ is written in, on Arm with the dot product. avx512.h says what each does.
#pragma once

#include "../model.h"

#include <arm_neon.h>

typedef float32x4_t Floats;
typedef int32x4_t Words;
// The dot product takes no unsigned bytes beside signed ones, so levels are shifted to be signed.
enum { LANES = 4, ROWS = 4, VECTORS = 4, TOGETHER = 2, LEVEL_SHIFT = 128 };

INLINE Floats all(float x) { return vdupq_n_f32(x); }
INLINE Floats load(const float *at) { return vld1q_f32(at); }
INLINE void store(float *at, Floats x) { vst1q_f32(at, x); }
INLINE Words all_words(Word x) { return vdupq_n_s32(x); }
INLINE Words load_words(const Word *at) { return vld1q_s32(at); }
INLINE void store_words(Word *at, Words x) { vst1q_s32(at, x); }
INLINE Floats to_floats(Words x) { return vcvtq_f32_s32(x); }
INLINE Words to_nearest(Floats x) { return vcvtnq_s32_f32(x); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats lower(Floats a, Floats b) { return vminq_f32(a, b); }
INLINE Floats higher(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats over(Floats a, Floats b) { return a / b; }
INLINE Floats held(Floats x, float limit) { return higher(all(-limit), lower(all(limit), x)); }
INLINE Floats above_floor(Floats x) { return x - vrndmq_f32(x); }
INLINE float sum_of(Floats x) { return vaddvq_f32(x); }
INLINE float highest_of(Floats x) { return vmaxvq_f32(x); }

INLINE Floats times_two_to_the_floor(Floats a, Floats x) {
    return a * (Floats)vshlq_n_s32(vcvtmq_s32_f32(x) + all_words(127), 23);
}

INLINE Floats first_lanes(int count, Floats x, Floats other) {
    return vbslq_f32(vcltq_s32((Words){0, 1, 2, 3}, all_words(count)), x, other);
}

INLINE Words to_bytes(Words a, Words b, Words c, Words d) {
    int16x8_t first = vqmovn_high_s32(vqmovn_s32(a), b), second = vqmovn_high_s32(vqmovn_s32(c), d);
    return (Words)veorq_u8(vqmovun_high_s16(vqmovun_s16(first), second), vdupq_n_u8(LEVEL_SHIFT));
}

INLINE Words to_halves(Words a, Words b) { return (Words)vqmovn_high_s32(vqmovn_s32(a), b); }
INLINE Words low_halves(Words a, Words b) { return vsliq_n_s32(a, b, 16); }

INLINE void zip(Words a, Words b, Words *first, Words *second) {
    *first = vzip1q_s32(a, b);
    *second = vzip2q_s32(a, b);
}

INLINE Words dot_bytes(Words sum, Words levels, Words weights) {
    return vdotq_s32(sum, (int8x16_t)levels, (int8x16_t)weights);
}

INLINE Words dot_pairs(Words sum, Words a, Words b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
