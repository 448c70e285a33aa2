/* The float tensors that a model stores, and which of them are weights. */
#ifndef TZ_TRAIN_STORED_H
#define TZ_TRAIN_STORED_H

#include "formats/formats.h"

typedef enum tz_role {
    TZ_ROLE_SETTING,   /* a bound, a scale, a mask: what the model is not meant to learn */
    TZ_ROLE_LITERAL,   /* one that only the way in which the file has it tells from a weight */
    TZ_ROLE_STATISTIC, /* a running mean or variance */
    TZ_ROLE_WEIGHT,
} tz_role;

/* A constant of the main graph, or an input's default. */
typedef struct tz_stored {
    tz_value *value;
    const tz_data **data; /* in the value, or in its port */
    tz_role role;
} tz_stored;

typedef TZ_LIST(tz_stored) tz_stored_list;

/* In the order in which the graph meets them. Their roles are not set. */
tz_stored_list tz_list_stored(tz_arena *arena, tz_graph *graph);
/* Leads from the name of each to its tz_stored. */
tz_table tz_index_stored(tz_arena *arena, const tz_stored_list *stored);

/* Edits the graph, though not what it computes, until each weight is a tensor of the main graph
 * with a name of its own. Gives all of its stored tensors, with their roles. The graph then has to
 * be inferred again. */
tz_stored_list tz_survey_stored(tz_arena *arena, const tz_document *document);

/* The stage of that which sets the roles. */
void tz_find_roles(tz_arena *arena, const tz_document *document, const tz_stored_list *stored);

/* Whether its elements are all the same. */
bool tz_is_uniform(const tz_data *tensor);
bool tz_is_from_pytorch(const tz_document *document);

/* Converts floats between two tensors of one count. */
void tz_copy_floats(const tz_data *to, const tz_data *from);

#endif
