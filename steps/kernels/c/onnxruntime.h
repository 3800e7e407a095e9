// The little of onnxruntime's C API that the operator needs. Its table of functions only ever grows, so a
// function is known by its place there.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { API_VERSION = 17, INVALID_ARGUMENT = 2 };
enum { FLOAT_TENSOR = 1, UINT8_TENSOR = 2, INT64_TENSOR = 7, BOOL_TENSOR = 9 };

typedef struct Status Status; // NULL means success.
typedef void (*const Api[])(void);

typedef struct {
    const Api *(*get_api)(uint32_t version);
} ApiBase;

// Each with its place, its result and its parameters.
#define API_FUNCTIONS(F)                                                                                     \
    F(CreateStatus, 0, Status *, int code, const char *message)                                              \
    F(CreateCustomOpDomain, 26, Status *, const char *name, void **domain)                                   \
    F(CustomOpDomain_Add, 27, Status *, void *domain, const void *op)                                        \
    F(AddCustomOpDomain, 28, Status *, void *options, void *domain)                                          \
    F(GetTensorMutableData, 51, Status *, const void *value, void **data)                                    \
    F(GetTensorElementType, 60, Status *, const void *info, int *type)                                       \
    F(GetDimensionsCount, 61, Status *, const void *info, size_t *count)                                     \
    F(GetDimensions, 62, Status *, const void *info, int64_t *sizes, size_t count)                           \
    F(GetTensorTypeAndShape, 65, Status *, const void *value, void **info)                                   \
    F(KernelContext_GetInput, 90, Status *, const void *context, size_t index, const void **value)           \
    F(KernelContext_GetOutput, 91, Status *, void *context, size_t index, const int64_t *sizes,              \
      size_t count, void **value)                                                                            \
    F(ReleaseTensorTypeAndShapeInfo, 99, void, void *info)                                                   \
    F(KernelInfoGetConstantInput_tensor, 249, Status *, const void *info, size_t index, int *is_constant,    \
      const void **value)                                                                                    \
    F(KernelContext_ParallelFor, 274, Status *, const void *context, void (*task)(void *, size_t),           \
      size_t total, size_t batches, void *data)

#define DECLARE(name, place, result, ...)                                                                    \
    enum { PLACE_OF_##name = place };                                                                        \
    typedef result TypeOf##name(__VA_ARGS__);
API_FUNCTIONS(DECLARE)

#define CALL(api, name, ...) ((TypeOf##name *)(*(api))[PLACE_OF_##name])(__VA_ARGS__)

// onnxruntime calls the functions that describe inputs and outputs without looking whether they are NULL.
typedef struct {
    uint32_t version;
    void *CreateKernel;
    const char *(*GetName)(const void *op);
    const char *(*GetExecutionProviderType)(const void *op);
    int (*GetInputType)(const void *op, size_t index);
    size_t (*GetInputTypeCount)(const void *op);
    int (*GetOutputType)(const void *op, size_t index);
    size_t (*GetOutputTypeCount)(const void *op);
    void *KernelCompute;
    void (*KernelDestroy)(void *kernel);
    int (*GetInputCharacteristic)(const void *op, size_t index);
    int (*GetOutputCharacteristic)(const void *op, size_t index);
    int (*GetInputMemoryType)(const void *op, size_t index);
    int (*GetVariadicInputMinArity)(const void *op);
    int (*GetVariadicInputHomogeneity)(const void *op);
    int (*GetVariadicOutputMinArity)(const void *op);
    int (*GetVariadicOutputHomogeneity)(const void *op);
    Status *(*CreateKernelV2)(const void *op, const Api *api, const void *info, void **kernel);
    Status *(*KernelComputeV2)(void *kernel, void *context);
    void *InferOutputShapeFn, *GetStartVersion, *GetEndVersion;
} CustomOp;
