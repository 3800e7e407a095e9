// Asks the CPU, and Linux, which paths can run here.
#define _GNU_SOURCE
#include "kernels.h"

#include <stdlib.h>
#include <string.h>

extern const Kernels scalar_kernels;

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const Kernels amx_kernels, avx512_vnni_kernels, avx_vnni_kernels, avx2_kernels;

enum { EAX, EBX, ECX, EDX };

static bool has(unsigned leaf, unsigned part, int name, unsigned bits) {
    unsigned found[4];
    return __get_cpuid_count(leaf, part, &found[EAX], &found[EBX], &found[ECX], &found[EDX]) &&
           (found[name] & bits) == bits;
}

// Whether the system saves these registers when it switches threads.
static bool saves(unsigned registers) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & registers) == registers;
}

static bool has_avx2(void) {
    return has(1, 0, ECX, bit_OSXSAVE | bit_AVX | bit_FMA) && saves(0x6) && has(7, 0, EBX, bit_AVX2);
}

static bool has_avx_vnni(void) { return has_avx2() && has(7, 1, EAX, bit_AVXVNNI); }

static bool has_avx512_vnni(void) {
    return has_avx2() && saves(0xe0) &&
           has(7, 0, EBX, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
           has(7, 0, ECX, bit_AVX512VNNI);
}

static bool has_amx(void) {
    enum { BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return has_avx512_vnni() && has(7, 1, EAX, bit_AVX512BF16) && has(7, 0, EDX, BF16_TILE_INT8) &&
           saves(0x60000) && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#else
#include <sys/auxv.h>

extern const Kernels neon_kernels;

static bool has_neon_dot(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

static bool always(void) { return true; }

static const struct {
    const Kernels *kernels;
    bool (*runs_here)(void);
} fastest_first[] = {
#ifdef __x86_64__
    {&amx_kernels, has_amx},           {&avx512_vnni_kernels, has_avx512_vnni},
    {&avx_vnni_kernels, has_avx_vnni}, {&avx2_kernels, has_avx2},
#else
    {&neon_kernels, has_neon_dot},
#endif
    {&scalar_kernels, always},
};

const Kernels *choose_kernels(void) {
    const char *forced = getenv("ENGINE_KERNELS");
    for (size_t i = 0; i < sizeof fastest_first / sizeof *fastest_first; i++) {
        const Kernels *kernels = fastest_first[i].kernels;
        if ((!forced || !*forced || !strcmp(forced, kernels->name)) && fastest_first[i].runs_here())
            return kernels;
    }
    return NULL;
}
