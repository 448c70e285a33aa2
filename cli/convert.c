/* tazza convert: any model that can be read, as ONNX. */
#include "cli.h"

static tazza_status convert(cli_call *call) {
    tazza_model *model = NULL;
    TZ_TRY(cli_load_model(call, call->arena, call->operands.items[0], &model));
    TZ_TRY(tazza_model_save(model, call->operands.items[1], call->err));
    if (call->err->message[0]) cli_note("warning: %s", call->err->message);
    return TAZZA_OK;
}

const cli_command cli_convert_command = {
    .name = "convert",
    .usage = "MODEL OUT.onnx",
    .summary = "Write a model as ONNX.",
    .details =
        "Old operators are upgraded and functions inlined, in the lowest opset from 13 up that\n"
        "can spell the graph. The weights of a model over 2 GB go to OUT.onnx.data.\n",
    .examples = "tazza convert old.onnx new.onnx\n",
    .min_operands = 2,
    .max_operands = 2,
    .reads_model = true,
    .main = convert,
};
