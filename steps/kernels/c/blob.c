#include "blob.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "ENCODER"
#define AGAIN " Take the model and its library from one release."

enum {
    FORMAT = 1,
    HEADER = 64,
    WIDEST = 1 << 16,
    WIDEST_HEAD = 1 << 10,
    MOST_PARTS = 1 << 10,
    FARTHEST = 1 << 24,
};

// After a fault every number reads as its least value, so the reader needs no other exit.
typedef struct {
    const char *blob;
    size_t size, at;
    const char *fault;
} Reader;

static void require(Reader *r, bool holds) {
    if (!holds && !r->fault) r->fault = "The weights are damaged." AGAIN;
}

static int number(Reader *r, int least, int most) {
    int32_t value = least;
    require(r, r->size - r->at >= sizeof value);
    if (r->fault) return least;
    memcpy(&value, r->blob + r->at, sizeof value);
    r->at += sizeof value;
    require(r, least <= value && value <= most);
    return r->fault ? least : value;
}

static bool flag(Reader *r) { return number(r, 0, 1); }

static float real(Reader *r) {
    int32_t bits = number(r, 0, 0x7f7fffff); // Finite, and not negative.
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Arrays start on a cache line, and are named by its number.
static const void *array(Reader *r, size_t words) {
    size_t start = (size_t)number(r, 1, INT32_MAX) * LINE;
    require(r, start <= r->size && words <= (r->size - start) / sizeof(Word));
    return r->fault ? NULL : r->blob + start;
}

static const int32_t *indices(Reader *r, int count, int limit) {
    const int32_t *values = array(r, count);
    for (int i = 0; i < count && !r->fault; i++) require(r, 0 <= values[i] && values[i] < limit);
    return values;
}

static void *allocate(Reader *r, int count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) r->fault = "There is not enough memory.";
    return memory;
}

static Norm norm(Reader *r, int width) {
    Norm norm = {.width = width};
    if (!flag(r)) return norm;
    norm.centered = flag(r);
    norm.epsilon = real(r);
    norm.scale = array(r, padded(width, TILE));
    norm.bias = array(r, padded(width, TILE));
    return norm;
}

static Intake intake(Reader *r, int width) {
    Intake intake = {.channels = padded(width, LINE), .depth = padded(width, LINE)};
    if (!flag(r)) return intake;
    intake.depth /= sizeof(Word);
    intake.evener = array(r, intake.channels);
    intake.apart_count = number(r, 0, MOST_APART);
    if (intake.apart_count) intake.apart = indices(r, intake.apart_count, width);
    return intake;
}

static void intakes(Reader *r, Intakes *all, int width) {
    all->count = number(r, 1, MOST_INTAKES);
    for (int i = 0; i < all->count; i++) all->each[i] = intake(r, width);
}

static Linear linear(Reader *r, const Intake *intake, int width) {
    size_t columns = padded(width, PANEL);
    Linear linear = {.intake = intake, .width = columns};
    linear.bias = array(r, columns);
    if (intake->evener) {
        linear.scales = array(r, columns);
        linear.sums = array(r, columns);
        if (intake->apart_count) linear.apart = array(r, columns * intake->apart_count);
    }
    linear.weights = array(r, columns * intake->depth);
    return linear;
}

static Linear linear_of(Reader *r, const Intakes *all, int width) {
    return linear(r, &all->each[number(r, 0, all->count - 1)], width);
}

static void biases(Reader *r, Attention *a) {
    Biases *b = &a->biases;
    b->given = flag(r);
    if (flag(r)) b->slopes = array(r, a->heads);
    if (flag(r)) {
        b->farthest = number(r, 0, FARTHEST);
        b->by_distance = array(r, (size_t)a->heads * (2 * b->farthest + 1));
    }
    if (flag(r)) {
        b->content_farthest = number(r, 0, FARTHEST);
        b->buckets = padded(number(r, 1, WIDEST), PANEL);
        b->bucket_by_distance = indices(r, 2 * b->content_farthest + 1, b->buckets);
        size_t words = (size_t)a->heads * b->buckets * a->padded_size;
        if (flag(r)) b->keys = array(r, words);
        if (flag(r)) b->queries = array(r, words);
    }
}

static void attention(Reader *r, const Model *model, Attention *a) {
    a->head_size = number(r, 1, WIDEST_HEAD);
    a->padded_size = padded(a->head_size, PANEL);
    a->heads = number(r, 1, smaller(MOST_PARTS, WIDEST / a->padded_size));
    a->key_heads = number(r, 1, a->heads);
    require(r, a->heads % a->key_heads == 0);
    a->scale = real(r);
    a->causal = flag(r);
    a->window = number(r, -1, FARTHEST);
    a->turns = number(r, 0, smaller(a->head_size, model->turns_width) / 2);
    a->turns_start = number(r, 0, model->turns_width - 2 * a->turns);
    a->query_norm = norm(r, a->head_size);
    a->key_norm = norm(r, a->head_size);
    biases(r, a);
    intakes(r, &a->intakes, model->hidden);
    a->groups = allocate(r, a->key_heads, sizeof *a->groups);
    for (int i = 0; i < a->key_heads && !r->fault; i++) {
        a->groups[i].query = linear_of(r, &a->intakes, a->heads / a->key_heads * a->padded_size);
        a->groups[i].key = linear_of(r, &a->intakes, a->padded_size);
        a->groups[i].value = linear_of(r, &a->intakes, a->padded_size);
    }
    a->context = intake(r, a->heads * a->padded_size);
    a->out = linear(r, &a->context, model->hidden);
}

static void feed_forward(Reader *r, const Model *model, FeedForward *f) {
    f->activation = number(r, 0, ACTIVATIONS - 1);
    f->gated = flag(r);
    intakes(r, &f->intakes, model->hidden);
    f->slice_count = number(r, 1, MOST_PARTS);
    f->slices = allocate(r, f->slice_count, sizeof *f->slices);
    for (Slice *s = f->slices; !r->fault && s < f->slices + f->slice_count; s++) {
        s->inner = intake(r, number(r, 1, WIDEST));
        if (f->gated) s->gate = linear_of(r, &f->intakes, s->inner.channels);
        s->up = linear_of(r, &f->intakes, s->inner.channels);
    }
    for (Slice *s = f->slices; !r->fault && s < f->slices + f->slice_count; s++)
        s->down = linear(r, &s->inner, model->hidden);
}

static void norms(Reader *r, Norms *all, int width) {
    all->before = norm(r, width);
    all->result = norm(r, width);
    all->after = norm(r, width);
}

const char *read_model(const void *blob, size_t size, Model *model) {
    struct {
        char magic[8];
        uint64_t format, size, fields;
    } header;
    *model = (Model){0};
    if (size < HEADER || memcmp(blob, MAGIC, sizeof MAGIC)) return "The weights are not an encoder's." AGAIN;
    memcpy(&header, blob, sizeof header);
    if (header.format != FORMAT) return "The weights are for another version of this library." AGAIN;
    if (header.size != size) return "The weights have been cut short, or lengthened." AGAIN;
    Reader reader = {.blob = blob, .size = size, .at = header.fields}, *r = &reader;
    require(r, header.fields <= size && (uintptr_t)blob % sizeof(Word) == 0);

    model->hidden = number(r, 1, WIDEST);
    model->turns_width = number(r, 0, WIDEST);
    model->first_token_only = flag(r);
    int count = number(r, 1, MOST_PARTS);
    model->blocks = allocate(r, count, sizeof *model->blocks);
    while (model->block_count < count && !r->fault) {
        Block *block = &model->blocks[model->block_count++];
        norms(r, &block->attention_norms, model->hidden);
        attention(r, model, &block->attention);
        norms(r, &block->feed_forward_norms, model->hidden);
        feed_forward(r, model, &block->feed_forward);
    }
    require(r, r->at == size);
    return r->fault;
}

void free_model(Model *model) {
    for (int i = 0; i < model->block_count; i++) {
        free(model->blocks[i].attention.groups);
        free(model->blocks[i].feed_forward.slices);
    }
    free(model->blocks);
}
