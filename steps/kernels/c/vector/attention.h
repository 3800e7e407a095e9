// Attention for a block of queries, so that memory grows with the length and not with its square.
//
// It needs int16.h or amx/bf16.h before it. A word holds two channels of a query or a key, or else two keys'
// shares or values.
#pragma once

#include "biases.h"
#include "functions.h"

enum { PAIRED = 2 * LANES };

typedef struct {
    float key_factor, value_factor;
    _Alignas(LINE) Word words[]; // Strips of keys, then of values' channels.
} Packed;

INLINE Words narrow_scaled(const float *x, float factor) {
    return narrow(load(x) * all(factor), load(x + LANES) * all(factor));
}

INLINE void transpose(Words x[LANES]) {
    UNROLLED (round, __builtin_ctz(LANES)) {
        Words zipped[LANES];
        UNROLLED (i, LANES / 2) zip(x[i], x[i + LANES / 2], &zipped[2 * i], &zipped[2 * i + 1]);
        UNROLLED (i, LANES) x[i] = zipped[i];
    }
}

// Where a row's word is, from the start of its row of tiles.
INLINE size_t in_tiles(int word) { return (size_t)word / TILE * TILE * TILE + (size_t)word % TILE; }

static void pack_keys(const Keys *k) {
    Packed *packed = k->packed;
    int size = k->attention->padded_size, length = k->length, room = padded(length, PANEL);
    float key_factor = packed->key_factor = factor_for(k->keys, length, size, KEY_LEVELS);
    float value_factor = packed->value_factor = factor_for(k->values, length, size, VALUE_LEVELS);
    Rows keys = k->keys, values = k->values;
    for (int first = 0; first < room; first += LANES)
        for (int i = 0; i < size; i += PAIRED) {
            Words x[LANES];
            UNROLLED (r, LANES) {
                const float *key = row_at(keys, smaller(first + r, length - 1)) + i;
                x[r] = narrow_scaled(key, key_factor);
            }
            transpose(x);
            Word *strip = packed->words + in_strips(first, size / 2) + i / 2 * TILE;
            UNROLLED (r, LANES) store_words(strip + r * TILE, x[r]);
        }
    Word *strips = packed->words + (size_t)room * size / 2;
    for (int word = 0; word < room / 2; word++) {
        int key = word / LANES * PAIRED + first_in_word(word % LANES);
        const float *a = row_at(values, smaller(key, length - 1)),
                    *b = row_at(values, smaller(key + 1, length - 1));
        for (int i = 0; i < size; i += LANES)
            store_words(strips + in_strips(i, room / 2) + (size_t)word * TILE,
                        pair(load(a + i) * all(value_factor), load(b + i) * all(value_factor)));
    }
}

// Hides the scores outside `seen`, and gives the highest.
INLINE float hide(float *scores, int width, Span seen) {
    Floats hidden = all(-__builtin_inff()), even = hidden, odd = hidden;
    for (int i = 0; i < seen.first; i += LANES)
        store(scores + i, first_lanes(seen.first - i, hidden, load(scores + i)));
    for (int i = seen.end / LANES * LANES; i < width; i += LANES)
        store(scores + i, first_lanes(seen.end - i, load(scores + i), hidden));
    for (int i = 0; i < width; i += PAIRED) {
        even = higher(even, load(scores + i));
        odd = higher(odd, load(scores + i + LANES));
    }
    return highest_of(higher(even, odd));
}

// Softmax, but for the division by the total that it gives. Times `unit`, a score is an exponent of 2.
INLINE float share_out(const float *scores, int width, float highest, float unit, Word *shares) {
    Floats totals[2] = {0}, both[2];
    for (int i = 0; i < width; i += PAIRED) {
        UNROLLED (j, 2) {
            both[j] = two_to_the(multiply_add(load(scores + i + j * LANES), all(unit), all(-highest * unit)),
                                 SHARE_LEVELS);
            totals[j] += both[j];
        }
        store_words(shares + in_tiles(i / 2), narrow(both[0], both[1]));
    }
    return sum_of(totals[0] + totals[1]);
}

static void attend(const Queries *q) {
    const Keys *k = q->keys;
    const Attention *a = k->attention;
    const Packed *packed = k->packed;
    int size = a->padded_size, count = q->count, room = padded(k->length, PANEL);
    Span spans[QUERY_BLOCK];
    int first = k->length, end = 0;
    for (int r = 0; r < count; r++) {
        spans[r] = visible(k, q->first + r);
        first = smaller(first, spans[r].first / PANEL * PANEL);
        end = larger(end, padded(spans[r].end, PANEL));
    }
    int width = end - first;
    Rows mixed = {q->scratch, row_stride(size)};
    Word *queries = (Word *)row_at(mixed, QUERY_BLOCK);
    Rows scores = {(float *)queries + QUERY_BLOCK * size / 2, width + TILE};
    Word *shares = (Word *)row_at(scores, QUERY_BLOCK);

    float query_factor = factor_for(q->queries, count, size, QUERY_LEVELS);
    for (int r = 0; r < count; r++) {
        const float *query = row_at(q->queries, r);
        Word *words = tiled_row(queries, size / 2, r);
        for (int i = 0; i < size; i += PAIRED)
            store_words(words + in_tiles(i / 2), narrow_scaled(query + i, query_factor));
    }
    multiply_pairs(queries, size / 2, packed->words + in_strips(first, size / 2), size / 2, count, width,
                   scores);

    float unit = a->scale / query_factor / packed->key_factor, highest[QUERY_BLOCK], totals[QUERY_BLOCK];
    bool biased = has_biases(&a->biases);
    for (int r = 0; biased && r < count; r++)
        add_biases(q, r, spans[r], unit, row_at(scores, r) + spans[r].first - first);
    for (int r = 0; r < count; r++)
        highest[r] = hide(row_at(scores, r), width, (Span){spans[r].first - first, spans[r].end - first});
    // A unit too small for a float would turn a hidden score into NaN.
    unit = biased ? 1 : unit * LOG2_E + __FLT_MIN__;
    for (int r = 0; r < count; r++)
        totals[r] = share_out(row_at(scores, r), width, highest[r], unit, tiled_row(shares, width / 2, r));

    const Word *values = packed->words + (size_t)room * size / 2 + (size_t)first / 2 * TILE;
    multiply_pairs(shares, width / 2, values, room / 2, count, size, mixed);
    for (int r = 0; r < count; r++) {
        Floats factor = all(1 / (totals[r] * packed->value_factor));
        float *context = row_at(q->context, r);
        for (int i = 0; i < size; i += LANES) store(context + i, load(row_at(mixed, r) + i) * factor);
    }
}
