/* Giving a model's inputs the shapes that a user names. */
#ifndef TZ_API_PINS_H
#define TZ_API_PINS_H

#include "api/model.h"
#include "tazza/abstract.h"

/* Without shapes, the model's own graph. Else one that declares them, and is still to be inferred.
 */
tazza_status tz_model_pin(tz_arena *arena, const tazza_model *model,
                          const tazza_input_shape *shapes, size_t count, tz_graph **out,
                          tazza_error *err);

#endif
