/* Weights in other files, which a model may name only inside its own folder. */
#ifndef TZ_FORMATS_WEIGHT_FILES_H
#define TZ_FORMATS_WEIGHT_FILES_H

#include "base/table.h"
#include "formats/formats.h"

/* Whether the model may read `location`, in its folder, whose links lead to the path `real`. */
bool tz_is_models_own(tz_arena *scratch, const tz_source *source, const char *location,
                      const char *real);
/* Maps the file, for as long as `arena` lasts. `opened` starts empty, and remembers the files so
 * far. `source` may be NULL, which allows none. */
tazza_status tz_open_weight_file(tz_arena *arena, const tz_source *source, tz_table *opened,
                                 const char *location, tz_storage **out, tazza_error *err);

#endif
