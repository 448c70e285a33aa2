/* LSTM. MindSpore writes its other recurrent layers out, step by step. */
#include "formats/mindir/call.h"

enum { GATES = 4, MAX_LAYERS = 1024, MAX_WIDTH = 1 << 20 };

/* The next [directions, 4 * hidden, width] of the flat weights. MindSpore orders the gates as
 * input, forget, cell and output; ONNX as input, output, forget and cell. */
static tz_value *take(tz_mir_call *c, tz_value *flat, int64_t *at, const int64_t *sizes,
                      int64_t width) {
    const int64_t directions = sizes[0], hidden = sizes[1], begin = *at;
    *at += directions * GATES * hidden * width;
    tz_value *x = tz_emit_slice(c->b, flat, 0, INTS(c, begin), INTS(c, *at));
    x = tz_mir_reshape(c, x, INTS(c, directions, GATES, hidden * width));
    x = OP(c, "Gather axis=1", x, INTS(c, 0, 3, 1, 2));
    return tz_mir_reshape(c, x, INTS(c, directions, GATES * hidden, width));
}

/* The weights are those of every layer's input, then of every state, then the biases. A file from a
 * GPU has a second bias after the first. */
static tz_value *lstm(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"),
             *flat = tz_mir_reshape(c, tz_mir_tensor(c, "weights"), INTS(c, -1));
    const int layers = tz_mir_int(c, "num_layers"),
              directions = tz_mir_int(c, "bidirectional") ? 2 : 1;
    const int64_t hidden = tz_mir_int(c, "hidden_size"), input = tz_mir_int(c, "input_size");
    const int64_t sizes[] = {directions, hidden}, rows = directions * GATES * hidden;
    if (tz_mir_int(c, "proj_size"))
        return REFUSE(c, TAZZA_UNSUPPORTED, "proj_size is not supported");
    if (layers < 1 || layers > MAX_LAYERS || hidden < 1 || hidden > MAX_WIDTH || input < 1 ||
        input > MAX_WIDTH)
        return REFUSE(c, TAZZA_BAD_MODEL, "its number of layers, or their size, is out of range");
    int64_t inputs_at = 0, states_at = rows * (input + (layers - 1) * directions * hidden);
    int64_t biases_at = states_at + layers * rows * hidden;
    const int64_t spare = tz_mir_fixed_size(c, flat, 0) - biases_at;
    const int biases = !tz_mir_int(c, "has_bias")                      ? 0
                       : layers * directions == 1 && spare == 2 * rows ? 2
                                                                       : 1;
    tz_value **last_h = TZ_NEW(c->r->scratch, tz_value *, layers),
             **last_c = TZ_NEW(c->r->scratch, tz_value *, layers);
    for (int layer = 0; layer < layers && tz_mir_spend(c->r, 512); layer++) {
        tz_value *w = take(c, flat, &inputs_at, sizes, layer ? directions * hidden : input);
        tz_value *r = take(c, flat, &states_at, sizes, hidden);
        tz_value *bias = biases ? take(c, flat, &biases_at, sizes, 1) : NULL;
        if (bias)
            bias = biases == 2 ? OP(c, "Concat axis=1", bias, take(c, flat, &biases_at, sizes, 1))
                               : OP(c, "Pad", bias, INTS(c, 0, 0, 0, 0, GATES * hidden, 0));
        tz_value *begin = INTS(c, layer * directions), *end = INTS(c, (layer + 1) * directions);
        tz_value **y =
            tz_emit_many(c->b, 3,
                         TZ_IN(x, w, r, bias ? OP(c, "Squeeze", bias, INTS(c, 2)) : NULL, NULL,
                               tz_emit_slice(c->b, tz_mir_tensor(c, "h"), 0, begin, end),
                               tz_emit_slice(c->b, tz_mir_tensor(c, "c"), 0, begin, end)),
                         "LSTM hidden_size=%d direction=%s", (int)hidden,
                         directions == 2 ? "bidirectional" : "forward");
        x = directions == 1 ? OP(c, "Squeeze", y[0], INTS(c, 1))
                            : OP(c, "Reshape", OP(c, "Transpose perm=[0,2,1,3]", y[0]),
                                 INTS(c, 0, 0, 2 * hidden));
        last_h[layer] = y[1], last_c[layer] = y[2];
    }
    if (c->b->status) return NULL;
    tz_value *h = tz_emit(c->b, (tz_inputs){last_h, layers}, "Concat axis=0");
    return TUPLE(c, x, h, tz_emit(c->b, (tz_inputs){last_c, layers}, "Concat axis=0"), NULL, NULL);
}

const tz_mir_rule tz_mir_recurrent[] = {
    {"LSTM",
     "x h c weights; input_size hidden_size num_layers=1 has_bias bidirectional=0 proj_size=0",
     lstm, NULL},
    {0},
};
