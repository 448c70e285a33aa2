/* What the operators on lists, optionals and subgraphs share. */
#ifndef TZ_OPS_SEQUENCE_CONTAINERS_H
#define TZ_OPS_SEQUENCE_CONTAINERS_H

#include "ops/support.h"

/* A longer list that an operator computes gets one fact for all of its items. */
enum { TZ_MAX_LISTED_ITEMS = 256 };

/* Refuses an input that is not a list. Of an unknown value, `*list` is a list of anything. */
tazza_status tz_infer_list(tz_infer *cx, int input, const tz_fact **list);
/* A fact that covers each item of a list; tz_fact_never if it is empty. */
tazza_status tz_any_item(tz_infer *cx, const tz_fact *list, const tz_fact **item);
/* A list of `length` items, which may be TZ_UNKNOWN, that `item` covers. */
const tz_fact *tz_list_of(tz_arena *arena, tazza_dtype dtype, int64_t length, const tz_fact *item);
/* Joins `other` into `*fact`. An error names the node and `what` clashes. */
tazza_status tz_infer_join(tz_infer *cx, const tz_fact **fact, const tz_fact *other,
                           const char *what, int index);
/* The only element of an integer or bool tensor; unknown if the fact is NULL or does not tell. */
tz_dim tz_only_element(const tz_fact *fact);

/* Refuses an input that is not of the given kind. */
tazza_status tz_call_require(const tz_call *call, int input, tazza_kind kind);
/* Reads the only element of a tensor, and refuses anything else. */
tazza_status tz_call_single(const tz_call *call, const tz_data *data, const char *what,
                            int64_t *out);
/* An equal value that lasts as long as the call's results. Only a tensor's elements are copied:
 * strings and the items of a container last that long already. */
tz_data tz_call_keep(const tz_call *call, const tz_data *data);

#endif
