// The exponential and the activations. Like all of vector/, it needs one file of isa/ before it.
#pragma once

#include "../curves.h"

// For x within WIDEST_EXPONENT. `factor` is a constant, and costs nothing.
INLINE Floats two_to_the(Floats x, float factor) {
    Floats f = above_floor(x), sum = multiply_add(f, all(EXP2_3 * factor), all(EXP2_2 * factor));
    sum = multiply_add(f, multiply_add(f, sum, all(EXP2_1 * factor)), all(EXP2_0 * factor));
    return times_two_to_the_floor(sum, x);
}

INLINE Floats activate(Floats x, Activation activation) {
    if (activation == IDENTITY) return x;
    if (activation == RELU) return higher(all(0), x);
    Curve curve = curve_of(activation);
    Floats slope = all(-LOG2_E * curve.a);
    if (curve.b) {
        Floats s = lower(all(CURVE_CAP), x * x);
        slope = multiply_add(s, multiply_add(s, all(-LOG2_E * curve.c), all(-LOG2_E * curve.b)), slope);
    }
    Floats exponent = higher(all(-WIDEST_EXPONENT), lower(all(WIDEST_EXPONENT), x * slope));
    Floats divisor = all(1) + two_to_the(exponent, 1);
    if (activation == SIGMOID) return over(all(1), divisor);
    return activation == TANH ? over(all(2), divisor) - all(1) : over(x, divisor);
}
