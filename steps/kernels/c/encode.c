#include "group.h"

enum {
    MOST_TOKENS = 1 << 28,
    LAST_PLACE = (1 << 24) - 1,
    GROUP_TOKENS = 384, // Fewer would read the weights more often, and more would not stay in the cache.
    LEAST_TOKENS_ALONE = 96,
};

static const char *check_given(const Model *model, const Batch *b, int64_t last_place) {
    for (int i = 0; i < model->block_count; i++) {
        const Attention *a = &model->blocks[i].attention;
        bool fits = (b->given_texts == 1 || b->given_texts == b->texts) &&
                    (b->given_heads == 1 || b->given_heads == a->heads) && last_place < b->given_length;
        if (a->biases.given && b->tokens && !fits) return "The bias of the scores does not fit the batch.";
    }
    return NULL;
}

const char *check_batch(const Model *model, Batch *b) {
    if (b->tokens > MOST_TOKENS) return "The batch has more than 268,435,456 tokens. Run it in parts.";
    int64_t last_place = 0;
    b->texts = 0;
    for (int64_t i = 0; i < b->tokens; i++) {
        int64_t place = b->places[i];
        if (place > LAST_PLACE) return "A row has more than 16,777,216 positions. Cut it.";
        if (place == 0) b->texts++;
        else if (i == 0 || place <= b->places[i - 1])
            return "The tokens' places do not rise from 0 in each row.";
        else if (!b->real[i]) return "Padding is given as a token, and not as a row's first.";
        last_place = place > last_place ? place : last_place;
    }
    return check_given(model, b, last_place);
}

typedef struct {
    const Model *model;
    const Batch *batch;
    int *starts, *cuts; // The first token of each text, and the first text of each group.
} Plan;

// Into at most `parts` groups of about one size. Gives how many, and the tokens of the largest.
static int cut(const Plan *plan, int parts, int *largest) {
    const int *starts = plan->starts;
    int count = 0, texts = plan->batch->texts;
    *largest = plan->cuts[0] = 0;
    for (int part = 1, text = 0; part <= parts; part++) {
        int64_t twice_the_end = 2 * plan->batch->tokens * part / parts;
        while (text < texts && starts[text] + starts[text + 1] <= twice_the_end) text++;
        if (text == plan->cuts[count]) continue;
        *largest = larger(*largest, starts[text] - starts[plan->cuts[count]]);
        plan->cuts[++count] = text;
    }
    return count;
}

static void group_task(Worker *worker, const void *job, int item) {
    const Plan *plan = job;
    int first = plan->cuts[item], texts = plan->cuts[item + 1] - first;
    const int *starts = plan->starts + first;
    Group group = {plan->model, plan->batch, starts, first, texts, starts[0], starts[texts] - starts[0]};
    if (!failed(worker)) run_group(worker, &group);
}

// Threads that each take whole texts never wait for each other, so that is tried first.
static void lead(Worker *worker, const void *job, int unused) {
    (void)unused;
    Plan plan = *(const Plan *)job;
    int texts = plan.batch->texts, tokens = plan.batch->tokens, size = team_size(worker), largest;
    if (!(plan.starts = buffer(worker, PLAN, 2 * (texts + 1ul) * sizeof(int)))) return;
    plan.cuts = plan.starts + texts + 1;
    for (int token = 0, text = 0; token < tokens; token++)
        if (plan.batch->places[token] == 0) plan.starts[text++] = token;
    plan.starts[texts] = tokens;

    int parts = parts_of(tokens, GROUP_TOKENS), count = cut(&plan, padded(parts, size), &largest);
    int64_t longest_share = (int64_t)largest * parts_of(count, size);
    bool even = count >= 4 * size ? 4ll * largest * size <= tokens || size == 1
                                  : 8 * longest_share * size <= 9ll * tokens;
    if (even && tokens >= size * LEAST_TOKENS_ALONE) return share(worker, count, group_task, &plan);
    count = cut(&plan, parts_of(parts, size), &largest);
    for (int item = 0; item < count; item++) group_task(worker, &plan, item);
}

const char *encode(const Model *model, const Batch *batch, Workshop *workshop, Pool *pool, void *context) {
    Plan plan = {.model = model, .batch = batch};
    return batch->tokens ? run_team(workshop, pool, context, lead, &plan) : NULL;
}
