// Products and the passes between them, shared among the team where the worker leads one.
#pragma once

#include "team.h"

// Rows prepared for each of a branch's intakes.
typedef struct {
    const Intake *intakes;
    int count;
    Prepared each[MOST_INTAKES];
} Inputs;

size_t prepared_size(const Intake *intake, int rows);
// In prepared_size bytes at `memory`.
Prepared prepared_at(void *memory, const Intake *intake, int rows);
// Its `count` is 0 if there is not enough memory.
Inputs make_inputs(Worker *worker, Slot slot, const Intake *intakes, int count, int rows);
// From a row on that starts a tile.
Inputs inputs_from(Inputs inputs, int row);

static inline Prepared input_of(const Inputs *inputs, const Linear *linear) {
    return inputs->each[linear->intake - inputs->intakes];
}

// One pass over the rows of `x`, in this order. A part whose pointer is NULL is left out.
typedef struct {
    Rows x;
    int rows;
    const Norms *ended; // Adds the normed `result` to x if that branch has a norm for it, then norms x.
    Rows result;
    const Norm *before; // For the inputs alone; x stays as it is.
    const Inputs *inputs;
} Pass;

void run_pass(Worker *worker, Pass pass);

// A thread takes the same share of each product's columns, so one may build on another's result.
void run_products(Worker *worker, const Product *products, int count);

static inline Product product_of(const Linear *linear, Prepared in, int rows, Combine combine, Rows out) {
    return (Product){linear, in, rows, 0, linear->width, IDENTITY, combine, out};
}
