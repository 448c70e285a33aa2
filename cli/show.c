/* Messages and progress; ports and elements as text. */
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "cli.h"

enum { LONGEST_STRING = 60 };

static bool progress_is_shown, notes_are_mute;

void cli_show_progress(size_t done, size_t total) { cli_show_progress_and(done, total, ""); }

void cli_show_progress_and(size_t done, size_t total, const char *words) {
    static const char full[] = "##############################";
    if (!isatty(STDERR_FILENO)) return;
    int width = sizeof full - 1, filled = (int)((size_t)width * done / total);
    fflush(stdout);
    fprintf(stderr, "\r[%-*.*s] %zu/%zu%s\033[K", width, filled, full, done, total, words);
    progress_is_shown = true;
}

void cli_hide_progress(void) {
    if (progress_is_shown) fputs("\r\033[K", stderr);
    progress_is_shown = false;
}

void cli_mute_notes(bool mute) { notes_are_mute = mute; }

void cli_note(const char *format, ...) {
    if (notes_are_mute) return;
    cli_hide_progress();
    fflush(stdout); /* keeps the order where both streams go to one place */
    va_list arguments;
    va_start(arguments, format);
    fputs("tazza: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void cli_report(tazza_error *err) {
    const bool were_mute = notes_are_mute;
    notes_are_mute = false;
    if (err->message[0]) cli_note("%s", err->message);
    notes_are_mute = were_mute;
    err->message[0] = '\0';
}

tz_label cli_show_port(const tazza_port *port) {
    tz_label label = {0};
    bool tensor = port->kind == TAZZA_TENSOR;
    tz_label_add(&label, "%s", tensor ? tazza_dtype_name(port->dtype) : port->type);
    if (!tensor || port->rank < 0) return label;
    tz_label_add(&label, "[");
    for (int axis = 0; axis < port->rank; axis++) {
        if (axis > 0) tz_label_add(&label, ",");
        if (port->dims[axis] >= 0)
            tz_label_add(&label, "%" PRId64, port->dims[axis]);
        else
            tz_label_add(&label, "%s", port->dim_names[axis] ? port->dim_names[axis] : "?");
    }
    tz_label_add(&label, "]");
    return label;
}

static void add_string(tz_label *label, tazza_string string) {
    size_t size = (size_t)tz_min((int64_t)string.size, LONGEST_STRING);
    while (size > 0 && size < string.size && (string.data[size] & 0xc0) == 0x80) size--;
    tz_label_add(label, "\"");
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)string.data[i];
        tz_label_add(label, byte < ' ' ? "\\x%02x" : "%c", byte);
    }
    tz_label_add(label, size < string.size ? "\"..." : "\"");
}

tz_label cli_show_element(const tz_data *tensor, int64_t index) {
    tz_label label = {0};
    tazza_dtype part = tensor->dtype == TAZZA_COMPLEX64 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
    switch (tz_dtype(tensor->dtype)->class_) {
    case TZ_CLASS_STRING: add_string(&label, tz_strings(tensor)[index]); break;
    case TZ_CLASS_BOOL: tz_label_add(&label, tz_get_i64(tensor, index) ? "true" : "false"); break;
    case TZ_CLASS_SIGNED: tz_label_add(&label, "%" PRId64, tz_get_i64(tensor, index)); break;
    case TZ_CLASS_UNSIGNED:
        tz_label_add(&label, "%" PRIu64, (uint64_t)tz_get_i64(tensor, index));
        break;
    case TZ_CLASS_COMPLEX:
        tz_label_add(&label, "%.7g%+.7gj", tz_load_f64(part, tensor->data, 2 * index),
                     tz_load_f64(part, tensor->data, 2 * index + 1));
        break;
    default: tz_label_add(&label, "%.7g", tz_get_f64(tensor, index));
    }
    return label;
}
