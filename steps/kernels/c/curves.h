// The constants of the approximations that every path uses.
#pragma once

#include "model.h"

#define LOG2_E 1.442695041f

// 2^f for f in [0, 1), within 8e-5 of its value. The lowest power first.
#define EXP2_0 0.99992531f
#define EXP2_1 0.69583305f
#define EXP2_2 0.22606745f
#define EXP2_3 0.07802481f
// Exponents may be held to this, either way, so that their power is a float.
#define WIDEST_EXPONENT 60.0f

// GELU is x * (0.5 + x * p(x^2)), within 6e-5, with x held to this reach. Its tanh form has another p.
#define GELU_REACH 4.25f
enum { GELU_TERMS = 9 };
static const float gelu_terms[2][GELU_TERMS] = {
    {0.39882426f, -0.0662034458f, 0.00972902857f, -0.00108270908f, 8.917618e-05f, -5.22152561e-06f,
     2.03164447e-07f, -4.66371892e-09f, 4.74646464e-11f},
    {0.39878776f, -0.0664529818f, 0.00990482264f, -0.00112864742f, 9.54719588e-05f, -5.72216258e-06f,
     2.26468308e-07f, -5.25381003e-09f, 5.37455146e-11f},
};

// The least range of a token's channels, so that a row of zeros has a step too.
#define LEAST_RANGE 1e-20f
#define TOP_LEVEL 255.0f
