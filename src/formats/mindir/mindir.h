/* The way into the MindIR reader. */
#ifndef TZ_FORMATS_MINDIR_MINDIR_H
#define TZ_FORMATS_MINDIR_MINDIR_H

#include "formats/formats.h"

/* True also for the start of one, and for an encrypted one, so that each is reported as that. */
bool tz_is_mindir_model(tazza_string file);
/* A .ckpt file of MindSpore's. */
bool tz_is_mindspore_checkpoint(tazza_string file);

/* The source's weights, if it has any, are a checkpoint that replaces the model's parameters. */
tazza_status tz_read_mindir(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err);

#endif
