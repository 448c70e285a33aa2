#include "expr/cache.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "backends/cpu/cpu.h"
#include "backends/ref/ref.h"
#include "base/recent.h"
#include "runtime/session.h"

enum { SETS = 128, PLANS = 16 };
/* Of programs, plans and the temporaries that they keep for the next run. */
#define MOST_IDLE_BYTES ((size_t)128 << 20)
/* Of device memory, for each expression. */
#define MOST_IDLE_DEVICE_BYTES (MOST_IDLE_BYTES / SETS / TZ_WAYS)

/* What expressions run on. A new choice of threads or back ends makes a new one. */
typedef struct crew {
    atomic_size_t holders;
    tz_arena arena;
    tz_pool *pool;
    tz_expr_backends backends;
    _Atomic int64_t steps[TZ_MAX_BACKENDS];
} crew;

typedef struct compiled {
    tz_keyed keyed;
    crew *crew;
    tazza_session session;
} compiled;

static const tz_backends usual = {
    .items = {&tz_backend_cpu, &tz_backend_ref}, .count = 2, .halves = TZ_HALVES_ROUNDED};

/* Nothing is allocated or freed under the lock. */
static struct {
    pthread_mutex_t lock;
    tz_recent sets[SETS];
    crew *crew;
    atomic_int threads;
    tz_expr_backends backends;
    uint64_t choices; /* how many have been made */
    atomic_size_t bytes;
    _Atomic int64_t compilations;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void take_lock(void) { pthread_mutex_lock(&cache.lock); }
static void unlock(void) { pthread_mutex_unlock(&cache.lock); }
static void watch_forks(void) { pthread_atfork(take_lock, unlock, unlock); }

static void lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    take_lock();
}

static void *counted_allocate(void *context, size_t size, size_t alignment) {
    void *memory = tz_system_allocator.allocate(context, size, alignment);
    if (memory) cache.bytes += size;
    return memory;
}

static void counted_release(void *context, void *memory, size_t size) {
    cache.bytes -= size;
    tz_system_allocator.release(context, memory, size);
}

static const tazza_allocator counted = {counted_allocate, counted_release, NULL};

static void drop_crew(crew *c) {
    if (!c || --c->holders) return;
    tz_arena_release(&c->arena);
    tz_release(&tz_system_allocator, c, sizeof *c);
}

static void drop(compiled *c) {
    if (!c || --c->keyed.holders) return;
    tz_arena_release(&c->session.arena);
    drop_crew(c->crew);
    tz_release(&counted, c, sizeof *c);
}

static void forget_all(void) {
    for (int set = 0; set < SETS; set++) {
        lock();
        const tz_recent dead = cache.sets[set];
        cache.sets[set] = (tz_recent){0};
        unlock();
        for (int way = 0; way < TZ_WAYS; way++) drop((compiled *)dead.ways[way]);
    }
}

/* ---- Threads and back ends ---- */

/* Ends a change that was made under the lock. */
static void dismiss_crew(void) {
    crew *old = cache.crew;
    cache.crew = NULL;
    cache.choices++;
    unlock();
    forget_all();
    drop_crew(old);
}

void tz_expr_set_backends(const tz_expr_backends *backends) {
    lock();
    cache.backends = *backends;
    dismiss_crew();
}

bool tz_expr_has_backends(void) {
    lock();
    const bool chosen = cache.backends.open != NULL;
    unlock();
    return chosen;
}

static const char *name_of(const tz_expr_backends *backends, int index) {
    if (backends->open) return backends->names[index];
    return index < usual.count ? usual.items[index]->name : "";
}

int64_t tazza_expr_steps(const char *backend) {
    int64_t steps = 0;
    lock();
    for (int i = 0; backend && cache.crew && i < TZ_MAX_BACKENDS; i++)
        if (!strcasecmp(name_of(&cache.backends, i), backend)) steps += cache.crew->steps[i];
    unlock();
    return steps;
}

tazza_status tazza_expr_set_threads(int threads, tazza_error *err) {
    if (threads < 0 || threads > TZ_MAX_THREADS)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "threads is %d; expected 0 to %d", threads,
                       TZ_MAX_THREADS);
    lock();
    cache.threads = threads;
    dismiss_crew();
    return TAZZA_OK;
}

int tazza_expr_threads(void) {
    int threads = cache.threads;
    return threads ? threads : tz_usable_cpus();
}

int64_t tazza_expr_compilations(void) { return cache.compilations; }

/* Joins the current crew, or makes one. `*joined` is held from the moment it is set. */
static void join_crew(crew **joined) {
    lock();
    if ((*joined = cache.crew)) cache.crew->holders++;
    const int wanted = cache.threads;
    const uint64_t choices = cache.choices;
    const tz_expr_backends backends = cache.backends;
    unlock();
    if (*joined) return;
    crew *made = tz_allocate(&tz_system_allocator, sizeof *made);
    *made = (crew){.holders = 1, .arena = tz_arena_make(NULL), .backends = backends};
    *joined = made;
    made->pool = tz_pool_create(&made->arena, wanted ? wanted : tz_usable_cpus());
    lock();
    if (!cache.crew && cache.choices == choices) cache.crew = made, made->holders++;
    unlock();
}

/* ---- Compiling ---- */

static compiled *find(uint64_t hash, tazza_string key) {
    lock();
    compiled *found = tz_recent_find(&cache.sets[hash % SETS], hash, key);
    unlock();
    return found;
}

static void remember(compiled *c) {
    compiled *evicted = NULL;
    lock();
    if (c->crew == cache.crew)
        evicted = tz_recent_add(&cache.sets[c->keyed.hash % SETS], &c->keyed);
    unlock();
    drop(evicted);
}

static tazza_status compile(tz_arena *arena, const tz_trace *trace, compiled *c, tazza_error *err) {
    tazza_session *session = &c->session;
    c->keyed.key.data = tz_arena_copy(&session->arena, c->keyed.key.data, c->keyed.key.size, 1);
    join_crew(&c->crew);
    session->plan_cache_size = PLANS;
    session->host = (tz_host){.pool = c->crew->pool, .l2_size = tz_l2_size(), .optimize = true};
    TZ_TRY(tz_choose_isa(&session->host.isa, err));
    const tz_expr_backends *chosen = &c->crew->backends;
    if (chosen->open)
        TZ_TRY(chosen->open(session, chosen->list, err));
    else
        session->backends = usual;
    if (session->backends.halves) session->backends.halves = TZ_HALVES_ROUNDED; /* as in NumPy */
    tz_graph *graph = NULL;
    TZ_TRY(tz_trace_graph(arena, trace, &graph, err));
    TZ_TRY(tz_session_compile(session, graph, err));
    cache.compilations++;
    for (int i = 0; i < session->backends.count; i++)
        c->crew->steps[i] +=
            (int64_t)tz_program_steps(session->program, session->backends.items[i]);
    remember(c);
    return TAZZA_OK;
}

/* ---- Running ---- */

typedef struct loan {
    compiled *compiled;
    tz_context *context;
} loan;

static void give_back(void *argument) {
    const loan *l = argument;
    bool crowded = cache.bytes > MOST_IDLE_BYTES;
    const tz_frame *frame = l->context ? l->context->frame : NULL;
    if (frame && (crowded || tz_frame_device_size(frame) > MOST_IDLE_DEVICE_BYTES)) {
        tz_frame_clear(l->context->frame);
        tz_arena_release(&l->context->arena);
        l->context->frame = NULL; /* so that it is not kept */
    }
    if (l->context) tz_context_return(&l->compiled->session, l->context);
    drop(l->compiled);
    if (crowded && cache.bytes > MOST_IDLE_BYTES / 4 * 3) forget_all();
}

bool tz_lazy_is_aligned(const tazza_expr *tensor) {
    uintptr_t bits = (uintptr_t)tensor->data;
    for (int axis = 0; axis < tensor->rank; axis++) bits |= (uintptr_t)tensor->numbers[axis];
    return !(bits & (tensor->size - 1));
}

static void set_input(tz_arena *arena, const tazza_expr *x, tz_data *input) {
    tz_lazy_header(x, input);
    if (x->kind != TZ_LAZY_TENSOR) return;
    if (!tz_lazy_is_aligned(x)) {
        input->data = tz_arena_take(arena, tz_bytes(input), 1);
        tz_copy_strided(x->rank, x->dims, x->size, input->data, NULL, x->data, x->numbers);
        input->strides = NULL;
    }
}

tazza_status tz_trace_run(tz_arena *arena, const tz_trace *trace, const tz_data *target,
                          tazza_error *err) {
    loan *l = TZ_NEW(arena, loan, 1);
    tz_arena_defer(arena, give_back, l);
    const tazza_string key = {(const char *)trace->key.items,
                              trace->key.count * sizeof *trace->key.items};
    if (!(l->compiled = find(trace->hash, key))) {
        l->compiled = tz_allocate(&counted, sizeof(compiled));
        *l->compiled = (compiled){{1, trace->hash, key}, .session.arena = tz_arena_make(&counted)};
        TZ_TRY(compile(arena, trace, l->compiled, err));
    }
    tz_context_borrow(&l->compiled->session, &l->context);
    tz_frame *frame = l->context->frame;
    for (size_t n = 0, input = 0; n < trace->steps.count; n++)
        if (tz_lazy_is_input(trace->steps.items[n].node))
            set_input(arena, trace->steps.items[n].node, tz_frame_input(frame, input++));
    *tz_frame_target(frame, 0) = *target;
    tazza_status status = tz_frame_run(frame, NULL, NULL);
    if (status) *err = l->context->err;
    return status;
}
