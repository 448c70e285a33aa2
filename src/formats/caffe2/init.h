/* Running an init net once, for the weights that it fills. */
#ifndef TZ_FORMATS_CAFFE2_INIT_H
#define TZ_FORMATS_CAFFE2_INIT_H

#include "formats/caffe2/survey.h"
#include "formats/caffe2/translate.h"

typedef struct tz_c2_filled {
    tz_c2_port port; /* its fact has the value */
    /* Exporters give each input a blob of one zero, only so that the predict net can be created. */
    bool placeholder;
} tz_c2_filled;

/* Puts a tz_c2_filled in `out` for each blob of the survey that the init net writes. Operators that
 * lead to none of them are passed over. */
tazza_status tz_c2_run_init(tz_arena *arena, const tz_c2_net *init, const tz_c2_survey *wanted,
                            tz_table *out, tazza_error *err);

#endif
