/* From every opset to the one operator set. Nothing is inferred yet, so an upgrade that depends on
 * a type or a rank computes it in the graph, or emits one of the operators in ops/legacy. */
#ifndef TZ_FORMATS_ONNX_UPGRADE_H
#define TZ_FORMATS_ONNX_UPGRADE_H

#include "graph/builder.h"

typedef struct tz_upgrading tz_upgrading;

/* One change to one operator. Its rows are neighbours in the table, and apply in order. */
typedef struct tz_upgrade {
    const char *op;
    int until; /* the first opset that does not need it */
    void (*apply)(tz_upgrading *u);
    const char *text; /* for `apply`: mostly the name of an attribute */
    int input;
} tz_upgrade;

struct tz_upgrading {
    tz_builder *b;
    tz_node *node; /* unchecked, and edited in place; NULL once something else took its place */
    const tz_upgrade *row;
    int opset;
};

/* The first row for an operator, or NULL. */
const tz_upgrade *tz_find_upgrades(const char *name);
/* Emits a node as a file spells it, whose `op` may be NULL. `rows` may be NULL too. What is emitted
 * defines the node's own output values, in an order that the reader settles later. */
void tz_emit_upgraded(tz_builder *b, tz_node *node, const tz_upgrade *rows, int opset);
/* Makes the node that computes `fresh`, which nothing reads, compute `wanted` instead. */
void tz_deliver(const tz_builder *b, tz_value *fresh, tz_value *wanted);

/* ---- For the functions in the table ---- */

/* Removes an attribute, and tells whether it was there. One of another type is an error. */
bool tz_up_take(tz_upgrading *u, const char *name, tz_attr_type type, tz_attr *out);
int64_t tz_up_take_int(tz_upgrading *u, const char *name, int64_t fallback);
double tz_up_take_float(tz_upgrading *u, const char *name, double fallback);
/* Sets attributes from a text, as in tz_emit. */
void tz_up_set(tz_upgrading *u, const char *attributes);
/* An input that must be there; if not, it is an error and the result a placeholder. */
tz_value *tz_up_input(tz_upgrading *u, int index);
void tz_up_set_input(tz_upgrading *u, int index, tz_value *value);
/* Gives the node a new value for an output, and returns the one that it had. */
tz_value *tz_up_detach(tz_upgrading *u, int index);
/* Drops the node, which has one output and no attribute left, for the computation of `result`. */
void tz_up_replace(tz_upgrading *u, tz_value *result);
/* A scalar, and a vector, of the element type of `like`. */
tz_value *tz_up_like(tz_upgrading *u, double value, tz_value *like);
tz_value *tz_up_floats(tz_upgrading *u, const float *values, int64_t count);

/* upgrade_nn.c */
void tz_upgrade_batch_norm(tz_upgrading *u);
void tz_upgrade_dropout(tz_upgrading *u);
void tz_upgrade_group_norm(tz_upgrading *u);
void tz_upgrade_upsample(tz_upgrading *u);
void tz_upgrade_resize_10(tz_upgrading *u);
void tz_upgrade_resize_11(tz_upgrading *u);
/* upgrade_scan.c */
void tz_upgrade_scan(tz_upgrading *u);
/* experimental.c */
void tz_upgrade_affine(tz_upgrading *u);
void tz_upgrade_crop(tz_upgrading *u);
void tz_upgrade_constant_fill(tz_upgrading *u);
void tz_upgrade_image_scaler(tz_upgrading *u);
void tz_upgrade_mean_variance(tz_upgrading *u);
void tz_upgrade_scale(tz_upgrading *u);
void tz_upgrade_scaled(tz_upgrading *u);
void tz_upgrade_simplified_norm(tz_upgrading *u);

#endif
