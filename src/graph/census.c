#include "graph/census.h"

static _Thread_local tz_census *current;

void tz_census_start(tz_census *census) { current = census; }

void tz_census_note(const tz_op *op) {
    if (current && current->note && op) current->note(current, op);
}

void tz_census_note_tflite(const char *name) {
    if (current && current->note_tflite) current->note_tflite(current, name);
}

void tz_census_note_replacement(const tz_value *old, const tz_value *with) {
    if (current && current->note_replacement) current->note_replacement(current, old, with);
}

void tz_census_note_program(const tz_graph *graph, const struct tz_program *program) {
    if (current && current->note_program) current->note_program(current, graph, program);
}
