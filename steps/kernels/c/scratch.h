// A thread's working memory. It is kept between runs, as fresh pages cost more than a short text's products.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

// Buffers that can be in use at one time have slots of their own.
typedef enum {
    PLAN,
    STREAM,
    CONTEXT,
    ATTENTION_INPUT,
    BRANCH_INPUT,
    BRANCH_RESULT,
    INNER,
    INNER_INPUT,
    PACKED_KEYS,
    BY_KEY,
    BY_QUERY,
    SCORES,
    FEW_ROWS,
    SLOTS,
} Slot;

typedef struct Scratch {
    struct Scratch *next;
    void *buffers[SLOTS];
    size_t sizes[SLOTS];
} Scratch;

typedef struct {
    atomic_flag busy;
    Scratch *spare;
} Shelf;

// Both give NULL if there is not enough memory. A buffer starts on a cache line, with any content.
Scratch *take_scratch(Shelf *shelf);
void *scratch_buffer(Scratch *scratch, Slot slot, size_t size);

void return_scratch(Shelf *shelf, Scratch *scratch);
void empty_shelf(Shelf *shelf);
