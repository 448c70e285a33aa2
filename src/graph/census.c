#include "graph/census.h"

static _Thread_local tz_census *current;

void tz_census_start(tz_census *census) { current = census; }

void tz_census_note(const tz_op *op) {
    if (current && op) current->note(current, op);
}

void tz_census_note_tflite(const char *name) {
    if (current) current->note_tflite(current, name);
}
