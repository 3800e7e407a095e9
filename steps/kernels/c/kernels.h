// What each path must provide. scalar/ states the arithmetic; the others give it quickly.
#pragma once

#include "model.h"

// Some rows of floats.
typedef struct {
    float *at;
    size_t stride;
} Rows;

// A row's channel is level * step + offset.
typedef struct {
    float step, offset;
    float apart[MOST_APART];
} Token;

// Rows as a product reads them. A product reads whole tiles, whether all their rows exist or not.
typedef struct {
    Word *tiles; // [rows / TILE][depth / TILE][TILE][TILE]
    Token *tokens;
} Prepared;

typedef enum { SET, ADD, MULTIPLY } Combine;

// out (=, += or *=) activation(in x weights + bias), for the columns from `first` up to `end`.
typedef struct {
    const Linear *linear;
    Prepared in;
    int rows, first, end;
    Activation activation;
    Combine combine;
    Rows out;
} Product;

// One text, and one head of keys and values.
typedef struct {
    const Attention *attention;
    int length;
    const int64_t *places; // Of each token in its row. They rise, by more than 1 over a hole in the mask.
    int first_key;         // 1 if the first token is padding, which asks but is not attended to.
    Rows keys, values;
    void *packed; // Has packed_size bytes.
} Keys;

// Up to QUERY_BLOCK of a text's tokens, and one head of queries.
typedef struct {
    const Keys *keys;
    int head, first, count;
    Rows queries, context; // From the first of those tokens on.
    Rows given;            // This text's and head's bias, by the places of the query and the key.
    Rows by_key;           // Each key times the table of relative queries.
    Rows by_query;         // Each of these queries times the table of relative keys.
    void *scratch;         // Has attention_scratch bytes.
} Queries;

enum { QUERY_BLOCK = 32 };

typedef struct {
    _Alignas(64) char bytes[64];
} ThreadState;

typedef struct {
    const char *name;
    // Around a thread's work. Either may be NULL.
    void (*enter)(ThreadState *), (*leave)(const ThreadState *);
    // Gives whether all are finite.
    bool (*copy)(const float *in, float *out, int width);
    void (*normalize)(const Norm *, Rows in, Rows out, int rows);
    // Writes the rows of `out` from `first` on.
    void (*prepare)(const Intake *, Rows in, Prepared out, int first, int rows);
    // `turns` has the cosines, then the sines.
    void (*rotate)(float *head, const float *turns, int count);
    void (*multiply)(const Product *);
    void (*pack_keys)(const Keys *);
    void (*attend)(const Queries *);
} Kernels;

// The best that this CPU runs, or the one that ENGINE_KERNELS names. NULL if it cannot run that one.
const Kernels *choose_kernels(void);

static inline float *row_at(Rows rows, int row) { return rows.at + row * rows.stride; }

static inline Rows rows_from(Rows rows, int row, int column) {
    return (Rows){row_at(rows, row) + column, rows.stride};
}

// A row's first TILE words. Its next ones are TILE * TILE further on.
static inline Word *tiled_row(Word *tiles, int depth, int row) {
    return tiles + (size_t)(row / TILE) * depth * TILE + row % TILE * TILE;
}

static inline size_t packed_size(const Attention *a, int length) {
    return LINE + (size_t)padded(length, PANEL) * a->padded_size * sizeof(Word);
}

static inline size_t attention_scratch(const Attention *a, int length) {
    return QUERY_BLOCK * (2 * row_stride(length) + 2 * row_stride(a->padded_size)) * sizeof(Word);
}

typedef struct {
    int first, end;
} Span;

// The first token from `low` on whose place is at least `place`.
static inline int token_at(const Keys *k, int low, int64_t place) {
    int high = k->length;
    if (k->places[high - 1] == high - 1) return place < low ? low : place > high ? high : (int)place;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (k->places[middle] < place) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The keys that a query attends to. One that would see none sees itself.
static inline Span visible(const Keys *k, int query) {
    Span span = {k->first_key, k->attention->causal ? query + 1 : k->length};
    int window = k->attention->window;
    if (window >= 0) {
        span.first = token_at(k, span.first, k->places[query] - window);
        span.end = smaller(span.end, token_at(k, query, k->places[query] + window + 1));
    }
    return span.first < span.end ? span : (Span){query, query + 1};
}

// The row, in a table by distance, whose ends serve all greater distances too.
static inline int by_distance(int64_t distance, int farthest) {
    return larger(-farthest, smaller((int)distance, farthest)) + farthest;
}
