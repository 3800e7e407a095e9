#define _GNU_SOURCE
#include "scratch.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 1 << 21 };

static void lock(Shelf *shelf) {
    while (atomic_flag_test_and_set(&shelf->busy)) sched_yield();
}

Scratch *take_scratch(Shelf *shelf) {
    lock(shelf);
    Scratch *scratch = shelf->spare;
    if (scratch) shelf->spare = scratch->next;
    atomic_flag_clear(&shelf->busy);
    return scratch ? scratch : calloc(1, sizeof *scratch);
}

void return_scratch(Shelf *shelf, Scratch *scratch) {
    lock(shelf);
    scratch->next = shelf->spare;
    shelf->spare = scratch;
    atomic_flag_clear(&shelf->busy);
}

// In small pages, a large buffer falls unevenly on the second cache, and products lose a quarter of their
// speed.
static void *allocate(size_t *size) {
#ifdef __SANITIZE_ADDRESS__ // It must know where the buffer ends.
    bool large = false;
#else
    bool large = *size >= HUGE_PAGE / 8;
#endif
    if (large) *size += -*size % HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, large ? HUGE_PAGE : CACHE_LINE, *size)) return NULL;
    if (large) madvise(memory, *size, MADV_HUGEPAGE);
    return memory;
}

void *scratch_buffer(Scratch *scratch, Slot slot, size_t size) {
    if (size > scratch->sizes[slot]) {
        free(scratch->buffers[slot]);
        scratch->buffers[slot] = allocate(&size);
        scratch->sizes[slot] = scratch->buffers[slot] ? size : 0;
    }
    return scratch->buffers[slot];
}

void empty_shelf(Shelf *shelf) {
    for (Scratch *scratch; (scratch = shelf->spare); free(scratch)) {
        shelf->spare = scratch->next;
        for (int slot = 0; slot < SLOTS; slot++) free(scratch->buffers[slot]);
    }
}
