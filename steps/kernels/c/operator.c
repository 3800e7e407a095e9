// The custom operator `engine.kernels.Encoder`.
#include "blob.h"
#include "encode.h"
#include "onnxruntime.h"

#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))
#define TRY(call)                                                                                            \
    for (Status *status_ = (call); status_;) return status_

enum { X, PLACES, REAL, TURNS, GIVEN, WEIGHTS, INPUTS };

static const struct {
    int type;
    size_t rank;
} inputs[INPUTS] = {
    [X] = {FLOAT_TENSOR, 2},     [PLACES] = {INT64_TENSOR, 1}, [REAL] = {BOOL_TENSOR, 1},
    [TURNS] = {FLOAT_TENSOR, 2}, [GIVEN] = {FLOAT_TENSOR, 4},  [WEIGHTS] = {UINT8_TENSOR, 1},
};

typedef struct {
    const Api *api;
    Model model;
    Workshop workshop;
} Kernel;

typedef struct {
    void *data;
    int64_t sizes[4];
} Tensor;

static Status *status_of(const Api *api, const char *fault) {
    return fault ? CALL(api, CreateStatus, INVALID_ARGUMENT, fault) : NULL;
}

static Status *read_sizes(const Api *api, const void *info, int index, Tensor *tensor) {
    int type;
    size_t rank;
    TRY(CALL(api, GetTensorElementType, info, &type));
    TRY(CALL(api, GetDimensionsCount, info, &rank));
    if (type != inputs[index].type || rank != inputs[index].rank)
        return status_of(api, "An input of the encoder has the wrong type or number of axes.");
    return CALL(api, GetDimensions, info, tensor->sizes, rank);
}

static Status *read_tensor(const Api *api, const void *value, int index, Tensor *tensor) {
    void *info;
    if (!value) return status_of(api, "An input of the encoder is missing.");
    TRY(CALL(api, GetTensorMutableData, value, &tensor->data));
    TRY(CALL(api, GetTensorTypeAndShape, value, &info));
    Status *status = read_sizes(api, info, index, tensor);
    CALL(api, ReleaseTensorTypeAndShapeInfo, info);
    return status;
}

static void destroy(void *data) {
    Kernel *kernel = data;
    if (!kernel) return;
    free_model(&kernel->model);
    empty_shelf(&kernel->workshop.shelf);
    free(kernel);
}

static Status *create(const void *op, const Api *api, const void *info, void **made) {
    (void)op;
    const Kernels *kernels = choose_kernels();
    if (!kernels)
        return status_of(api,
                         "ENGINE_KERNELS names no path that this CPU can run. Unset it, or choose from amx, "
                         "avx512-vnni, avx-vnni, avx2, neon and scalar.");
    int is_constant = 0;
    const void *value = NULL;
    Tensor weights;
    TRY(CALL(api, KernelInfoGetConstantInput_tensor, info, WEIGHTS, &is_constant, &value));
    if (!is_constant) return status_of(api, "The encoder's weights must be an initializer.");
    TRY(read_tensor(api, value, WEIGHTS, &weights));
    Kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return status_of(api, "There is not enough memory.");
    kernel->api = api;
    kernel->workshop.kernels = kernels;
    const char *fault = read_model(weights.data, weights.sizes[0], &kernel->model);
    if (fault) destroy(kernel);
    else *made = kernel;
    return status_of(api, fault);
}

typedef struct {
    const Api *api;
    void *context;
    Status *status;
} Call;

static void lend_threads(void *data, void (*arrive)(void *, size_t), void *team) {
    Call *call = data;
    call->status = CALL(call->api, KernelContext_ParallelFor, call->context, arrive, MOST_WORKERS, 0, team);
}

static Status *compute(void *data, void *context) {
    Kernel *kernel = data;
    const Api *api = kernel->api;
    const Model *model = &kernel->model;
    Tensor t[WEIGHTS];
    for (int i = 0; i < WEIGHTS; i++) {
        const void *value = NULL;
        TRY(CALL(api, KernelContext_GetInput, context, i, &value));
        TRY(read_tensor(api, value, i, &t[i]));
    }
    int64_t tokens = t[X].sizes[0], *given = t[GIVEN].sizes;
    bool turns_fit = t[TURNS].sizes[0] == tokens && t[TURNS].sizes[1] == model->turns_width;
    if (t[X].sizes[1] != model->hidden || t[PLACES].sizes[0] != tokens || t[REAL].sizes[0] != tokens ||
        (model->turns_width && !turns_fit) || given[2] != given[3])
        return status_of(api, "The shapes of the encoder's inputs do not fit each other, or its weights.");
    Batch batch = {tokens,        t[X].data, t[PLACES].data, t[REAL].data, t[TURNS].data,
                   t[GIVEN].data, given[0],  given[1],       given[2],     0,
                   NULL};
    TRY(status_of(api, check_batch(model, &batch)));

    void *result, *out;
    int64_t sizes[] = {model->first_token_only ? batch.texts : tokens, model->hidden};
    TRY(CALL(api, KernelContext_GetOutput, context, 0, sizes, 2, &result));
    TRY(CALL(api, GetTensorMutableData, result, &out));
    batch.out = out;
    Call call = {api, context, NULL};
    const char *fault = encode(model, &batch, &kernel->workshop, lend_threads, &call);
    return call.status ? call.status : status_of(api, fault);
}

static const char *name(const void *op) { return (void)op, "Encoder"; }
static const char *any_provider(const void *op) { return (void)op, NULL; }
static int input_type(const void *op, size_t index) { return (void)op, inputs[index].type; }
static size_t input_count(const void *op) { return (void)op, INPUTS; }
static int output_type(const void *op, size_t index) { return (void)op, (void)index, FLOAT_TENSOR; }
static size_t output_count(const void *op) { return (void)op, 1; }
static int the_default(const void *op, size_t index) { return (void)op, (void)index, 0; }
static int one(const void *op) { return (void)op, 1; }

static const CustomOp encoder = {
    .version = API_VERSION,
    .GetName = name,
    .GetExecutionProviderType = any_provider,
    .GetInputType = input_type,
    .GetInputTypeCount = input_count,
    .GetOutputType = output_type,
    .GetOutputTypeCount = output_count,
    .KernelDestroy = destroy,
    .GetInputCharacteristic = the_default,
    .GetOutputCharacteristic = the_default,
    .GetInputMemoryType = the_default,
    .GetVariadicInputMinArity = one,
    .GetVariadicInputHomogeneity = one,
    .GetVariadicOutputMinArity = one,
    .GetVariadicOutputHomogeneity = one,
    .CreateKernelV2 = create,
    .KernelComputeV2 = compute,
};

// The domain must outlive every session, so there is one for the process, and the library is never unloaded.
EXPORTED Status *RegisterCustomOps(void *options, const ApiBase *base) {
    static _Atomic(void *) shared;
    const Api *api = base->get_api(API_VERSION);
    if (!api) return status_of(base->get_api(1), "This library needs onnxruntime 1.17 or later.");
    void *domain = shared;
    if (!domain) {
        TRY(CALL(api, CreateCustomOpDomain, "engine.kernels", &domain));
        TRY(CALL(api, CustomOpDomain_Add, domain, &encoder));
        shared = domain;
    }
    return CALL(api, AddCustomOpDomain, options, domain);
}

// The name of the path that a model loaded now would take, or NULL.
EXPORTED const char *engine_kernels_path(void) {
    const Kernels *kernels = choose_kernels();
    return kernels ? kernels->name : NULL;
}
