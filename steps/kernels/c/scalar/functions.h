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

static inline float activate(float x, Activation activation) {
    if (activation == IDENTITY) return x;
    if (activation == RELU) return x < 0 ? 0 : x;
    Curve curve = curve_of(activation);
    float s = x * x < CURVE_CAP ? x * x : CURVE_CAP;
    float sigmoid = 1 / (1 + two_to_the(-LOG2_E * x * (curve.a + s * (curve.b + s * curve.c))));
    return activation == SIGMOID ? sigmoid : activation == TANH ? 2 * sigmoid - 1 : x * sigmoid;
}
