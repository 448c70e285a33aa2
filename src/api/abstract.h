/* What a tazza_abstract holds, for the files that make one. */
#ifndef TZ_API_ABSTRACT_H
#define TZ_API_ABSTRACT_H

#include "abstract/fact.h"
#include "tazza/abstract.h"

/* A fact, with its public form worked out beforehand so that reading it cannot fail. */
struct tazza_abstract {
    const tz_fact *fact;
    const tazza_dim *dims, *elements;
    const tazza_abstract *parts;
    int64_t part_total; /* at every depth */
    int depth;
    tz_arena *arena; /* which holds all of it; NULL if it belongs to something else */
};

/* A deep copy in `arena`. Sizes that depend on data become plain unknowns. */
tazza_abstract *tz_abstract_view(tz_arena *arena, const tz_fact *fact);
tazza_dim tz_dim_view(tz_arena *arena, tz_dim d);

/* Runs `body` under a guard, with an arena for temporary use, and hands out a copy of its fact. */
typedef tazza_status tz_abstract_body(tz_arena *arena, const void *request, const tz_fact **fact,
                                      tazza_error *err);
tazza_status tz_abstract_make(tz_abstract_body *body, const void *request, tazza_abstract **out,
                              tazza_error *err);

/* Reads a caller's dimension, or says what is wrong with it. */
tazza_status tz_dim_read(tz_arena *arena, tazza_dim given, tz_dim *out, tazza_error *err);

#endif
