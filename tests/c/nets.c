#include "nets.h"

#include <stdio.h>
#include <string.h>

tz_arena texts;
tazza_error err;
tazza_workspace *workspace;
ledger book;

int open_workspace(void **state) {
    (void)state;
    texts = tz_arena_make(NULL);
    ledger_open(&book);
    const tazza_options options = {sizeof options, &book.allocator, .threads = 2};
    OK(tazza_workspace_create(NULL, &options, &workspace, &err));
    return 0;
}

int close_workspace(void **state) {
    (void)state;
    tazza_workspace_free(workspace);
    tz_arena_release(&texts);
    assert_int_equal(book.blocks, 0);
    return 0;
}

static const char *add_names(tz_text *text, const char *field, const char *at, char end) {
    while (*(at += strspn(at, ", ")) != end) {
        const int size = (int)strcspn(at, ", =)");
        tz_text_add(text, "%s: '%.*s' ", field, size, at);
        at += size;
    }
    return at + 1;
}

const char *operator_text(const char *statement) {
    tz_text text = {.arena = &texts};
    const char *at = add_names(&text, "output", statement, '=');
    at += strspn(at, " ");
    tz_text_add(&text, "type: '%.*s' ", (int)strcspn(at, "("), at);
    at = add_names(&text, "input", strchr(at, '(') + 1, ')');
    tz_text_add(&text, "%s", at);
    return text.data;
}

const char *net_text(const char *format, ...) {
    char statements[8192], *at = statements;
    va_list arguments;
    va_start(arguments, format);
    assert_in_range(vsnprintf(statements, sizeof statements, format, arguments), 0,
                    sizeof statements - 1);
    va_end(arguments);
    tz_text text = {.arena = &texts};
    for (char *end; (end = strchr(at, ';')); at = end + 1) {
        *end = 0;
        tz_text_add(&text, "op { %s } ", operator_text(at));
    }
    tz_text_add(&text, "%s", at);
    return text.data;
}

tazza_status run_operator(const char *statement) {
    const char *text = operator_text(statement);
    return tazza_workspace_run_operator(workspace, text, strlen(text), &err);
}

tazza_status run_net(const char *text) {
    return tazza_workspace_run_net(workspace, text, strlen(text), &err);
}

tazza_operator *operator_of(const char *statement) {
    const char *text = operator_text(statement);
    tazza_operator *op;
    OK(tazza_operator_create(workspace, text, strlen(text), &op, &err));
    return op;
}

tazza_net *net_of(const char *text) {
    tazza_net *net;
    OK(tazza_net_create(workspace, text, strlen(text), &net, &err));
    return net;
}

tazza_blob *blob(const char *name) {
    tazza_blob *found;
    OK(tazza_workspace_add(workspace, name, &found, &err));
    return found;
}

void feed_as(const char *name, tazza_dtype dtype, int rank, const int64_t *dims,
             const double *values) {
    void *data;
    OK(tazza_blob_resize(blob(name), dtype, rank, dims, &data, &err));
    tz_narrow_f64(tazza_blob_tensor(blob(name)), values);
}

void feed_list(const char *name, tazza_dtype dtype, int64_t count, const double *values) {
    feed_as(name, dtype, 1, &count, values);
}

void expect_elements(const tazza_value *tensor, int64_t count, const double *values) {
    assert_non_null(tensor);
    assert_int_equal(tensor->count, count);
    for (int64_t i = 0; i < count; i++)
        if (tz_get_f64(tensor, i) != values[i])
            fail_msg("element %d is %g; expected %g", (int)i, tz_get_f64(tensor, i), values[i]);
}
