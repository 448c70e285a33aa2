/* Keeping channels last between convolutions. A window operator is wrapped in two Transposes; the
 * second sinks through the operators that do not mind, until it cancels against the next first. */
#ifndef TZ_BACKENDS_CPU_LAYOUT_H
#define TZ_BACKENDS_CPU_LAYOUT_H

#include "backends/cpu/workloads.h"
#include "base/table.h"

typedef struct tz_lowering {
    tz_builder *b;
    tz_table transposed; /* what tz_permute has made, by value and order */
    tz_table gathered;   /* the elements of large constants that a Gather has read */
} tz_lowering;

/* Axis i of the result is axis order[i] of the source. */
typedef struct tz_order {
    int rank;
    int axes[TZ_MAX_RANK];
} tz_order;

/* The order that moves one axis, and leaves the others as they follow each other. */
tz_order tz_order_moving(int rank, int from, int to);
tz_order tz_order_inverse(tz_order order);
/* Of a node's attribute, where absent means no change. */
tz_order tz_order_of(const tz_node *node, const char *name, int rank);
/* The value that `value` is a Transpose of, and in which order; or NULL. */
tz_value *tz_transposed_from(const tz_value *value, tz_order *order);

/* Whether `value`, which may be NULL, is a Transpose from channels last. */
bool tz_was_channels_last(const tz_value *value, int rank);

/* A Transpose, merged with one before it, made only once, and folded on a small constant. */
tz_value *tz_permute(tz_lowering *l, tz_value *value, tz_order order);
/* Adds a node with the attributes of `like`, which are not checked again. */
tz_node *tz_emit_like(tz_lowering *l, const tz_op *op, const tz_node *like, tz_inputs inputs,
                      int output_count, const tz_attr *changed);

/* A rule: moves a node before the Transposes to channels first that feed it. */
bool tz_sink_transposes(tz_lowering *l, tz_node *node);

/* InstanceNormalization, GroupNormalization and LRN. */
bool tz_has_statistics(const tz_node *node);
tz_value *tz_lower_statistics(tz_lowering *l, const tz_node *node);

/* LpNormalization, ReduceL1, ReduceL2 and ReduceSumSquare. A small build leaves them to `ref`. */
enum { TZ_KEEPS_LENGTHS = TZ_WITH(training) };
bool tz_has_lengths(const tz_node *node);
tz_value *tz_lower_lengths(tz_lowering *l, const tz_node *node);

#endif
