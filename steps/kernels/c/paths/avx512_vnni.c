#include "../isa/avx512.h"

#include "../vector/int16.h"

#include "../vector/attention.h"
#include "../vector/product.h"
#include "../vector/rows.h"

const Kernels avx512_vnni_kernels = {"avx512-vnni", NULL,   NULL,     copy,      normalize,
                                     prepare,       rotate, multiply, pack_keys, attend};
