/* The way into the Caffe2 reader. */
#ifndef TZ_FORMATS_CAFFE2_CAFFE2_H
#define TZ_FORMATS_CAFFE2_CAFFE2_H

#include "formats/formats.h"

/* In binary or in text. True also for the start of one, so that a cut-off file is reported as that.
 */
bool tz_is_caffe2_net(tazza_string file);

/* Reads a predict net, with the source's weights as its init net. */
tazza_status tz_read_caffe2(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err);

#endif
