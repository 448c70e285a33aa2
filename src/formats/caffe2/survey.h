/* What a net reads, writes and asks for, found without translating it. */
#ifndef TZ_FORMATS_CAFFE2_SURVEY_H
#define TZ_FORMATS_CAFFE2_SURVEY_H

#include "base/table.h"
#include "formats/caffe2/net.h"

typedef struct tz_c2_usage {
    const char *name;
    bool declared; /* as an external input */
    bool needed;   /* it may be read before the net has written it */
    bool data;     /* some operator has it as its first input */
    bool weight;   /* some layer has it as a later one */
    bool written, maybe_written;
    bool unread; /* since it was last written, as an operator's main result */
} tz_c2_usage;

typedef struct tz_c2_survey {
    tz_table by_name;
    TZ_LIST(tz_c2_usage *) blobs; /* the declared ones first */
    tz_c2_names outputs;          /* the declared ones; without those, what nothing reads */
    bool only_fills;              /* it has operators, and none of them has an input */
} tz_c2_survey;

tz_c2_survey tz_c2_survey_net(tz_arena *arena, const tz_c2_net *net);

/* Checks each operator against its schema. One error lists all that have no translation. */
tazza_status tz_c2_check_net(tz_arena *arena, const tz_c2_net *net, tazza_error *err);

#endif
