/* Writing one kernel and its launch. A kernel is a body from kernels/, under the declarations and
 * macros that it needs. Sizes and scalars become arguments, so that the text, and with it the
 * compiled kernel, serves many shapes. Nothing that a model names is ever written. */
#ifndef TZ_BACKENDS_GPU_WRITER_H
#define TZ_BACKENDS_GPU_WRITER_H

#include "backends/gpu/plan.h"
#include "backends/gpu/sources.h"
#include "backends/gpu/types.h"

typedef struct tz_gpu_writer {
    tz_gpu_planner *planner;
    tz_arena *arena;
    tz_text text;
    TZ_LIST(tz_gpu_place) places;
    TZ_LIST(uint32_t) words;
    int names;
    bool checks;
} tz_gpu_writer;

tz_gpu_writer *tz_gpu_write(tz_gpu_planner *p);
/* Ends the kernel with a body, compiles it if need be, and adds its launch to the plan. */
void tz_gpu_launch_groups(tz_gpu_writer *w, const char *body, int64_t groups);
/* The same with a thread for each of `count`, which the body knows by that name. */
void tz_gpu_launch_threads(tz_gpu_writer *w, const char *body, int64_t count);

#define TZ_GPU_TEXT(w, ...) tz_format((w)->arena, __VA_ARGS__)
/* A macro, as in `TZ_GPU_DEFINE(w, "TWICE(x) (2 * (x))")`. */
#define TZ_GPU_DEFINE(w, ...) tz_text_add(&(w)->text, "#define %s\n", TZ_GPU_TEXT(w, __VA_ARGS__))

/* These declare constants for the body: a u32, and a `divisor` for `quot` and `rest`. */
void tz_gpu_size(tz_gpu_writer *w, const char *name, int64_t value);
void tz_gpu_divisor(tz_gpu_writer *w, const char *name, int64_t value);
/* Makes `real` the type of the values of `dtype`. */
void tz_gpu_set_real(tz_gpu_writer *w, tazza_dtype dtype);

/* The rest return expressions. These two are for a value: an element on the host, or a number. */
const char *tz_gpu_element(tz_gpu_writer *w, tazza_dtype dtype, const void *element);
const char *tz_gpu_number(tz_gpu_writer *w, tazza_dtype dtype, double value);
const char *tz_gpu_word(tz_gpu_writer *w, int64_t value);
/* A pointer to elements of the named type. */
const char *tz_gpu_pointer(tz_gpu_writer *w, tz_gpu_place place, const char *type);
/* Where element number `index` of the layout lies. It has at least `terms` terms, so that layouts
 * of fewer axes share a kernel. */
const char *tz_gpu_offset(tz_gpu_writer *w, const tz_gpu_layout *layout, const char *index,
                          int terms);
/* Defines that as the macro `name(i)`. */
void tz_gpu_define_offset(tz_gpu_writer *w, const char *name, const tz_gpu_layout *layout,
                          int terms);
/* Lets the kernel use FAULT, which blames this node. */
void tz_gpu_check(tz_gpu_writer *w, const tz_gpu_node *node);

#endif
