#include "workspace/scheduler.h"

#include "base/clock.h"
#include "workspace/registry.h"

enum { MOST_WORKERS = 64 };

typedef struct task task;
typedef TZ_LIST(task *) tasks;

typedef enum phase { WAITING, RUNNING, LINGERING, ENDED } phase;

struct task {
    tz_waiter outcome; /* of an asynchronous operator */
    tz_scheduler *scheduler;
    tazza_operator *op;
    tasks followers;
    size_t leaders, unfinished_leaders;
    phase phase;
};

struct tz_scheduler {
    task *all;
    size_t count;
    tz_pool *workers;
    tz_monitor monitor; /* guards what follows, and the tasks' counts and phases */
    task **ready;
    size_t taken, readied, active, lingering;
    tazza_event *run;
    tazza_error *failure;
    int failed_position;
};

/* ---- Order ---- */

static void precede(tz_arena *arena, task *leader, task *follower) {
    if (!leader || leader == follower) return;
    const tasks *known = &leader->followers;
    if (known->count && known->items[known->count - 1] == follower) return;
    TZ_PUSH(arena, leader->followers, follower);
    follower->leaders++;
}

typedef struct history {
    task *writer;
    tasks readers; /* since then */
} history;

static history *history_of(tz_table *histories, const tazza_blob *blob) {
    const uintptr_t key = (uintptr_t)blob;
    history *h = tz_table_get(histories, &key, sizeof key);
    if (!h) tz_table_put(histories, &key, sizeof key, h = TZ_NEW(histories->arena, history, 1));
    return h;
}

static void note_read(tz_arena *arena, tz_table *histories, const tazza_blob *blob, task *t) {
    history *h = history_of(histories, blob);
    precede(arena, h->writer, t);
    TZ_PUSH(histories->arena, h->readers, t);
}

static void note_write(tz_arena *arena, tz_table *histories, const tazza_blob *blob, task *t) {
    history *h = history_of(histories, blob);
    precede(arena, h->writer, t);
    for (size_t i = 0; i < h->readers.count; i++) precede(arena, h->readers.items[i], t);
    h->readers.count = 0;
    h->writer = t;
}

static void note_blobs(tz_arena *arena, tz_table *histories, task *t) {
    const tazza_operator *op = t->op;
    const tazza_operator_info *info = &op->info;
    for (size_t i = 0; i < info->input_count; i++)
        (op->writes_inputs ? note_write : note_read)(arena, histories, info->inputs[i], t);
    for (size_t i = 0; i < op->def->control_inputs.count; i++)
        note_read(arena, histories,
                  tazza_workspace_find(op->workspace, op->def->control_inputs.items[i]), t);
    for (size_t i = 0; i < info->output_count; i++)
        note_write(arena, histories, info->outputs[i], t);
    if (op->kernel != &tz_alias_kernel) return;
    note_write(arena, histories, info->inputs[0], t); /* from here on, the two are as one */
    const uintptr_t alias = (uintptr_t)info->outputs[0];
    tz_table_put(histories, &alias, sizeof alias, history_of(histories, info->inputs[0]));
}

static void find_order(tz_arena *arena, tz_scheduler *s) {
    tz_table histories = {.arena = tz_arena_child(arena)};
    task *fence = NULL; /* the last exclusive one */
    for (task *t = s->all; t < s->all + s->count; t++) {
        precede(arena, fence, t);
        note_blobs(arena, &histories, t);
        if (!t->op->exclusive) continue;
        for (task *earlier = fence ? fence : s->all; earlier < t; earlier++)
            precede(arena, earlier, t);
        fence = t;
    }
    tz_arena_release(histories.arena);
}

/* ---- Running ---- */

static void end_task(task *t, tazza_status status, const tazza_error *err) {
    tz_scheduler *s = t->scheduler;
    tz_enter(&s->monitor);
    if (status && !s->failure->status) {
        tz_pass_error(s->failure, err);
        s->failed_position = t->op->info.position;
        tz_event_interrupt(s->run);
    }
    for (size_t i = 0; i < t->followers.count; i++)
        if (!--t->followers.items[i]->unfinished_leaders)
            s->ready[s->readied++] = t->followers.items[i];
    s->lingering -= t->phase == LINGERING;
    t->phase = ENDED;
    s->active--;
    tz_announce(&s->monitor);
    tz_leave(&s->monitor);
}

static void end_asynchronous(tz_waiter *outcome) {
    end_task((task *)outcome, outcome->status, outcome->err);
}

/* The monitor is held on entry to these three, and again on return. */
static void run_task(tz_scheduler *s, task *t) {
    t->phase = RUNNING;
    s->active++;
    tz_leave(&s->monitor);
    if (t->op->info.asynchronous) {
        tz_operator_launch(t->op, &t->outcome);
    } else {
        tazza_error err;
        end_task(t, tz_operator_perform(t->op, &err), &err);
    }
    tz_enter(&s->monitor);
    if (t->phase == ENDED) return;
    t->phase = LINGERING;
    s->lingering++;
}

static void cancel_lingering(tz_scheduler *s) {
    for (task *t = s->all; t < s->all + s->count; t++) {
        if (t->phase != LINGERING) continue;
        t->phase = RUNNING;
        s->lingering--;
        tz_leave(&s->monitor);
        tazza_event_cancel(t->op->event);
        tz_enter(&s->monitor);
    }
}

/* The thread that an interrupt reaches may have no operator of its own to notice it. */
static void doze(tz_scheduler *s) {
    if (tz_await_until(&s->monitor, tz_seconds() + TZ_CANCEL_POLL_SECONDS)) return;
    tz_leave(&s->monitor);
    if (tz_should_stop(NULL)) tz_event_interrupt(s->run);
    tz_enter(&s->monitor);
}

static void serve(const void *argument, int64_t worker, int thread) {
    (void)worker, (void)thread;
    tz_scheduler *s = (tz_scheduler *)argument;
    tz_enter(&s->monitor);
    for (;;) {
        if (s->lingering && tz_is_cancelled(s->run))
            cancel_lingering(s);
        else if (s->taken < s->readied && !s->failure->status)
            run_task(s, s->ready[s->taken++]);
        else if (s->active)
            doze(s);
        else
            break;
    }
    tz_leave(&s->monitor);
}

tazza_status tz_scheduler_run(tz_scheduler *s, tazza_event *run, tazza_error *err) {
    if (tz_monitor_is_forked(&s->monitor)) tz_monitor_open(&s->monitor);
    s->taken = s->readied = 0;
    s->run = run;
    s->failure = err;
    err->status = TAZZA_OK;
    for (task *t = s->all; t < s->all + s->count; t++) {
        t->phase = WAITING;
        t->unfinished_leaders = t->leaders;
        if (!t->leaders) s->ready[s->readied++] = t;
    }
    /* Operators allocate under guards of their own, so they may run in a pool. */
    tz_parallel(s->workers, tz_pool_size(s->workers), serve, s);
    for (task *t = s->all; t < s->all + s->count; t++)
        if (t->phase == WAITING) tz_operator_skip(t->op, err);
    if (err->status) s->all->op->workspace->failed_position = s->failed_position;
    return err->status;
}

static void close_scheduler(void *s) { tz_monitor_close(&((tz_scheduler *)s)->monitor); }

tz_scheduler *tz_scheduler_create(tz_arena *arena, tazza_operator *ops, size_t count,
                                  int64_t workers) {
    tz_scheduler *s = TZ_NEW(arena, tz_scheduler, 1);
    s->all = TZ_NEW(arena, task, count);
    s->ready = TZ_NEW(arena, task *, count);
    s->count = count;
    for (size_t i = 0; i < count; i++) {
        tazza_error *err = ops[i].info.asynchronous ? TZ_NEW(arena, tazza_error, 1) : NULL;
        s->all[i] = (task){{.err = err, .notify = end_asynchronous}, s, .op = &ops[i]};
    }
    find_order(arena, s);
    tz_arena_defer(arena, close_scheduler, s);
    tz_monitor_open(&s->monitor);
    s->workers = tz_pool_create(arena, (int)tz_min(tz_min(workers, (int64_t)count), MOST_WORKERS));
    return s;
}
