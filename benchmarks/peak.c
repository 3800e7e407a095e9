// Bare int8 multiply instructions, with nothing to load or store. Each gives how many operations it did.
#include <stdint.h>

#define SIX(line) line(0) line(1) line(2) line(3) line(4) line(5)
#define TWELVE(line) SIX(line) line(6) line(7) line(8) line(9) line(10) line(11)
// The compiler's own use of vector registers ends at each call, so none need be declared here.
#define REPEAT(rounds, instructions)                                                                         \
    for (int64_t i = 0; i < (rounds); i++) __asm__ volatile(instructions)

#ifdef __x86_64__
// The caller must have loaded a compiled model, which asks the system for the tiles.
double amx(int64_t rounds) {
    _Alignas(64) uint8_t setup[64] = {1}, noise[1024];
    for (int i = 0; i < 8; i++) setup[16 + 2 * i] = 64, setup[48 + i] = 16;
    for (unsigned i = 0; i < sizeof noise; i++) noise[i] = i * 2654435761u >> 24;
    __asm__ volatile("ldtilecfg (%0); tileloadd (%1,%2), %%tmm6; tileloadd (%1,%2), %%tmm7" ::"r"(setup),
                     "r"(noise), "r"(64l)
                     : "memory");
#define TILES(n) "tdpbusd %tmm7, %tmm6, %tmm" #n ";"
    REPEAT(rounds / 16, SIX(TILES));
    return 2.0 * (rounds / 16) * 6 * 16 * 16 * 64;
}

double avx512_vnni(int64_t rounds) {
#define WIDE(n) "vpdpbusd %zmm15, %zmm14, %zmm" #n ";"
    REPEAT(rounds, TWELVE(WIDE));
    return 2.0 * rounds * 12 * 64;
}

double avx_vnni(int64_t rounds) {
#define NARROW(n) "{vex} vpdpbusd %ymm15, %ymm14, %ymm" #n ";"
    REPEAT(rounds, TWELVE(NARROW));
    return 2.0 * rounds * 12 * 32;
}

double avx2(int64_t rounds) {
#define THREE(n)                                                                                             \
    "vpmaddubsw %ymm15, %ymm14, %ymm12; vpmaddwd %ymm13, %ymm12, %ymm12; vpaddd %ymm12, %ymm" #n ", %ymm" #n \
    ";"
    REPEAT(rounds, TWELVE(THREE));
    return 2.0 * rounds * 12 * 32;
}
#else
double neon(int64_t rounds) {
#define DOT(n) ".arch_extension dotprod; sdot v2" #n ".4s, v30.16b, v31.16b;"
#define OTHER_DOT(n) "sdot v" #n ".4s, v30.16b, v31.16b;"
    REPEAT(rounds, SIX(DOT) SIX(OTHER_DOT));
    return 2.0 * rounds * 12 * 16;
}
#endif
