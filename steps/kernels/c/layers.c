#include "layers.h"

// These rows go through a whole pass while they are in the first cache.
enum { ROWS_AT_ONCE = 4, LEAST_SHARED_ROWS = 4 };

static size_t tiles_size(const Intake *intake, int rows) {
    return (size_t)padded(rows, TILE) * intake->depth * sizeof(Word);
}

size_t prepared_size(const Intake *intake, int rows) {
    return tiles_size(intake, rows) + padded(rows, TILE) * sizeof(Token);
}

Prepared prepared_at(void *memory, const Intake *intake, int rows) {
    return (Prepared){memory, (Token *)((char *)memory + tiles_size(intake, rows))};
}

Inputs make_inputs(Worker *worker, Slot slot, const Intake *intakes, int count, int rows) {
    size_t size = 0;
    for (int i = 0; i < count; i++) size += prepared_size(&intakes[i], rows);
    char *memory = buffer(worker, slot, size);
    Inputs inputs = {.intakes = intakes, .count = memory ? count : 0};
    for (int i = 0; i < inputs.count; memory += prepared_size(&intakes[i++], rows))
        inputs.each[i] = prepared_at(memory, &intakes[i], rows);
    return inputs;
}

Inputs inputs_from(Inputs inputs, int row) {
    for (int i = 0; i < inputs.count; i++) {
        inputs.each[i].tiles = tiled_row(inputs.each[i].tiles, inputs.intakes[i].depth, row);
        inputs.each[i].tokens += row;
    }
    return inputs;
}

static void end_branch(const Kernels *kernels, const Norms *norms, Rows x, Rows result, int rows) {
    if (norms->result.scale) {
        kernels->normalize(&norms->result, result, result, rows);
        for (int row = 0; row < rows; row++)
            for (int i = 0; i < norms->result.width; i++) row_at(x, row)[i] += row_at(result, row)[i];
    }
    if (norms->after.scale) kernels->normalize(&norms->after, x, x, rows);
}

typedef struct {
    Pass pass;
    int parts;
} SharedPass;

static void pass_part(Worker *worker, const void *job, int part) {
    const Pass *p = &((const SharedPass *)job)->pass;
    int64_t parts = ((const SharedPass *)job)->parts;
    int end = (int64_t)p->rows * (part + 1) / parts;
    Rows normed = {NULL, p->x.stride};
    if (p->before && p->before->scale) {
        normed.at = buffer(worker, FEW_ROWS, ROWS_AT_ONCE * normed.stride * sizeof(float));
        if (!normed.at) return;
        for (int row = 0; row < ROWS_AT_ONCE; row++)
            for (size_t i = p->before->width; i < normed.stride; i++) row_at(normed, row)[i] = 0;
    }
    for (int first = (int64_t)p->rows * part / parts; first < end; first += ROWS_AT_ONCE) {
        int rows = smaller(ROWS_AT_ONCE, end - first);
        Rows x = rows_from(p->x, first, 0);
        if (p->ended) end_branch(worker->kernels, p->ended, x, rows_from(p->result, first, 0), rows);
        if (normed.at) worker->kernels->normalize(p->before, x, normed, rows);
        for (int i = 0; p->inputs && i < p->inputs->count; i++)
            worker->kernels->prepare(&p->inputs->intakes[i], normed.at ? normed : x, p->inputs->each[i],
                                     first, rows);
    }
}

void run_pass(Worker *worker, Pass pass) {
    SharedPass job = {pass, smaller(team_size(worker), parts_of(pass.rows, LEAST_SHARED_ROWS))};
    share(worker, job.parts, pass_part, &job);
}

typedef struct {
    const Product *products;
    int count, parts;
} SharedProducts;

static void products_part(Worker *worker, const void *data, int part) {
    const SharedProducts *job = data;
    for (int i = 0; i < job->count; i++) {
        Product product = job->products[i];
        int panels = product.linear->width / PANEL;
        product.first = panels * part / job->parts * PANEL;
        product.end = panels * (part + 1) / job->parts * PANEL;
        worker->kernels->multiply(&product);
    }
}

void run_products(Worker *worker, const Product *products, int count) {
    SharedProducts job = {products, count, smaller(team_size(worker), products->linear->width / PANEL)};
    share(worker, job.parts, products_part, &job);
}
