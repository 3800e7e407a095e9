// Runs an encoder's blocks on a batch without its padding.
#pragma once

#include "team.h"

typedef struct {
    int64_t tokens;
    const float *x;        // [tokens][hidden]
    const int64_t *places; // Of each token in its row. Place 0 starts a text.
    const uint8_t *real;   // Only a text's first token may be padding.
    const float *turns;    // [tokens][turns_width]
    const float *given;    // [texts or 1][heads or 1][length][length]
    int64_t given_texts, given_heads, given_length;
    int texts;  // Set by check_batch.
    float *out; // [tokens][hidden], or [texts][hidden] for a model that gives first tokens only.
} Batch;

// Both give NULL, or what is wrong.
const char *check_batch(const Model *model, Batch *batch);
const char *encode(const Model *model, const Batch *batch, Workshop *workshop, Pool *pool, void *context);
