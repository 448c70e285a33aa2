#include "formats/formats.h"

#include <string.h>

#include "formats/caffe2/caffe2.h"
#include "formats/identify.h"
#include "formats/mindir/mindir.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"

#define NO_MODEL "not an ONNX, Caffe2, TFLite or MindIR model: "

const char *tz_document_property(const tz_document *document, const char *key) {
    for (size_t i = 0; i < document->properties.count; i++)
        if (!strcmp(document->properties.items[i].key, key))
            return document->properties.items[i].value;
    return "";
}

static bool has_own_weights(tazza_string file) {
    return (TZ_WITH(format_tflite) && tz_is_tflite_model(file)) ||
           (TZ_WITH(format_onnx) && tz_is_onnx_model(file));
}

tazza_status tz_read_model(tz_arena *arena, const tz_source *source, tz_document *out,
                           tazza_error *err) {
    tazza_string file = {source->bytes, source->size};
    *out = (tz_document){0};
    if (!file.size) return tz_fail(err, TAZZA_BAD_MODEL, "the file is empty");
    if (TZ_WITH(format_mindir) && tz_is_mindir_model(file))
        return tz_read_mindir(arena, source, out, err);
    if (TZ_WITH(format_caffe2) && tz_is_caffe2_net(file))
        return tz_read_caffe2(arena, source, out, err);
    if (source->weights.data && has_own_weights(file))
        return tz_fail(
            err, TAZZA_BAD_MODEL,
            TZ_WITH(training)
                ? "this model holds its own weights, and takes others only as safetensors"
                : "this model holds its own weights, and takes no file of them");
    if (TZ_WITH(format_tflite) && tz_is_tflite_model(file))
        return tz_read_tflite(arena, source, out, err);
    if (TZ_WITH(format_onnx) && tz_is_onnx_model(file))
        return tz_read_onnx(arena, source, out, err);

    TZ_TRY(tz_refuse_lfs_pointer(file, err));
    if (*TZ_LEFT_OUT_FORMATS)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "not in a format that this small build reads; it leaves out %s",
                       TZ_LEFT_OUT_FORMATS);
    const char *kind = tz_identify(file);
    if (!kind && TZ_WITH(format_mindir) && tz_is_mindspore_checkpoint(file))
        kind = "a MindSpore checkpoint, which goes with a .mindir file as its weights";
    if (!kind && tz_is_onnx_tensor(file)) kind = "an ONNX tensor (a TensorProto)";
    if (kind) return tz_fail(err, TAZZA_BAD_MODEL, NO_MODEL "it looks like %s", kind);
    tz_label start = {0};
    for (size_t i = 0; i < file.size && i < 8; i++)
        tz_label_add(&start, " %02x", (unsigned char)file.data[i]);
    return tz_fail(err, TAZZA_BAD_MODEL, NO_MODEL "its %zu bytes start with%s", file.size,
                   start.text);
}
