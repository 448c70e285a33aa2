/* Regions: stretches of a graph that one back end runs as one node. */
#ifndef TZ_RUNTIME_REGION_H
#define TZ_RUNTIME_REGION_H

#include "runtime/backend.h"

/* Its attribute "body" is a graph with a port for each of the node's inputs and outputs, and with
 * no constants. The first "shape_inputs" inputs are those whose values decide a shape. */
extern const tz_op tz_op_region;

typedef bool tz_claimer(const tz_node *region, void *argument);

/* Gathers the nodes of `backend` into as few regions as can each run without a break, and puts
 * those that are claimed in the place of their nodes. It may reorder the graph. */
void tz_claim_regions(tz_builder *b, const tz_backend *backend, tz_claimer *claims, void *argument);

/* Whether the value of an input decides the shape of an output. */
bool tz_decides_shape(const tz_node *node, int input);

/* The facts of the values of a region's or a fused node's body, by id, from the static facts of
 * the node's inputs. */
tazza_status tz_infer_body(tz_arena *arena, const tz_graph *body, const tz_fact *const *in,
                           const tz_fact ***facts, tazza_error *err);

#endif
