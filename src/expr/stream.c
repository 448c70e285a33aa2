/* Assignments on a stream. */
#include <stdlib.h>

#include "expr/node.h"
#include "runtime/stream.h"

typedef struct assignment {
    tazza_expr *target, *source;
    tazza_binary op;
} assignment;

static tazza_status assign(void *context, tazza_event *event, tazza_error *err) {
    (void)event;
    const assignment *a = context;
    return tazza_expr_assign(tz_keep(a->target), a->op, tz_keep(a->source), err);
}

static void release(void *context) {
    assignment *a = context;
    tazza_expr_free(a->target);
    tazza_expr_free(a->source);
    free(a);
}

static tazza_status queue(tazza_stream *stream, const tazza_expr *target, tazza_binary op,
                          const tazza_expr *source, tazza_event **event, tazza_error *err) {
    TZ_TRY(tazza_expr_check(target, err));
    TZ_TRY(tazza_expr_check(source, err));
    assignment *a = malloc(sizeof *a);
    if (!a) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot queue an assignment");
    *a = (assignment){tz_keep(target), tz_keep(source), op};
    return tz_stream_submit(stream, &(tz_duty){.context = a}, assign, release, event, err);
}

tazza_status tazza_stream_assign(tazza_stream *stream, tazza_expr *target, tazza_binary op,
                                 tazza_expr *source, tazza_event **event, tazza_error *err) {
    if (event) *event = NULL;
    tazza_status status = queue(stream, target, op, source, event, err);
    tazza_expr_free(target);
    tazza_expr_free(source);
    return status;
}
