// The constants of the approximations that every path uses.
#pragma once

#include "model.h"

#define LOG2_E 1.442695041f

// 2^f for f in [0, 1), within 8e-5 of its value. The lowest power first.
#define EXP2_0 0.99992531f
#define EXP2_1 0.69583305f
#define EXP2_2 0.22606745f
#define EXP2_3 0.07802481f
// Exponents are held to this, either way, so that nothing overflows or becomes denormal, which is slow.
#define WIDEST_EXPONENT 60.0f

// A smooth activation is sigmoid(x * (a + b s + c s^2)), with s = min(x^2, CURVE_CAP), then scaled.
// GELU's polynomial is within 3e-5 of it, and would turn back beyond the cap.
#define CURVE_CAP 50.0f

typedef struct {
    float a, b, c;
} Curve;

static inline Curve curve_of(Activation activation) {
    switch (activation) {
    case GELU: return (Curve){1.59501517f, 0.074011989f, -0.00070318524f};
    case GELU_TANH: return (Curve){1.59576912f, 0.071354816f, 0};
    case TANH: return (Curve){2, 0, 0};
    default: return (Curve){1, 0, 0};
    }
}

// The least range of a token's channels, so that a row of zeros has a step too.
#define LEAST_RANGE 1e-20f
#define TOP_LEVEL 255.0f
