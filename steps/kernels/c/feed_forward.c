// The feed-forward branch, slice by slice.
#include "group.h"

typedef struct {
    const FeedForward *feed;
    const Inputs *inputs;
    int rows;
    const Product *downs;
} Job;

static void widen(Worker *worker, const void *data, int item) {
    const Job *job = data;
    const FeedForward *feed = job->feed;
    const Slice *slice = &feed->slices[item];
    Rows inner = {NULL, row_stride(slice->up.width)};
    if (!(inner.at = buffer(worker, INNER, job->rows * inner.stride * sizeof(float)))) return;
    const Linear *first = feed->gated ? &slice->gate : &slice->up;
    Product products[] = {
        product_of(first, input_of(job->inputs, first), job->rows, SET, inner),
        product_of(&slice->up, input_of(job->inputs, &slice->up), job->rows, MULTIPLY, inner),
    };
    products[0].activation = feed->activation;
    run_products(worker, products, feed->gated ? 2 : 1);
    Inputs prepared = {&slice->inner, 1, {job->downs[item].in}};
    run_pass(worker, (Pass){.x = inner, .rows = job->rows, .inputs = &prepared});
}

void run_feed_forward(Worker *worker, const FeedForward *feed, const Inputs *inputs, int rows,
                      Combine combine, Rows out) {
    size_t list_size = padded(feed->slice_count * sizeof(Product), LINE), size = list_size;
    for (int i = 0; i < feed->slice_count; i++) size += prepared_size(&feed->slices[i].inner, rows);
    Product *downs = buffer(worker, INNER_INPUT, size);
    if (!downs) return;
    char *memory = (char *)downs + list_size;
    for (int i = 0; i < feed->slice_count; i++) {
        const Slice *slice = &feed->slices[i];
        downs[i] =
            product_of(&slice->down, prepared_at(memory, &slice->inner, rows), rows, i ? ADD : combine, out);
        memory += prepared_size(&slice->inner, rows);
    }
    spread(worker, feed->slice_count, widen, &(Job){feed, inputs, rows, downs});
    run_products(worker, downs, feed->slice_count);
}
