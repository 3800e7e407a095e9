#define _GNU_SOURCE
#include "scratch.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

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

void *scratch_buffer(Scratch *scratch, Slot slot, size_t size) {
    if (size > scratch->sizes[slot]) {
        free(scratch->buffers[slot]);
        if (posix_memalign(&scratch->buffers[slot], 64, size)) scratch->buffers[slot] = NULL;
        else memset(scratch->buffers[slot], 0, size); // Rows that only fill up a tile should not be denormal.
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
