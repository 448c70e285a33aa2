/* Watching runs. The conventions are those of tazza.h. */
#ifndef TAZZA_OBSERVER_H
#define TAZZA_OBSERVER_H

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tazza_span_kind {
    TAZZA_SPAN_RUN = 0,  /* of a whole session or net */
    TAZZA_SPAN_STEP = 1, /* a kernel of a session, in a loop too, or an operator of a workspace */
} tazza_span_kind;

/* Something that takes time. It and all that it points to last for one call to an observer. Later
 * releases may add fields at its end. */
typedef struct tazza_span {
    tazza_span_kind kind;
    const void *id;      /* the same whenever this step, net or session runs */
    const char *name;    /* the model's own, or "" */
    const char *op;      /* as the model spells it; "" for a run */
    int position;        /* of the node or operator in its graph or net; else -1 */
    const char *backend; /* or an operator's engine; "" for a run */
    const char *kernel;  /* "" for a run */
    double start;        /* in seconds, on the monotonic clock */
    /* These are zero at the start. */
    double seconds;
    tazza_status status;
    int64_t multiply_adds;     /* of a session's step that is a product or a convolution */
    const tazza_value *output; /* a step's first, or NULL; only for its type and shape */
} tazza_span;

/* Either function may be NULL. They are called on the threads that do the work, so from several at
 * once if runs or operators overlap. Each start is followed by its stop, after a failure too. */
typedef struct tazza_observer {
    void (*start)(void *context, const tazza_span *span);
    void (*stop)(void *context, const tazza_span *span);
    void *context;
} tazza_observer;

/* The observer is borrowed until it is detached, and sees each run and its steps. No run may be in
 * progress. Detaching one that is not attached gives false. */
TAZZA_API tazza_status tazza_session_attach(tazza_session *session, const tazza_observer *observer,
                                            tazza_error *err);
TAZZA_API bool tazza_session_detach(tazza_session *session, const tazza_observer *observer);

#ifdef __cplusplus
}
#endif
#endif
