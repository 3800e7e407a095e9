#include "../isa/neon.h"

#include "../vector/int16.h"

#include "../vector/attention.h"
#include "../vector/product.h"
#include "../vector/rows.h"

const Kernels neon_kernels = {"neon",  NULL,   NULL,     copy,      normalize,
                              prepare, rotate, multiply, pack_keys, attend};
