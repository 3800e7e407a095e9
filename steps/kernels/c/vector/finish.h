// From a product's sums to its results, while they are still in the cache.
#pragma once

#include "functions.h"
#include "sums.h"

// What COLUMNS columns have in common for all rows.
typedef struct {
    Floats scales[VECTORS], sums[VECTORS], bias[VECTORS];
    const float *apart;
    int apart_count;
} Columns;

INLINE Columns columns_at(const Linear *linear, int n, Operands operands) {
    Columns c = {.apart_count = linear->intake->apart_count};
    if (c.apart_count) c.apart = linear->apart + in_strips(n, c.apart_count);
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        c.bias[v] = linear->bias ? load(linear->bias + n + v * LANES) : all(0);
        if (operands == FLOATS) continue;
        c.scales[v] = load(linear->scales + n + v * LANES);
        c.sums[v] = load(linear->sums + n + v * LANES);
    }
    return c;
}

INLINE void finish_row(const Word *sums, Operands operands, const Token *token, const Columns *c,
                       Activation activation, Combine combine, float *out) {
    Floats y[VECTORS];
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        Words sum = load_words(sums + v * LANES);
        if (operands == FLOATS) y[v] = (Floats)sum + c->bias[v];
        else {
            Floats level = multiply_add(to_floats(sum), all(token->step), all(token->offset) * c->sums[v]);
            y[v] = multiply_add(level, c->scales[v], c->bias[v]);
        }
    }
    for (int i = 0; i < c->apart_count; i++)
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            Floats weights = load(c->apart + in_strips(v * LANES, c->apart_count) + i * TILE);
            y[v] = multiply_add(all(token->apart[i]), weights, y[v]);
        }
    UNROLLED for (int v = 0; v < VECTORS; v++, out += LANES) {
        Floats result = activate(y[v], activation);
        store(out, combine == ADD ? load(out) + result : combine == MULTIPLY ? load(out) * result : result);
    }
}

// Calls `kernel(p, activation, combine)` with constants for the usual cases, so that each has its own loop.
#define SPECIALIZED(kernel, p)                                                                               \
    do {                                                                                                     \
        if (p->activation == IDENTITY && p->combine == SET) kernel(p, IDENTITY, SET);                        \
        else if (p->activation == IDENTITY && p->combine == ADD) kernel(p, IDENTITY, ADD);                   \
        else if (p->activation == GELU && p->combine == SET) kernel(p, GELU, SET);                           \
        else kernel(p, p->activation, p->combine);                                                           \
    } while (0)
