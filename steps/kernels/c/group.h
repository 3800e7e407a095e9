// Some whole texts, which go through all blocks together.
#pragma once

#include "encode.h"
#include "layers.h"

typedef struct {
    const Model *model;
    const Batch *batch;
    const int *starts; // Each text's first token in the batch, and the end of the last.
    int first_text, texts;
    int first_token, rows;
} Group;

void run_group(Worker *worker, const Group *group);

// Queries, keys and values from `inputs`, then attention. With `firsts`, `context` gets one row for each
// text.
void run_heads(Worker *worker, const Group *group, const Attention *attention, const Inputs *inputs,
               bool firsts, Rows context);

// Sets `out` to the branch's result, or adds that to it.
void run_feed_forward(Worker *worker, const FeedForward *feed, const Inputs *inputs, int rows,
                      Combine combine, Rows out);
