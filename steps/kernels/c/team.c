#define _GNU_SOURCE
#include "team.h"

#include <sched.h>

#define NO_MEMORY "There is not enough memory."

enum { SPINS_BEFORE_YIELDING = 1 << 15 }; // About a millisecond.

struct Team {
    // For each thread, the end of its items in the high half and the next one in the low half.
    struct {
        _Alignas(64) _Atomic uint64_t items;
    } shares[MOST_WORKERS];
    // `task` and `job` are read only with an item in hand, and change only when all items are done.
    _Alignas(64) atomic_uint section;
    atomic_int share_count;
    atomic_bool over;
    Task *task;
    const void *job;
    _Alignas(64) atomic_int done;
    _Alignas(64) atomic_int arrived;
    _Atomic(const char *) fault;
    int expected;
    Workshop *workshop;
    Task *lead;
    const void *lead_job;
};

static void wait_a_little(unsigned *spins) {
    if (++*spins > SPINS_BEFORE_YIELDING) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

// Denormal numbers are slow on x86, and stale memory is full of them. Gives the setting to put back.
static unsigned flush_denormals(void) {
#ifdef __x86_64__
    enum { TO_NEAREST_AND_FLUSHING = 0x9fc0 };
    unsigned before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(TO_NEAREST_AND_FLUSHING);
    return before;
#else
    return 0;
#endif
}

static void put_back(unsigned setting) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(setting);
#else
    (void)setting;
#endif
}

static void work(Worker *worker, int index) {
    Team *team = worker->team;
    int count = team->share_count;
    for (int i = 0; i < count; i++) {
        _Atomic uint64_t *share = &team->shares[(index + i) % count].items;
        for (uint64_t items = *share; (uint32_t)items < items >> 32;) {
            if (!atomic_compare_exchange_weak(share, &items, items + 1)) continue;
            team->task(worker, team->job, (uint32_t)items);
            team->done++;
            items = *share;
        }
    }
}

static void help(Worker *worker, int index) {
    Team *team = worker->team;
    for (unsigned seen = 0, spins = 0; !team->over;) {
        if (team->section == seen) {
            wait_a_little(&spins);
            continue;
        }
        seen = team->section;
        spins = 0;
        work(worker, index);
    }
}

static void arrive(void *data, size_t unused) {
    (void)unused;
    Team *team = data;
    if (team->over) return;
    Workshop *workshop = team->workshop;
    int index = team->arrived++;
    Worker worker = {team, workshop->kernels, take_scratch(&workshop->shelf), index == 0};
    ThreadState state;
    unsigned rounding = flush_denormals();
    if (worker.kernels->enter) worker.kernels->enter(&state);
    if (!worker.scratch) fail(&worker, NO_MEMORY);
    else if (worker.leads) team->lead(&worker, team->lead_job, 0);
    else help(&worker, index);
    if (worker.leads) team->over = true;
    if (worker.kernels->leave) worker.kernels->leave(&state);
    put_back(rounding);
    if (worker.scratch) return_scratch(&workshop->shelf, worker.scratch);
}

const char *run_team(Workshop *workshop, Pool *pool, void *context, Task *lead, const void *job) {
    Team team = {.expected = workshop->last_size, .workshop = workshop, .lead = lead, .lead_job = job};
    pool(context, arrive, &team);
    workshop->last_size = team.arrived;
    return team.over ? team.fault : "onnxruntime ran none of the work.";
}

int team_size(const Worker *worker) {
    return worker->leads ? larger(worker->team->expected, worker->team->arrived) : 1;
}

void share(Worker *worker, int count, Task *task, const void *job) {
    if (!worker->leads || count == 1) {
        for (int item = 0; item < count; item++) task(worker, job, item);
        return;
    }
    Team *team = worker->team;
    uint64_t size = team_size(worker);
    team->task = task;
    team->job = job;
    atomic_store_explicit(&team->done, 0, memory_order_relaxed);
    atomic_store_explicit(&team->share_count, size, memory_order_relaxed);
    for (uint64_t i = 0; i < size; i++)
        atomic_store_explicit(&team->shares[i].items, count * (i + 1) / size << 32 | count * i / size,
                              memory_order_release);
    team->section++;
    worker->leads = false;
    work(worker, 0);
    worker->leads = true;
    for (unsigned spins = 0; team->done < count;) wait_a_little(&spins);
}

void spread(Worker *worker, int count, Task *task, const void *job) {
    if (4 * padded(count, team_size(worker)) <= 5 * count) share(worker, count, task, job);
    else
        for (int item = 0; item < count; item++) task(worker, job, item);
}

void fail(Worker *worker, const char *fault) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&worker->team->fault, &none, fault);
}

bool failed(const Worker *worker) { return worker->team->fault; }

void *buffer(Worker *worker, Slot slot, size_t size) {
    void *memory = scratch_buffer(worker->scratch, slot, size);
    if (!memory) fail(worker, NO_MEMORY);
    return memory;
}
