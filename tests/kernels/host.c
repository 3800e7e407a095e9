// A C program that loads a compiled model with onnxruntime's own header and library.
// Usage: host MODEL LIBRARY ID... It prints the first output for that one row.
#include <onnxruntime_c_api.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                          \
    for (OrtStatus *status = api->call; status;)                                                             \
    return fprintf(stderr, "%s\n", api->GetErrorMessage(status)), 1

int main(int count, char **words) {
    const OrtApi *api = OrtGetApiBase()->GetApi(17);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtMemoryInfo *memory;
    CHECK(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "host", &env));
    CHECK(CreateSessionOptions(&options));
    CHECK(RegisterCustomOpsLibrary_V2(options, words[2]));
    CHECK(CreateSession(env, words[1], options, &session));
    CHECK(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));

    int64_t shape[] = {1, count - 3}, rows[2][64];
    for (int i = 3; i < count; i++) rows[0][i - 3] = atoi(words[i]), rows[1][i - 3] = 1;
    OrtValue *inputs[2] = {0}, *output = NULL;
    for (int i = 0; i < 2; i++)
        CHECK(CreateTensorWithDataAsOrtValue(memory, rows[i], 8 * shape[1], shape, 2,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &inputs[i]));
    const char *names[] = {"input_ids", "attention_mask", "states"};
    CHECK(Run(session, NULL, names, (const OrtValue *const *)inputs, 2, names + 2, 1, &output));

    float *values;
    size_t size;
    OrtTensorTypeAndShapeInfo *info;
    CHECK(GetTensorMutableData(output, (void **)&values));
    CHECK(GetTensorTypeAndShape(output, &info));
    CHECK(GetTensorShapeElementCount(info, &size));
    for (size_t i = 0; i < size; i++) printf("%.9g\n", values[i]);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    api->ReleaseEnv(env);
}
