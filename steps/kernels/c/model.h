// An encoder's blocks. Every array points into the weights blob, so weights are held once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TILE = 16,       // Rows and words of a tile; columns of a strip.
    PANEL = 32,      // A product's width and a head's are padded to a multiple of this.
    LINE = 64,       // A product's input is padded to a multiple of this many channels.
    MOST_APART = 16, // Channels of an int8 product's input that stay in float32.
    MOST_INTAKES = 3,
};

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define UNROLLED_BY_4(i, count) _Pragma("unroll 4") for (int i = 0; i < (count); i++)
#else // gcc builds the kernels only for its sanitizers.
#define UNROLLED(i, count) for (int i = 0; i < (count); i++)
#define UNROLLED_BY_4 UNROLLED
#endif

// Four 8-bit levels, two 16-bit values or one float: what one lane of a product takes at once.
typedef int32_t __attribute__((may_alias)) Word;

typedef struct {
    const float *scale; // NULL: there is no norm.
    const float *bias;
    float epsilon;
    int width;
    bool centered; // RMSNorm is not.
} Norm;

// How a row is prepared for the linear layers that read it.
typedef struct {
    int channels;
    int depth;           // In words.
    const float *evener; // Multiplies each channel before rounding. NULL: the row stays in float32.
    int apart_count;
    const int32_t *apart;
} Intake;

typedef struct {
    const Intake *intake;
    int width;
    const Word *weights; // [width / TILE][depth][TILE]
    const float *bias;   // May be NULL.
    // For int8 alone:
    const float *scales;
    const float *sums;  // Of each column's levels.
    const float *apart; // [width / TILE][apart_count][TILE]
} Linear;

typedef struct {
    int count;
    Intake each[MOST_INTAKES];
} Intakes;

typedef enum { IDENTITY, GELU, GELU_TANH, RELU, SIGMOID, SILU, TANH, ACTIVATIONS } Activation;

// One head of keys and values, with the heads of queries that read it.
typedef struct {
    Linear query, key, value;
} HeadGroup;

// What is added to the scores. Each table is NULL where the model has none.
typedef struct {
    const float *slopes; // [heads]
    int farthest;
    const float *by_distance; // [heads][2 * farthest + 1]
    int content_farthest, buckets;
    const int32_t *bucket_by_distance; // [2 * content_farthest + 1]
    const float *keys, *queries;       // [heads][buckets / TILE][padded head size][TILE]
    bool given;
} Biases;

typedef struct {
    int heads, key_heads, head_size, padded_size;
    float scale;
    bool causal;
    int window;             // Negative: none.
    int turns, turns_start; // How many rotary frequencies, and where in a token's row their cosines start.
    Norm query_norm, key_norm;
    Biases biases;
    Intakes intakes;
    HeadGroup *groups;
    Intake context;
    Linear out;
} Attention;

// Some of the inner channels. Each slice scales its tokens apart, and stays in the cache.
typedef struct {
    Linear gate, up, down;
    Intake inner;
} Slice;

typedef struct {
    Activation activation;
    bool gated;
    Intakes intakes;
    int slice_count;
    Slice *slices;
} FeedForward;

// Where a branch has its norms.
typedef struct {
    Norm before, result, after;
} Norms;

typedef struct {
    Attention attention;
    FeedForward feed_forward;
    Norms attention_norms, feed_forward_norms;
} Block;

typedef struct {
    int hidden;
    int turns_width;
    bool first_token_only;
    int block_count;
    Block *blocks;
} Model;

static inline int smaller(int a, int b) { return a < b ? a : b; }
static inline int larger(int a, int b) { return a > b ? a : b; }
static inline int parts_of(int count, int size) { return (count + size - 1) / size; }
static inline int padded(int count, int multiple) { return parts_of(count, multiple) * multiple; }

// In floats. An odd number of cache lines spreads a column over all of the cache's sets.
static inline size_t row_stride(int width) { return (size_t)(padded(width, LINE) + TILE); }
