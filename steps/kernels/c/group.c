#include "group.h"

#include <string.h>

enum {
    CHUNK_ROWS = 384,      // At most this many go from one attention to the next together.
    LEAST_ROWS_ALONE = 96, // With fewer for each thread, reading all weights costs more than sharing rows.
};

// A block from its attention's context on, up to the inputs of the next block's attention.
typedef struct {
    const Block *block, *next;
    Rows x, context;
    Inputs next_inputs;
    int rows, chunks;
} Tail;

static void tail_chunk(Worker *worker, const void *job, int chunk) {
    const Tail *t = job;
    const Block *block = t->block;
    int64_t tiles = parts_of(t->rows, TILE);
    int first = tiles * chunk / t->chunks * TILE,
        rows = smaller(tiles * (chunk + 1) / t->chunks * TILE, t->rows) - first;
    Rows x = rows_from(t->x, first, 0), result = x;
    const Norms *ended = &block->attention_norms, *last = &block->feed_forward_norms;
    if (ended->result.scale || last->result.scale)
        result.at = buffer(worker, BRANCH_RESULT, rows * x.stride * sizeof(float));

    const Attention *attention = &block->attention;
    Inputs inputs = make_inputs(worker, BRANCH_INPUT, &attention->context, 1, rows);
    if (!result.at || !inputs.count) return;
    run_pass(worker, (Pass){.x = rows_from(t->context, first, 0), .rows = rows, .inputs = &inputs});
    bool apart = ended->result.scale;
    Product out = product_of(&attention->out, inputs.each[0], rows, apart ? SET : ADD, apart ? result : x);
    run_products(worker, &out, 1);

    const FeedForward *feed = &block->feed_forward;
    inputs = make_inputs(worker, BRANCH_INPUT, feed->intakes.each, feed->intakes.count, rows);
    if (!inputs.count) return;
    run_pass(worker, (Pass){x, rows, ended, result, &last->before, &inputs});
    apart = last->result.scale;
    run_feed_forward(worker, feed, &inputs, rows, apart ? SET : ADD, apart ? result : x);

    inputs = inputs_from(t->next_inputs, first);
    run_pass(worker,
             (Pass){x, rows, last, result, t->next ? &t->next->attention_norms.before : NULL, &inputs});
}

static void run_tail(Worker *worker, Tail *tail) {
    int size = team_size(worker), chunks = parts_of(tail->rows, CHUNK_ROWS);
    bool alone = tail->rows >= size * LEAST_ROWS_ALONE;
    tail->chunks = alone ? padded(chunks, size) : chunks;
    if (alone) share(worker, tail->chunks, tail_chunk, tail);
    else
        for (int chunk = 0; chunk < chunks; chunk++) tail_chunk(worker, tail, chunk);
}

// With zeros after `width`, which a product's padded input takes in.
static Rows padded_rows(Worker *worker, Slot slot, int rows, int width) {
    Rows made = {buffer(worker, slot, rows * row_stride(width) * sizeof(float)), row_stride(width)};
    for (int row = 0; made.at && width % LINE && row < rows; row++)
        memset(row_at(made, row) + width, 0, (LINE - width % LINE) * sizeof(float));
    return made;
}

static Inputs attention_inputs(Worker *worker, const Block *block, int rows) {
    return make_inputs(worker, ATTENTION_INPUT, block->attention.intakes.each, block->attention.intakes.count,
                       rows);
}

void run_group(Worker *worker, const Group *g) {
    const Model *model = g->model;
    size_t hidden = model->hidden;
    int rows = g->rows;
    Rows x = padded_rows(worker, STREAM, rows, hidden);
    Inputs inputs = attention_inputs(worker, model->blocks, rows);
    if (failed(worker)) return;
    for (int row = 0; row < rows; row++)
        if (!worker->kernels->copy(g->batch->x + (g->first_token + row) * hidden, row_at(x, row), hidden))
            return fail(worker, "The encoder's input holds NaN or infinity.");
    run_pass(
        worker,
        (Pass){.x = x, .rows = rows, .before = &model->blocks->attention_norms.before, .inputs = &inputs});

    for (const Block *block = model->blocks, *next; block; block = next) {
        next = block + 1 < model->blocks + model->block_count ? block + 1 : NULL;
        bool firsts = model->first_token_only && !next;
        Rows context =
            padded_rows(worker, CONTEXT, rows, block->attention.heads * block->attention.padded_size);
        if (failed(worker)) return;
        run_heads(worker, g, &block->attention, &inputs, firsts, context);
        for (int text = 1; firsts && text < g->texts; text++)
            memmove(row_at(x, text), row_at(x, g->starts[text] - g->first_token), hidden * sizeof(float));
        rows = firsts ? g->texts : rows;
        inputs = next ? attention_inputs(worker, next, rows) : (Inputs){0};
        if (failed(worker)) return;
        run_tail(worker, &(Tail){block, next, x, context, inputs, rows, 0});
    }

    float *out = g->batch->out + (model->first_token_only ? g->first_text : g->first_token) * hidden;
    for (int row = 0; row < rows; row++)
        if (!worker->kernels->copy(row_at(x, row), out + row * hidden, hidden))
            return fail(worker, "The encoder's result holds NaN or infinity. Check the model's weights.");
}
