// Reads the weights blob that steps/backends/shared/blob.py writes. Nothing in it is trusted.
#pragma once

#include "model.h"

// Gives NULL, or what is wrong. Call free_model either way.
const char *read_model(const void *blob, size_t size, Model *model);
void free_model(Model *model);
