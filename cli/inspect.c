/* tazza inspect: what a model needs, gives and costs, without running it. */
#include "inspect.h"

#include "report/report.h"

static tazza_status inspect(cli_call *call) {
    const char *html = cli_value(call, "--html");
    const bool json = cli_value(call, "--json"), dot = cli_value(call, "--dot");
    if (json + dot + (html != NULL) > 1)
        return cli_wrong_usage(call, "give one of --json, --dot and --html");
    const bool shows_placement = call->options.backends;
    if (shows_placement && !*call->options.backends) call->options.backends = NULL;
    cli_shapes shapes;
    tazza_model *model;
    TZ_TRY(cli_parse_shapes(call, &shapes));
    TZ_TRY(cli_check_output(call, "--html"));
    TZ_TRY(cli_load_model(call, call->arena, call->operands.items[0], &model));
    const tz_template *origin = model->document.origin;
    TZ_TRY(cli_pin_model(call, model, &shapes));
    if (origin && origin->advice) cli_note("%s", origin->advice);
    if (html) return cli_write_report(call, model, NULL, html);

    const tazza_analysis *analysis;
    cli_runner *runner = NULL;
    TZ_TRY(cli_analyze(call, model, &analysis));
    if (shows_placement) TZ_TRY(cli_make_runner(call, call->arena, model, &runner));
    cli_inspector *print = json ? cli_inspect_json : dot ? cli_inspect_dot : cli_inspect_table;
    print(call->arena, analysis, runner ? runner->session : NULL);
    return TAZZA_OK;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .usage = "MODEL [--shape NAME=1x3xHxW]... [--json | --dot | --html FILE]",
    .summary = "Show a model's types, shapes, parameters, multiply-adds and memory.",
    .details = "Nothing is run. A size is a number, an expression over the inputs' symbols, or ?\n"
               "where it depends on data.\n",
    .examples = "tazza inspect model.onnx\n"
                "tazza inspect model.onnx --html report.html\n"
                "tazza inspect model.onnx --shape input_ids=1x128\n"
                "tazza inspect model.onnx --shape pixels=Nx3xHxW --json\n"
                "tazza inspect model.onnx --backends cpu,ref\n"
                "tazza inspect model.onnx --dot | dot -Tsvg > model.svg\n",
    .flags =
        (const cli_flag[]){
            {"--shape", "NAME=DIMS",
             "an input's sizes or symbols, or one symbol's size; may be repeated", 0},
            {"--backends", "[LIST]", "also show where each node runs, and why (default: cpu,ref)",
             0},
            {"--json", NULL, "print one JSON object", 0},
            {"--dot", NULL, "print the graph for Graphviz", 0},
            {"--html", "FILE", "write a page with the graph, what is fused, and memory", 0},
            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .reads_model = true,
    .main = inspect,
};
