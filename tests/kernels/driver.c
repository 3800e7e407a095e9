// Runs the encoder without onnxruntime, for sanitizers and emulators.
//
// Usage: driver THREADS MUTATIONS CASE... It writes each result to CASE.out. Then it damages the case's blob
// MUTATIONS times, runs whatever the reader accepts, and prints how many it refused.
#include "blob.h"
#include "encode.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int threads;
static void (*arrive)(void *, size_t);

static void *join(void *team) { return arrive(team, 0), NULL; }

static void pool(void *context, void (*task)(void *, size_t), void *team) {
    pthread_t others[MOST_WORKERS];
    (void)context;
    arrive = task;
    for (int i = 1; i < threads; i++) pthread_create(&others[i], NULL, join, team);
    task(team, 0);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
}

// Each in memory of its exact size.
static void *part(FILE *file, size_t *size) {
    if (fread(size, sizeof *size, 1, file) != 1) abort();
    void *data = malloc(*size);
    if (fread(data, 1, *size, file) != *size) abort();
    return data;
}

static const char *run(const void *blob, size_t size, Batch batch, const size_t *sizes, FILE *out) {
    Model model;
    Workshop workshop = {.kernels = choose_kernels(), .last_size = threads};
    const char *fault = read_model(blob, size, &model);
    size_t row = model.hidden * sizeof(float);
    if (!fault && (batch.tokens * row != sizes[0] || batch.tokens * model.turns_width * 4ul != sizes[3]))
        fault = "The shapes do not fit.";
    if (!fault) fault = check_batch(&model, &batch);
    if (!fault) {
        size_t rows = model.first_token_only ? batch.texts : batch.tokens;
        batch.out = malloc(rows * row);
        fault = encode(&model, &batch, &workshop, pool, NULL);
        if (out) fwrite(batch.out, row, rows, out);
        free(batch.out);
    }
    free_model(&model);
    empty_shelf(&workshop.shelf);
    return fault;
}

static int refusals(const char *blob, size_t size, Batch batch, const size_t *sizes, int mutations) {
    static const int32_t odd[] = {0, 1, 2, 3, 17, 33, 65, 1024, 65536, -1, INT32_MAX, INT32_MIN};
    uint64_t fields;
    memcpy(&fields, blob + 24, sizeof fields);
    int refused = 0;
    for (int i = 0; i < mutations; i++) {
        size_t cut = i % 8 ? size : rand() % size, words = cut / 4;
        int32_t *copy = memcpy(malloc(cut), blob, cut);
        if (cut < size && cut >= 64) memcpy(copy + 4, &cut, sizeof cut);
        for (int changes = 1 + rand() % 2; cut == size && changes--;) {
            size_t at = i % 4 ? fields / 4 + rand() % (words - fields / 4) : rand() % (i % 3 ? words : 8);
            uint32_t near = (uint32_t)copy[at] + rand() % 5 - 2;
            copy[at] = rand() % 2 ? (int32_t)near : odd[rand() % (sizeof odd / sizeof *odd)];
        }
        refused += run(copy, cut, batch, sizes, NULL) != NULL;
        free(copy);
    }
    return refused;
}

int main(int count, char **words) {
    threads = atoi(words[1]);
    if (!choose_kernels()) return fputs("This CPU cannot run that path.\n", stderr), 2;
    puts(choose_kernels()->name);
    for (int i = 3; i < count; i++) {
        char name[4096];
        snprintf(name, sizeof name, "%s.out", words[i]);
        FILE *in = fopen(words[i], "rb"), *out = fopen(name, "wb");
        size_t sizes[5];
        void *parts[5];
        for (int j = 0; j < 5; j++) parts[j] = part(in, &sizes[j]);
        Batch batch = {
            .tokens = sizes[2], .x = parts[0], .places = parts[1], .real = parts[2], .turns = parts[3]};
        const char *fault = run(parts[4], sizes[4], batch, sizes, out);
        if (fault) fprintf(stderr, "%s: %s\n", words[i], fault), exit(1);
        printf("%d\n", refusals(parts[4], sizes[4], batch, sizes, atoi(words[2])));
        for (int j = 0; j < 5; j++) free(parts[j]);
        fclose(in);
        fclose(out);
    }
}
