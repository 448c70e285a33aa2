/* From binary NetDefs and OperatorDefs to their structs. */
#include <string.h>

#include "formats/caffe2/fields.h"
#include "formats/caffe2/net.h"
#include "formats/protobuf.h"
#include "graph/graph.h"

typedef struct reader {
    tz_arena *arena;
    tz_decoder decoder;
    int depth; /* of nets in arguments */
} reader;

static void read_net(reader *r, tazza_string message, tz_c2_net *net);

static tazza_string copy(reader *r, tazza_string s) {
    return (tazza_string){tz_strndup(r->arena, s.data, s.size), s.size};
}

static const tz_c2_device *read_device(reader *r, tazza_string message) {
    tz_c2_device *device = TZ_NEW(r->arena, tz_c2_device, 1);
    for (tz_field f = tz_fields(&r->decoder, message); tz_next_field(&f);) {
        if (f.number == C2_DEVICE_TYPE) {
            device->has_type = true;
            device->type = (int32_t)tz_field_int(&f);
        } else if (f.number == C2_DEVICE_ID) {
            device->has_id = true;
            device->id = (int32_t)tz_field_int(&f);
        } else if (f.number == C2_DEVICE_RANDOM_SEED) {
            device->has_random_seed = true;
            device->random_seed = (uint32_t)tz_field_int(&f);
        }
    }
    return device;
}

static const tz_c2_net *read_inner_net(reader *r, const tz_field *f) {
    tz_c2_net *net = TZ_NEW(r->arena, tz_c2_net, 1);
    if (r->depth == TZ_MAX_NESTING) {
        r->decoder.status = tz_fail(r->decoder.err, TAZZA_UNSUPPORTED,
                                    "nets are nested over %d levels deep", TZ_MAX_NESTING);
        return net;
    }
    r->depth++;
    read_net(r, tz_field_bytes(f), net);
    r->depth--;
    return net;
}

/* Weights are saved as one field for each float. This passes over those that follow `f` at the
 * speed of a copy, which it makes unless `to` is NULL, and counts them. */
static int64_t take_float_run(tz_field *f, float *to) {
    enum { TAG = C2_ARG_FLOATS << 3 | TZ_WIRE_FIXED32, STEP = 1 + sizeof(float) };
    size_t count = 0, most = f->rest.size / STEP;
    const char *at = f->rest.data;
    for (; count < most && *at == TAG; count++, at += STEP)
        if (to) memcpy(to + count, at + 1, sizeof *to);
    f->rest = (tazza_string){at, f->rest.size - count * STEP};
    return (int64_t)count;
}

typedef struct list_sizes {
    int64_t floats, ints, strings;
} list_sizes;

static tz_data *make_list(reader *r, tazza_dtype dtype, int64_t count) {
    return count ? tz_tensor_create(r->arena, dtype, 1, &count) : NULL;
}

static void read_lists(reader *r, tazza_string message, list_sizes sizes, tz_c2_arg *arg) {
    const tz_data *floats = arg->floats = make_list(r, TAZZA_FLOAT32, sizes.floats);
    const tz_data *ints = arg->ints = make_list(r, TAZZA_INT64, sizes.ints);
    const tz_data *strings = arg->strings = make_list(r, TAZZA_STRING, sizes.strings);
    list_sizes at = {0};
    uint64_t bits = 0;
    for (tz_field f = tz_fields(&r->decoder, message); tz_next_field(&f);) {
        if (f.number == C2_ARG_FLOATS && floats) {
            memcpy((float *)floats->data + at.floats, f.bytes.data, f.bytes.size);
            at.floats += (int64_t)(f.bytes.size / sizeof(float));
            at.floats += take_float_run(&f, (float *)floats->data + at.floats);
        } else if (f.number == C2_ARG_INTS && ints) {
            while (tz_next_number(&f, TZ_WIRE_VARINT, &bits))
                ((int64_t *)ints->data)[at.ints++] = (int64_t)bits;
        } else if (f.number == C2_ARG_STRINGS && strings) {
            tz_strings(strings)[at.strings++] = copy(r, tz_field_bytes(&f));
        }
    }
}

static tz_c2_arg read_arg(reader *r, tazza_string message) {
    tz_c2_arg arg = {.name = ""};
    list_sizes sizes = {0};
    for (tz_field f = tz_fields(&r->decoder, message); tz_next_field(&f);) {
        switch (f.number) {
        case C2_ARG_NAME: arg.name = tz_field_text(&f, r->arena); break;
        case C2_ARG_F: arg.has_f = true, arg.f = tz_field_float(&f); break;
        case C2_ARG_I: arg.has_i = true, arg.i = tz_field_int(&f); break;
        case C2_ARG_S: arg.s = copy(r, tz_field_bytes(&f)); break;
        case C2_ARG_T: arg.t = copy(r, tz_field_bytes(&f)); break;
        case C2_ARG_N: arg.n = read_inner_net(r, &f); break;
        case C2_ARG_NETS: TZ_PUSH(r->arena, arg.nets, read_inner_net(r, &f)); break;
        case C2_ARG_FLOATS:
            sizes.floats += tz_field_count(&f, TZ_WIRE_FIXED32);
            sizes.floats += take_float_run(&f, NULL);
            break;
        case C2_ARG_INTS: sizes.ints += tz_field_count(&f, TZ_WIRE_VARINT); break;
        case C2_ARG_STRINGS: sizes.strings++; break;
        default: arg.has_others = true;
        }
    }
    if (sizes.floats || sizes.ints || sizes.strings) read_lists(r, message, sizes, &arg);
    return arg;
}

static tz_c2_op read_op(reader *r, tazza_string message) {
    tz_arena *arena = r->arena;
    tz_c2_op op = {.type = "", .encoded = message};
    for (tz_field f = tz_fields(&r->decoder, message); tz_next_field(&f);) {
        switch (f.number) {
        case C2_OP_INPUT: TZ_PUSH(arena, op.inputs, tz_field_text(&f, arena)); break;
        case C2_OP_OUTPUT: TZ_PUSH(arena, op.outputs, tz_field_text(&f, arena)); break;
        case C2_OP_NAME: op.name = tz_field_text(&f, arena); break;
        case C2_OP_TYPE: op.type = tz_field_text(&f, arena); break;
        case C2_OP_ARG: TZ_PUSH(arena, op.args, read_arg(r, tz_field_bytes(&f))); break;
        case C2_OP_DEVICE: op.device = read_device(r, tz_field_bytes(&f)); break;
        case C2_OP_ENGINE: op.engine = tz_field_text(&f, arena); break;
        case C2_OP_CONTROL_INPUT:
            TZ_PUSH(arena, op.control_inputs, tz_field_text(&f, arena));
            break;
        default: break;
        }
    }
    return op;
}

static void read_net(reader *r, tazza_string message, tz_c2_net *net) {
    tz_arena *arena = r->arena;
    *net = (tz_c2_net){0};
    for (tz_field f = tz_fields(&r->decoder, message); tz_next_field(&f);) {
        switch (f.number) {
        case C2_NET_NAME: net->name = tz_field_text(&f, arena); break;
        case C2_NET_OP: TZ_PUSH(arena, net->ops, read_op(r, tz_field_bytes(&f))); break;
        case C2_NET_TYPE: net->type = tz_field_text(&f, arena); break;
        case C2_NET_NUM_WORKERS:
            net->has_num_workers = true;
            net->num_workers = (int32_t)tz_field_int(&f);
            break;
        case C2_NET_DEVICE: net->device = read_device(r, tz_field_bytes(&f)); break;
        case C2_NET_ARG: TZ_PUSH(arena, net->args, read_arg(r, tz_field_bytes(&f))); break;
        case C2_NET_EXTERNAL_INPUT:
            TZ_PUSH(arena, net->external_inputs, tz_field_text(&f, arena));
            break;
        case C2_NET_EXTERNAL_OUTPUT:
            TZ_PUSH(arena, net->external_outputs, tz_field_text(&f, arena));
            break;
        default: break;
        }
    }
}

tazza_status tz_c2_decode_net(tz_arena *arena, tazza_string bytes, tz_c2_net *out,
                              tazza_error *err) {
    reader r = {.arena = arena, .decoder = {.file = bytes, .err = err}};
    read_net(&r, bytes, out);
    return r.decoder.status;
}

tazza_status tz_c2_decode_op(tz_arena *arena, tazza_string bytes, tz_c2_op *out, tazza_error *err) {
    reader r = {.arena = arena, .decoder = {.file = bytes, .err = err}};
    *out = read_op(&r, bytes);
    return r.decoder.status;
}
