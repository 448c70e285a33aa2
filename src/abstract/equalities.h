/* Equalities between dimensions, kept as rules that rewrite one into a better form. */
#ifndef TZ_ABSTRACT_EQUALITIES_H
#define TZ_ABSTRACT_EQUALITIES_H

#include "abstract/fact.h"

typedef struct tz_equalities tz_equalities;

tz_equalities *tz_equalities_create(tz_arena *arena);
/* One that cannot be put as a rule is dropped. */
void tz_equalities_learn(tz_equalities *known, tz_dim a, tz_dim b);
/* How much has been learnt; going back to that mark forgets what was learnt since. */
size_t tz_equalities_mark(const tz_equalities *known);
void tz_equalities_forget(tz_equalities *known, size_t mark);
/* An equal dimension, in the best form known. It keeps its origin. */
tz_dim tz_equalities_apply(tz_equalities *known, tz_dim d);

#endif
