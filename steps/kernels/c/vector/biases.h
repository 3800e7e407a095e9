// Adds a model's biases to one query's scores.
#pragma once

#include "../curves.h"
#include "../kernels.h"

static inline bool has_biases(const Biases *b) {
    return b->slopes || b->by_distance || b->bucket_by_distance || b->given;
}

// Over keys with no hole between them, whose distances from the query therefore rise by one.
static inline void add_to_run(const Queries *q, int row, int first, int count, float *restrict scores) {
    const Keys *k = q->keys;
    const Biases *b = &k->attention->biases;
    int from = k->places[q->first + row], distance = k->places[first] - from;
    if (b->slopes) {
        float slope = b->slopes[q->head];
        for (int i = 0; i < count; i++) scores[i] -= slope * __builtin_fabsf((float)(distance + i));
    }
    if (b->by_distance) {
        int farthest = b->farthest, i = 0;
        const float *middle = b->by_distance + (size_t)q->head * (2 * farthest + 1) + farthest;
        for (int end = smaller(count, -farthest - distance); i < end; i++) scores[i] += middle[-farthest];
        for (int end = smaller(count, farthest - distance); i < end; i++) scores[i] += middle[distance + i];
        for (; i < count; i++) scores[i] += middle[farthest];
    }
    for (int i = 0; b->bucket_by_distance && i < count; i++) {
        int bucket = b->bucket_by_distance[by_distance(distance + i, b->content_farthest)];
        float sum = b->keys ? row_at(q->by_query, row)[bucket] : 0;
        scores[i] += (b->queries ? sum + row_at(q->by_key, first + i)[bucket] : sum) * k->attention->scale;
    }
    if (b->given) {
        const float *given = row_at(q->given, from) + k->places[first];
        for (int i = 0; i < count; i++) scores[i] += given[i];
    }
}

// `scores` start at the span's first key. They are in steps of `unit`, and become exponents of 2.
static inline void add_biases(const Queries *q, int row, Span span, float unit, float *scores) {
    const int64_t *places = q->keys->places;
    for (int i = 0; i < span.end - span.first; i++) scores[i] *= unit;
    for (int first = span.first, end; first < span.end; first = end) {
        end = span.end;
        if (places[end - 1] - places[first] != end - 1 - first)
            for (end = first + 1; places[end] == places[end - 1] + 1;) end++;
        add_to_run(q, row, first, end - first, scores + first - span.first);
    }
    for (int i = 0; i < span.end - span.first; i++) scores[i] *= LOG2_E;
}
