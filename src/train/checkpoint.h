/* Checkpoints: safetensors with the weights under their own names, and all else under "tazza.". */
#ifndef TZ_TRAIN_CHECKPOINT_H
#define TZ_TRAIN_CHECKPOINT_H

#include "formats/tensors/safetensors.h"
#include "train/training.h"

/* `arena` is for temporary use, in both. */
tazza_status tz_write_checkpoint(tz_arena *arena, const tz_training *t, const char *path,
                                 const char *const *metadata, tazza_error *err);
tazza_status tz_resume(tz_arena *arena, tz_training *t, const char *path, tazza_error *err);

/* Gives a model the weights in a safetensors file, after which it has to be inferred again.
 * `storage` holds the file, or is NULL to have them copied; `path` is for messages, or NULL. */
tazza_status tz_restore_weights(tz_arena *arena, const tz_document *document, tazza_string file,
                                tz_storage *storage, const char *path, tazza_error *err);

/* Whether a safetensors file is one that a trainer wrote. */
bool tz_is_own_checkpoint(tazza_string file);

#endif
