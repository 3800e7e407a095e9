// The exponential and the activations. Like all of vector/, it needs one file of isa/ before it.
#pragma once

#include "../curves.h"

// `factor` is a constant, and costs nothing.
INLINE Floats two_to_the(Floats x, float factor) {
    x = held(x, WIDEST_EXPONENT);
    Floats f = above_floor(x), sum = multiply_add(f, all(EXP2_3 * factor), all(EXP2_2 * factor));
    sum = multiply_add(f, multiply_add(f, sum, all(EXP2_1 * factor)), all(EXP2_0 * factor));
    return times_two_to_the_floor(sum, x);
}

enum { AT_ONCE = TOGETHER * VECTORS };

// All vectors take each step before any takes the next, or the CPU would wait for one long chain.
INLINE void gelu(Floats y[AT_ONCE], const float *terms) {
    Floats x[AT_ONCE], squares[AT_ONCE], sums[AT_ONCE];
    UNROLLED (i, AT_ONCE) {
        y[i] = higher(all(-GELU_REACH), y[i]);
        x[i] = lower(all(GELU_REACH), y[i]);
        squares[i] = x[i] * x[i];
        sums[i] = all(terms[GELU_TERMS - 1]);
    }
    UNROLLED (done, GELU_TERMS - 1)
        UNROLLED (i, AT_ONCE) sums[i] = multiply_add(sums[i], squares[i], all(terms[GELU_TERMS - 2 - done]));
    UNROLLED (i, AT_ONCE) y[i] *= multiply_add(sums[i], x[i], all(0.5f));
}

INLINE Floats over_one_plus_exp(Floats a, Floats x, float factor) {
    return over(a, all(1) + two_to_the(x * all(factor * LOG2_E), 1));
}

INLINE void activate(Floats y[AT_ONCE], Activation activation) {
    if (activation == GELU || activation == GELU_TANH) gelu(y, gelu_terms[activation == GELU_TANH]);
    else if (activation == RELU)
        UNROLLED (i, AT_ONCE) y[i] = higher(all(0), y[i]);
    else if (activation == SILU)
        UNROLLED (i, AT_ONCE) y[i] = over_one_plus_exp(y[i], y[i], -1);
    else if (activation == SIGMOID)
        UNROLLED (i, AT_ONCE) y[i] = over_one_plus_exp(all(1), y[i], -1);
    else if (activation == TANH)
        UNROLLED (i, AT_ONCE) y[i] = over_one_plus_exp(all(2), y[i], -2) - all(1);
}
