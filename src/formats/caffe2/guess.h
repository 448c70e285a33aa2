/* A net declares no types and no ranks, so those of its inputs are found by trying what the first
 * operator that reads each will take. */
#ifndef TZ_FORMATS_CAFFE2_GUESS_H
#define TZ_FORMATS_CAFFE2_GUESS_H

#include "formats/caffe2/translate.h"

/* A guess that suits the first reader may not suit a later one, so there are several to try. */
enum { TZ_C2_ATTEMPTS = 18 };

/* Completes the facts of `inputs`, which are the request's, where they are NULL or lack a type.
 * `settled` tells that no others would do. `scratch` holds nothing that is needed afterwards. */
tazza_status tz_c2_guess_inputs(tz_arena *arena, tz_arena *scratch, const tz_c2_request *request,
                                tz_c2_port *inputs, int attempt, bool *settled, tazza_error *err);

#endif
