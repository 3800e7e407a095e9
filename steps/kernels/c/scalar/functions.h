// The exponential and the activations.
#pragma once

#include "../curves.h"

#include <string.h>

static inline float two_to_the(float x) {
    if (x != x) return x;
    x = x < -WIDEST_EXPONENT ? -WIDEST_EXPONENT : x > WIDEST_EXPONENT ? WIDEST_EXPONENT : x;
    int whole = (int)x - (x < (int)x);
    float f = x - whole, power;
    int32_t bits = (whole + 127) << 23;
    memcpy(&power, &bits, sizeof power);
    return (EXP2_0 + f * (EXP2_1 + f * (EXP2_2 + f * EXP2_3))) * power;
}

static inline float sigmoid(float x) { return 1 / (1 + two_to_the(-LOG2_E * x)); }

static inline float gelu(float x, const float *terms) {
    float y = x < -GELU_REACH ? -GELU_REACH : x, held = y > GELU_REACH ? GELU_REACH : y, sum = 0;
    for (int i = GELU_TERMS - 1; i >= 0; i--) sum = sum * (held * held) + terms[i];
    return y * (0.5f + held * sum);
}

static inline float activate(float x, Activation activation) {
    switch (activation) {
    case GELU: return gelu(x, gelu_terms[0]);
    case GELU_TANH: return gelu(x, gelu_terms[1]);
    case RELU: return x < 0 ? 0 : x;
    case SIGMOID: return sigmoid(x);
    case SILU: return x * sigmoid(x);
    case TANH: return 2 * sigmoid(2 * x) - 1;
    default: return x;
    }
}
