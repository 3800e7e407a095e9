// Shares one run among the threads that onnxruntime lends it.
//
// The pool does not say how many threads it has, or promise that any runs beside another. So the first to
// arrive leads, later ones help until it is done, and nobody waits for work that has not been started.
#pragma once

#include "kernels.h"
#include "scratch.h"

enum { MOST_WORKERS = 64 };

typedef struct Team Team;

typedef struct {
    Team *team;
    const Kernels *kernels;
    Scratch *scratch;
    bool leads; // False inside a task, whose own work is then not shared again.
} Worker;

typedef void Task(Worker *worker, const void *job, int item);

// What runs of one model have in common.
typedef struct {
    const Kernels *kernels;
    Shelf shelf;
    atomic_int last_size;
} Workshop;

// Calls `arrive(team, _)` up to MOST_WORKERS times, on as many threads as it likes, and waits for them.
typedef void Pool(void *context, void (*arrive)(void *team, size_t), void *team);

// Runs `lead(worker, job, 0)`. Gives NULL, or the first fault.
const char *run_team(Workshop *workshop, Pool *pool, void *context, Task *lead, const void *job);

// How many threads `worker` can expect to share its work among.
int team_size(const Worker *worker);
// Runs the items side by side. A thread gets the same part of them each time, unless it falls behind.
void share(Worker *worker, int count, Task *task, const void *job);
// As `share` where that keeps all threads busy. Otherwise the items run in turn, and each shares its own
// work.
void spread(Worker *worker, int count, Task *task, const void *job);

void fail(Worker *worker, const char *fault);
bool failed(const Worker *worker);
// As scratch_buffer, and fails the run if it gives NULL.
void *buffer(Worker *worker, Slot slot, size_t size);
