/* Takes a model of any format through inference, sessions and runs. */
#include <string.h>

#include "fuzz.h"
#include "tazza/stream.h"
#include "tensor/data.h"

enum { MOST_PORTS = 64, MOST_ELEMENTS = 1 << 14, MOST_ROUNDS = 200 };

/* Tame inputs suit most tables and sizes, and so get deep into a model. */
typedef struct inventor {
    tz_arena *arena;
    uint64_t random;
    int64_t open_size; /* for every open dimension; -1 for a new one each time */
    bool wild;
} inventor;

static void fill(inventor *v, const tz_data *tensor) {
    static const char *const texts[] = {"", "a", "1", "-2.5e3", "Ab c,\xc3\x9f", "\xff", "nan"};
    const tazza_dtype dtype = tensor->dtype;
    /* Rare ones let the others past the first check. */
    const size_t rarity = v->wild ? 1 + fuzz_below(&v->random, 8) : 0;
    if (tz_dtype(dtype)->class_ == TZ_CLASS_COMPLEX) return;
    for (int64_t i = 0; i < tensor->count; i++) {
        const bool odd = rarity && !fuzz_below(&v->random, rarity);
        if (dtype == TAZZA_STRING) {
            const char *text = FUZZ_PICK(&v->random, texts);
            tz_strings(tensor)[i] = (tazza_string){text, strlen(text)};
        } else if (tz_is_float(dtype)) {
            const double usual = (double)fuzz_below(&v->random, 9) / 4;
            tz_set_f64(tensor, i, odd ? fuzz_odd_float(&v->random) : usual);
        } else {
            const int64_t usual = tensor->count == 1 || fuzz_below(&v->random, 2);
            tz_set_i64(tensor, i, odd ? fuzz_odd_int(&v->random, 0) : usual);
        }
    }
}

static tz_data invent_tensor(inventor *v, tazza_dtype dtype, int rank, const int64_t *known) {
    int64_t dims[TZ_MAX_RANK], count;
    const bool has_rank = rank >= 0;
    if (!has_rank) rank = (int)fuzz_below(&v->random, 5);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = has_rank && known[axis] >= 0 ? known[axis]
                     : v->open_size >= 0          ? v->open_size
                                                  : (int64_t)fuzz_below(&v->random, 6);
    if (!tz_count_elements(rank, dims, &count) || count > MOST_ELEMENTS) rank = 0;
    const tz_data *tensor = tz_tensor_create(v->arena, dtype ? dtype : TAZZA_FLOAT32, rank, dims);
    fill(v, tensor);
    return *tensor;
}

static tz_data invent(inventor *v, const tazza_port *port) {
    if (port->kind == TAZZA_TENSOR) return invent_tensor(v, port->dtype, port->rank, port->dims);
    int64_t count = port->kind == TAZZA_MAP ? 2 : 0;
    if (port->kind == TAZZA_LIST && !port->items) count = (int64_t)fuzz_below(&v->random, 4);
    while (port->items && port->items[count]) count++;
    const tz_data whole = tz_container(v->arena, port->kind, port->dtype, count);
    const tazza_dtype key = strstr(port->type, "map(string") ? TAZZA_STRING : TAZZA_INT64;
    for (int64_t i = 0; i < count; i++)
        tz_items(&whole)[i] = port->items ? invent(v, port->items[i])
                              : port->kind == TAZZA_MAP
                                  ? invent_tensor(v, i ? port->dtype : key, 1, (int64_t[]){3})
                                  : invent_tensor(v, port->dtype, port->rank, port->dims);
    return whole;
}

/* A loop may well be endless. */
static int rounds;
static bool is_tired(void) { return ++rounds > MOST_ROUNDS; }

void fuzz_limit_loops(bool limited) {
    rounds = 0;
    tazza_set_interrupt_hook(limited ? is_tired : NULL);
}

static tazza_status run(inventor v, const tazza_session *session, tazza_error *err) {
    tazza_value *inputs[MOST_PORTS] = {0}, *outputs[MOST_PORTS] = {0};
    size_t input_count = 0, output_count = 0;
    for (const tazza_port *port;
         input_count < MOST_PORTS && (port = tazza_session_input(session, input_count));
         input_count++) {
        if ((port->optional || port->has_default) && (!v.wild || fuzz_below(&v.random, 2)))
            continue;
        inputs[input_count] = TZ_NEW(v.arena, tz_data, 1);
        *inputs[input_count] = invent(&v, port);
    }
    while (output_count < MOST_PORTS && tazza_session_output(session, output_count)) output_count++;
    fuzz_limit_loops(true);
    const tazza_status status =
        tazza_session_run(session, inputs, input_count, outputs, output_count, err);
    fuzz_limit_loops(false);
    TZ_TRY(status);
    for (size_t i = 0; i < output_count; i++) {
        fuzz_touch(outputs[i]);
        tazza_value_free(outputs[i]);
    }
    return TAZZA_OK;
}

typedef struct held {
    tazza_model *model;
    tazza_session *session;
} held;

static void free_held(void *argument) {
    const held *h = argument;
    tazza_session_free(h->session);
    tazza_model_free(h->model);
}

/* The outcome is that of the tame run, which comes after one that may have failed half way. */
static tazza_status run_twice(fuzz_call *call, held *h, bool plainly) {
    tazza_options options = call->options;
    options.backends = plainly ? "ref" : "cpu,ref";
    options.skip_optimization = plainly;
    tazza_session_free(h->session);
    TZ_TRY(tazza_session_create(h->model, &options, &h->session, call->err));
    const uint64_t random = call->random + plainly;
    (void)run((inventor){call->arena, random, -1, true}, h->session, call->err);
    return run((inventor){call->arena, 0, 3, false}, h->session, call->err);
}

tazza_status fuzz_model(fuzz_call *call) {
    held *h = TZ_NEW(call->arena, held, 1);
    tz_arena_defer(call->arena, free_held, h);
    TZ_TRY(
        tazza_model_read(call->file.data, call->file.size, &call->options, &h->model, call->err));
    if (!fuzz_below(&call->random, 16))
        (void)tazza_model_save(h->model, fuzz_path(call->arena, "saved.onnx"), call->err);
    (void)run_twice(call, h, true);
    return run_twice(call, h, false);
}
