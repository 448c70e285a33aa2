/* tazza inspect: what a model needs, gives and costs, without running it. */
#include "inspect.h"

#include "api/abstract.h"
#include "api/model.h"

const char *cli_abstract_text(tz_arena *arena, const tazza_abstract *abstract) {
    unsigned views = TZ_VIEW_TYPE | TZ_VIEW_SHAPE;
    size_t size = tz_fact_print(abstract->fact, views, NULL, 0) + 1;
    char *text = tz_arena_take(arena, size, 1);
    tz_fact_print(abstract->fact, views, text, size);
    return text;
}

/* The bytes of the UTF-8 character that starts here, or 0 if none does. */
static size_t character_size(const unsigned char *at) {
    size_t size = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    int least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    int most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < size; i++, least = 0x80, most = 0xbf)
        if (at[i] < least || at[i] > most) return 0;
    return size;
}

void cli_add_text(tz_text *to, const char *text, void (*escape)(tz_text *to, char c)) {
    tz_text_add_bytes(to, "", 0);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = character_size(at);
        if (*at < 0x80)
            escape(to, (char)*at);
        else if (size)
            tz_text_add_bytes(to, at, size);
        else
            tz_text_add(to, "\xef\xbf\xbd");
        at += size ? size : 1;
    }
}

static void free_analysis(void *slot) { tazza_analysis_free(*(tazza_analysis **)slot); }

static tazza_status inspect(cli_call *call) {
    bool json = cli_value(call, "--json"), dot = cli_value(call, "--dot");
    if (json && dot) return cli_wrong_usage(call, "give one of --json and --dot");
    cli_shapes shapes;
    TZ_TRY(cli_parse_shapes(call, &shapes));
    const char *path = call->operands.items[0];
    tazza_model *model;
    TZ_TRY(cli_load_model(call, call->arena, path, &model));

    tazza_analysis **analysis = TZ_NEW(call->arena, tazza_analysis *, 1);
    tz_arena_defer(call->arena, free_analysis, (void *)analysis);
    tazza_status status = tazza_model_analyze(model, cli_public_shapes(call->arena, &shapes),
                                              shapes.count, analysis, call->err);
    TZ_TRY(tz_blame(call->err, status, "%s", path));
    const tz_template *origin = model->document.origin;
    if (origin && origin->advice) cli_note("%s", origin->advice);
    cli_runner *runner = NULL;
    if (call->options.backends) {
        if (!*call->options.backends) call->options.backends = NULL;
        TZ_TRY(cli_open_runner(call, call->arena, path, &runner));
    }
    cli_inspector *print = json ? cli_inspect_json : dot ? cli_inspect_dot : cli_inspect_table;
    print(call->arena, *analysis, runner ? runner->session : NULL);
    return TAZZA_OK;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .usage = "MODEL [--shape NAME=1x3xHxW]... [--json | --dot]",
    .summary = "Show a model's types, shapes, parameters, multiply-adds and memory.",
    .details = "Nothing is run. A size is a number, an expression over the inputs' symbols, or ?\n"
               "where it depends on data.\n",
    .examples = "tazza inspect model.onnx\n"
                "tazza inspect model.onnx --shape input_ids=1x128\n"
                "tazza inspect model.onnx --shape pixels=Nx3xHxW --json\n"
                "tazza inspect model.onnx --backends cpu,ref\n"
                "tazza inspect model.onnx --dot | dot -Tsvg > model.svg\n",
    .flags = (const cli_flag[]){{"--shape", "NAME=DIMS",
                                 "pin an input's sizes, or replace them with symbols", 0},
                                {"--backends", "[LIST]",
                                 "also show where each node runs, and why (default: cpu,ref)", 0},
                                {"--json", NULL, "print one JSON object", 0},
                                {"--dot", NULL, "print the graph for Graphviz", 0},
                                {0}},
    .min_operands = 1,
    .max_operands = 1,
    .reads_model = true,
    .main = inspect,
};
