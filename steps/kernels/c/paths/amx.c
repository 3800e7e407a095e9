#include "../isa/avx512.h"

#include "../amx/bf16.h"

#include "../amx/product.h"
#include "../vector/attention.h"
#include "../vector/rows.h"

const Kernels amx_kernels = {"amx",     enter, leave, copy, normalize, prepare, rotate, multiply_with_tiles,
                             pack_keys, attend};
