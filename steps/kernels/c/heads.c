// Attention, one head of keys at a time, so that queries, keys and values never leave the cache.
#include "group.h"

typedef struct {
    const Group *group;
    const Attention *attention;
    const Inputs *inputs;
    bool firsts;
    Rows context;
} Job;

// One text's attention for `heads` heads of queries, from `first_head` on.
typedef struct {
    Keys keys;
    int text, first_head, heads, asking;
    Rows queries, context, by_key;
    const Batch *batch;
} Text;

// `in` times one head's table of relative keys or queries, for the buckets that this text can reach.
static void multiply_buckets(Worker *worker, const Keys *k, const float *tables, int head, Rows in, int rows,
                             Rows out) {
    const Biases *b = &k->attention->biases;
    int size = k->attention->padded_size, reach = smaller(k->places[k->length - 1], b->content_farthest);
    int first = b->buckets, end = 0;
    for (int i = b->content_farthest - reach; i <= b->content_farthest + reach; i++) {
        first = smaller(first, b->bucket_by_distance[i] / PANEL * PANEL);
        end = larger(end, padded(b->bucket_by_distance[i] + 1, PANEL));
    }
    Intake intake = {.channels = size, .depth = size};
    Inputs inputs = make_inputs(worker, FEW_ROWS, &intake, 1, rows);
    if (!inputs.count) return;
    worker->kernels->prepare(&intake, in, inputs.each[0], 0, rows);
    Linear linear = {.intake = &intake, .weights = (const Word *)tables + (size_t)head * b->buckets * size};
    worker->kernels->multiply(&(Product){&linear, inputs.each[0], rows, first, end, IDENTITY, SET, out});
}

static Rows given_bias(const Batch *b, int text, int head) {
    size_t length = b->given_length, plane = text % b->given_texts * b->given_heads + head % b->given_heads;
    return (Rows){(float *)b->given + plane * length * length, length};
}

static void attend_block(Worker *worker, const void *job, int item) {
    const Text *t = job;
    const Attention *a = t->keys.attention;
    int blocks = parts_of(t->asking, QUERY_BLOCK), own = item / blocks, first = item % blocks * QUERY_BLOCK;
    Queries q = {
        .keys = &t->keys,
        .head = t->first_head + own,
        .first = first,
        .count = smaller(QUERY_BLOCK, t->asking - first),
        .queries = rows_from(t->queries, first, own * a->padded_size),
        .context = rows_from(t->context, first, (t->first_head + own) * a->padded_size),
        .scratch = buffer(worker, SCORES, attention_scratch(a, t->keys.length)),
    };
    if (a->biases.given) q.given = given_bias(t->batch, t->text, q.head);
    if (a->biases.queries) q.by_key = rows_from(t->by_key, 0, own * a->biases.buckets);
    if (a->biases.keys) {
        q.by_query.stride = row_stride(a->biases.buckets);
        if (!(q.by_query.at = buffer(worker, BY_QUERY, QUERY_BLOCK * q.by_query.stride * sizeof(float))))
            return;
        multiply_buckets(worker, &t->keys, a->biases.keys, q.head, q.queries, q.count, q.by_query);
    }
    if (q.scratch) worker->kernels->attend(&q);
}

static void attend_text(Worker *worker, Text *t) {
    const Attention *a = t->keys.attention;
    if (!(t->keys.packed = buffer(worker, PACKED_KEYS, packed_size(a, t->keys.length)))) return;
    worker->kernels->pack_keys(&t->keys);
    if (a->biases.queries) {
        t->by_key.stride = row_stride(t->heads * a->biases.buckets);
        if (!(t->by_key.at = buffer(worker, BY_KEY, t->keys.length * t->by_key.stride * sizeof(float))))
            return;
        for (int own = 0; own < t->heads; own++)
            multiply_buckets(worker, &t->keys, a->biases.queries, t->first_head + own, t->keys.keys,
                             t->keys.length, rows_from(t->by_key, 0, own * a->biases.buckets));
    }
    share(worker, t->heads * parts_of(t->asking, QUERY_BLOCK), attend_block, t);
}

static void norm_and_rotate(const Kernels *kernels, const Job *job, const Norm *norm, Rows head) {
    const Attention *a = job->attention;
    const Group *g = job->group;
    size_t width = g->model->turns_width;
    if (norm->scale) kernels->normalize(norm, head, head, g->rows);
    for (int row = 0; a->turns && row < g->rows; row++)
        kernels->rotate(row_at(head, row), g->batch->turns + (g->first_token + row) * width + a->turns_start,
                        a->turns);
}

static void run_head(Worker *worker, const void *data, int key_head) {
    const Job *job = data;
    const Group *g = job->group;
    const Attention *a = job->attention;
    const HeadGroup *own = &a->groups[key_head];
    int size = a->padded_size, heads = a->heads / a->key_heads;
    Rows queries = {NULL, (heads + 2) * size + TILE};
    if (!(queries.at = buffer(worker, INNER, g->rows * queries.stride * sizeof(float)))) return;
    Rows keys = rows_from(queries, 0, heads * size), values = rows_from(keys, 0, size);
    Product products[] = {
        product_of(&own->query, input_of(job->inputs, &own->query), g->rows, SET, queries),
        product_of(&own->key, input_of(job->inputs, &own->key), g->rows, SET, keys),
        product_of(&own->value, input_of(job->inputs, &own->value), g->rows, SET, values),
    };
    run_products(worker, products, 3);
    for (int head = 0; head <= heads; head++)
        norm_and_rotate(worker->kernels, job, head < heads ? &a->query_norm : &a->key_norm,
                        rows_from(queries, 0, head * size));

    for (int text = 0; text < g->texts; text++) {
        int start = g->starts[text], length = g->starts[text + 1] - start, row = start - g->first_token;
        Text t = {
            .keys = {a, length, g->batch->places + start, !g->batch->real[start], rows_from(keys, row, 0),
                     rows_from(values, row, 0), NULL},
            .text = g->first_text + text,
            .first_head = key_head * heads,
            .heads = heads,
            .asking = job->firsts ? 1 : length,
            .queries = rows_from(queries, row, 0),
            .context = rows_from(job->context, job->firsts ? text : row, 0),
            .batch = g->batch,
        };
        attend_text(worker, &t);
    }
}

void run_heads(Worker *worker, const Group *group, const Attention *attention, const Inputs *inputs,
               bool firsts, Rows context) {
    spread(worker, attention->key_heads, run_head, &(Job){group, attention, inputs, firsts, context});
}
