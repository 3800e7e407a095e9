#include "../scalar/attention.h"
#include "../scalar/product.h"
#include "../scalar/rows.h"

const Kernels scalar_kernels = {"scalar", NULL,   NULL,     copy,      normalize,
                                prepare,  rotate, multiply, pack_keys, attend};
