// AMX's eight registers: 0 to 3 sum a block of 32 by 32, 4 and 5 hold rows, 6 and 7 hold columns.
#pragma once

#include "../kernels.h"

// The compiler is not told that a tile's load or store touches memory.
#define SETTLE_MEMORY() __asm__ volatile("" ::: "memory")

// onnxruntime's own kernels use the tiles on the same threads, so their set-up is put back afterwards.
static void enter(ThreadState *before) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } whole = {
        .palette = 1, .bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("sttilecfg %0; ldtilecfg %1" : "=m"(*before) : "m"(whole));
}

static void leave(const ThreadState *before) { __asm__ volatile("ldtilecfg %0" ::"m"(*before)); }

INLINE void clear_sums(bool tall) {
    SETTLE_MEMORY();
    _tile_zero(0);
    _tile_zero(1);
    if (!tall) return;
    _tile_zero(2);
    _tile_zero(3);
}

// One tile of the depth. `tall` says that there is a second tile of rows.
#define SUM_TILES(dot, load_rows, a, depth, b, strip_depth, tall)                                            \
    do {                                                                                                     \
        load_rows(4, a, LINE);                                                                               \
        _tile_loadd(6, b, LINE);                                                                             \
        dot(0, 4, 6);                                                                                        \
        _tile_loadd(7, (b) + (size_t)(strip_depth) * TILE, LINE);                                            \
        dot(1, 4, 7);                                                                                        \
        if (tall) {                                                                                          \
            load_rows(5, (a) + (size_t)(depth) * TILE, LINE);                                                \
            dot(2, 5, 6);                                                                                    \
            dot(3, 5, 7);                                                                                    \
        }                                                                                                    \
    } while (0)

INLINE void store_sums(Word *out, size_t stride, bool tall) {
    _tile_stored(0, out, stride * sizeof(Word));
    _tile_stored(1, out + TILE, stride * sizeof(Word));
    if (tall) {
        _tile_stored(2, out + TILE * stride, stride * sizeof(Word));
        _tile_stored(3, out + TILE * stride + TILE, stride * sizeof(Word));
    }
    SETTLE_MEMORY();
}
