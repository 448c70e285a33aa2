#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "formats/tensors/safetensors.h"
#include "formats/tensors/tensors.h"
#include "fuzz.h"

/* ---- Models ---- */

/* The format is found from the content, so these targets differ in their seeds and mutators. */
static tazza_status read_model(fuzz_call *call) {
    const tazza_string whole = call->file;
    const char *mark = memmem(whole.data, whole.size, FUZZ_WEIGHTS_MARK, strlen(FUZZ_WEIGHTS_MARK));
    if (mark) {
        const char *weights = mark + strlen(FUZZ_WEIGHTS_MARK);
        call->file =
            fuzz_copy(call->arena, (tazza_string){whole.data, (size_t)(mark - whole.data)});
        call->options.weights_bytes = weights;
        call->options.weights_size = (size_t)(whole.data + whole.size - weights);
    }
    return fuzz_model(call);
}

static tazza_status read_caffe2(fuzz_call *call) {
    (void)fuzz_net(call);
    return read_model(call);
}

/* ONNX also has files of one value. */
static tazza_status read_onnx(fuzz_call *call) {
    static const tazza_kind kinds[] = {TAZZA_TENSOR, TAZZA_LIST, TAZZA_MAP};
    tz_data value;
    if (!tz_read_onnx_value(call->arena, call->file.data, call->file.size,
                            FUZZ_PICK(&call->random, kinds), fuzz_below(&call->random, 2), &value,
                            NULL, call->err))
        fuzz_touch(&value);
    return read_model(call);
}

/* ---- Weights ---- */

static tazza_status read_as_weights(fuzz_call *call) {
    tz_storage *model;
    if (tz_storage_open(call->arena, "tests/mindir/2.10/weights/tiny.mindir", &model, call->err))
        fuzz_fail("run this in the repository's root", call->err->message);
    call->options.weights_bytes = call->file.data;
    call->options.weights_size = call->file.size;
    call->file = (tazza_string){model->data, model->size};
    return fuzz_model(call);
}

static tazza_status read_safetensors(fuzz_call *call) {
    tz_tensor_set set = {0};
    TZ_TRY(tz_read_safetensors(call->arena, call->file, NULL, &set, call->err));
    for (size_t i = 0; i < set.tensors.count; i++) fuzz_touch(set.tensors.items[i].data);
    return read_as_weights(call);
}

/* ---- Arrays ---- */

/* As `tazza train` does, which also takes them gzipped or in a .npz. */
static tazza_status read_samples(fuzz_call *call) {
    static const char *const names[] = {"x", NULL};
    cli_array array;
    const char *path = fuzz_write(call->arena, "samples", call->file);
    TZ_TRY(cli_array_open(call->arena, path, names, &array, call->err));
    if (array.strings) return TAZZA_OK;
    void *last = tz_arena_take(call->arena, tz_bytes(&array.sample), 1);
    return cli_array_read(&array, array.count - 1, 1, last, call->err);
}

static tazza_status read_npy(fuzz_call *call) {
    tz_data value;
    (void)read_samples(call);
    TZ_TRY(tz_read_npy(call->arena, call->file.data, call->file.size, &value, call->err));
    fuzz_touch(&value);
    return TAZZA_OK;
}

static const fuzz_target targets[] = {
    {"onnx", read_onnx, fuzz_mutate_onnx},
    {"caffe2", read_caffe2, fuzz_mutate_protobuf},
    {"caffe2_text", read_caffe2, fuzz_mutate_text},
    {"minidb", fuzz_minidb, fuzz_mutate_minidb},
    {"tflite", read_model, fuzz_mutate_tflite},
    {"mindir", read_model, fuzz_mutate_protobuf},
    {"ckpt", read_as_weights, fuzz_mutate_protobuf},
    {"npy", read_npy, fuzz_mutate_text},
    {"safetensors", read_safetensors, fuzz_mutate_text},
    {"idx", read_samples, fuzz_mutate_bytes},
};

const fuzz_target *fuzz_find(const char *name) {
    for (size_t i = 0; name && i < TZ_COUNT(targets); i++)
        if (!strcmp(name, targets[i].name)) return &targets[i];
    (void)fputs("expected a target:", stderr);
    for (size_t i = 0; i < TZ_COUNT(targets); i++) (void)fprintf(stderr, " %s", targets[i].name);
    (void)fputs("\n", stderr);
    exit(2);
}
