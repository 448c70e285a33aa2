/* The parts that this build keeps: all of them, unless cmake/small.cmake made it. */
#ifndef TZ_BASE_SELECTION_H
#define TZ_BASE_SELECTION_H

/* TZ_WITH(part) is the constant 1 or 0, so the linker drops what a false condition guards. A part
 * is an operator as its list.h names it (`max_pool`), a folder of src/formats (`format_onnx`), an
 * instruction set (`isa_avx2`), `cpu` (the back end), `plugins` or `training`.
 * TZ_IF_LEFT_OUT ends the message about a name that was not found. */
#ifdef TZ_SMALL
#include "selected.h"
#define TZ_WITH(part) TZ_WITH_##part
#define TZ_IF_LEFT_OUT "; this small build keeps only some operators (see `tazza needs`)"
#else
#define TZ_WITH(part) 1
#define TZ_IF_LEFT_OUT ""
#define TZ_LEFT_OUT_FORMATS ""
#endif

/* A function's address for a table, or NULL. */
#define TZ_WHEN(condition, function) ((condition) ? (function) : NULL)

#endif
