// Attention, in float32. The other paths round the operands of its two products to 16 bits.
#pragma once

#include "../kernels.h"
#include "functions.h"

static void pack_keys(const Keys *keys) { (void)keys; }

static float score(const Queries *q, int row, int key) {
    const Keys *k = q->keys;
    const Biases *b = &k->attention->biases;
    int64_t from = k->places[q->first + row], distance = k->places[key] - from;
    float sum = 0;
    for (int i = 0; i < k->attention->head_size; i++)
        sum += row_at(q->queries, row)[i] * row_at(k->keys, key)[i];
    if (b->bucket_by_distance) {
        int bucket = b->bucket_by_distance[by_distance(distance, b->content_farthest)];
        if (b->keys) sum += row_at(q->by_query, row)[bucket];
        if (b->queries) sum += row_at(q->by_key, key)[bucket];
    }
    sum *= k->attention->scale;
    if (b->slopes) sum -= b->slopes[q->head] * (distance < 0 ? -distance : distance);
    if (b->by_distance)
        sum += b->by_distance[(size_t)q->head * (2 * b->farthest + 1) + by_distance(distance, b->farthest)];
    if (b->given) sum += row_at(q->given, from)[k->places[key]];
    return sum;
}

static void attend(const Queries *q) {
    const Keys *k = q->keys;
    float *shares = q->scratch;
    for (int row = 0; row < q->count; row++) {
        Span span = visible(k, q->first + row);
        float highest = -__builtin_inff(), total = 0;
        for (int key = span.first; key < span.end; key++) {
            shares[key] = score(q, row, key);
            highest = shares[key] > highest ? shares[key] : highest;
        }
        for (int key = span.first; key < span.end; key++)
            total += shares[key] = two_to_the((shares[key] - highest) * LOG2_E);
        for (int i = 0; i < k->attention->padded_size; i++) {
            float sum = 0;
            for (int key = span.first; key < span.end; key++) sum += shares[key] * row_at(k->values, key)[i];
            row_at(q->context, row)[i] = sum / total;
        }
    }
}
