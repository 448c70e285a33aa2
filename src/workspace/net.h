/* A list of operators that run together. */
#ifndef TZ_WORKSPACE_NET_H
#define TZ_WORKSPACE_NET_H

#include "workspace/operator.h"

struct tazza_net {
    tz_arena *arena;
    const char *name;
    tazza_operator *ops;
    size_t count;
    struct tz_scheduler *scheduler; /* NULL if the operators run in order */
    tazza_event *event;             /* of the present run */
    tz_observers observers;
    tz_monitor monitor;
    size_t queued; /* runs on streams; the monitor guards it */
};

/* The net ends with the arena, and borrows the definition. */
tazza_status tz_net_open(tz_arena *arena, tazza_workspace *workspace, const tz_c2_net *def,
                         tz_usage usage, tazza_net **out, tazza_error *err);
/* `stop` may be NULL. */
tazza_status tz_net_run(tazza_net *net, const tazza_event *stop, tazza_error *err);
/* That each input has a source, where the net declares any, and so has each declared output. */
tazza_status tz_net_check_ports(tz_arena *arena, const tz_c2_net *def, tazza_error *err);

#endif
