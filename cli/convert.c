/* tazza convert: any model that can be read, as ONNX; and a Caffe2 net as binary or as text. */
#include <limits.h>

#include "files.h"
#include "formats/caffe2/caffe2.h"
#include "formats/caffe2/net.h"
#include "formats/caffe2/text.h"
#include "models.h"
#include "pictures/recipe.h"
#include "quantize.h"

static tazza_status rewrite_net(cli_call *call, tazza_string net, bool as_text) {
    const char *path = call->operands.items[0];
    tazza_string binary, text;
    if (call->options.weights || cli_value(call, "--shape"))
        return cli_wrong_usage(call, "a net is written as it is, without --weights or --shape; "
                                     "for ONNX, end the name in .onnx");
    TZ_TRY(tz_blame(call->err, tz_c2_to_binary(call->arena, net, &binary, call->err), "%s", path));
    tz_c2_net checked;
    TZ_TRY(tz_blame(call->err, tz_c2_decode_net(call->arena, binary, &checked, call->err), "%s",
                    path));
    if (as_text)
        TZ_TRY(
            tz_blame(call->err, tz_c2_to_text(call->arena, binary, &text, call->err), "%s", path));
    return cli_write_file(call->arena, call->operands.items[1], as_text ? text : binary, call->err);
}

/* ONNX under such a name would be a surprise, and might replace the original. */
static bool names_another_format(const char *path) {
    static const char *const suffixes[] = {".tflite", ".mindir", ".pbtxt", ".prototxt",   ".ort",
                                           ".pt",     ".pth",    ".ckpt",  ".safetensors"};
    for (size_t i = 0; i < TZ_COUNT(suffixes); i++)
        if (cli_has_suffix(path, suffixes[i])) return true;
    return false;
}

static tazza_status write_onnx(cli_call *call) {
    const char *path = call->operands.items[0];
    if (names_another_format(call->operands.items[1]))
        return cli_wrong_usage(call, "this writes ONNX, so end the name %s in .onnx instead",
                               call->operands.items[1]);
    cli_shapes shapes;
    tazza_model *model = NULL;
    TZ_TRY(cli_parse_shapes(call, &shapes));
    TZ_TRY(cli_load_model(call, call->arena, path, &model));
    const char *advice = model->document.origin ? model->document.origin->advice : NULL;
    if (advice && !call->options.weights && !shapes.count)
        return tz_fail(call->err, TAZZA_BAD_MODEL, "%s: %s", path, advice);
    TZ_TRY(cli_pin_model(call, model, &shapes));
    TZ_TRY(tz_blame(call->err, tz_model_require_graph(model, call->err), "%s", path));
    if (cli_value(call, "--quantize")) return cli_quantize(call, model->document);
    TZ_TRY(tz_write_onnx(call->arena, &model->document, call->operands.items[1], call->err));
    if (call->err->message[0]) cli_note("warning: %s", call->err->message);
    if (advice) cli_note("warning: %s", advice);
    return TAZZA_OK;
}

static tazza_status convert(cli_call *call) {
    const char *target = call->operands.items[1];
    bool as_text = cli_has_suffix(target, ".pbtxt") || cli_has_suffix(target, ".prototxt");
    tz_storage *file = NULL;
    TZ_TRY(cli_check_quantize_usage(call));
    if ((as_text || cli_has_suffix(target, ".pb")) && !cli_value(call, "--quantize") &&
        !tz_storage_open(call->arena, call->operands.items[0], &file, NULL)) {
        tazza_string net = {file->data, file->size};
        if (tz_is_caffe2_net(net)) return rewrite_net(call, net, as_text);
    }
    return write_onnx(call);
}

const cli_command cli_convert_command = {
    .name = "convert",
    .usage =
        "MODEL OUT.onnx [--shape NAME=DIMS]... [--quantize dynamic|int8 [--calibrate FILE...]]",
    .summary = "Write a model as ONNX, quantised if asked.",
    .details =
        "Old operators are upgraded and functions inlined, in the lowest opset from 13 up that\n"
        "can spell the graph. The weights of a model over 2 GB go to OUT.onnx.data.\n"
        "A Caffe2 net stays one if OUT ends in .pb, for binary, or in .pbtxt, for text.\n"
        "\n"
        "--quantize dynamic stores matrices and embedding tables in 8 bits, and suits "
        "transformers.\n"
        "--quantize int8 also takes convolutions, and fixes the ranges of activations from "
        "typical\n"
        "inputs: tensors, pictures or folders of them, read as by `tazza run`. Both report the "
        "error.\n",
    .examples =
        "tazza convert old.onnx new.onnx\n"
        "tazza convert predict_net.pb net.onnx --weights init_net.pb --shape data=Nx3x224x224\n"
        "tazza convert predict_net.pb predict_net.pbtxt\n"
        "tazza convert bert.onnx bert-int8.onnx --quantize dynamic\n"
        "tazza convert resnet.onnx resnet-int8.onnx --quantize int8 --calibrate photos/\n",
    .flags =
        (const cli_flag[]){
            {"--shape", "NAME=DIMS",
             "what an input is to declare, or one symbol's size; may be repeated", 0},
            {"--quantize", "dynamic|int8", "store weights in 8 bits; with int8, activations too",
             0},
            {"--calibrate", "FILE...", "typical inputs, for the ranges and the error", 0},
            CLI_RECIPE_FLAGS,
            {0}},
    .min_operands = 2,
    .max_operands = INT_MAX,
    .reads_model = true,
    .main = convert,
};
