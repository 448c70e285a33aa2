/* Bytes to a graph, whatever the format. */
#ifndef TZ_FORMATS_FORMATS_H
#define TZ_FORMATS_FORMATS_H

#include "formats/template.h"

typedef struct tz_entry {
    const char *key, *value;
} tz_entry;

/* How a file groups the values of its main graph. Each member is a tuple of named forms. A form is
 * none, a tuple or list of forms, or else a leaf that has the name of a value. The leaves of the
 * first two are the graph's ports, in order. */
typedef struct tz_nesting {
    const tz_fact *inputs, *outputs, *others;
} tz_nesting;

/* A model as it was read: checked nodes of the one operator set, in running order, not inferred. */
typedef struct tz_document {
    tz_graph *graph;              /* inputs with a default come last */
    TZ_LIST(tz_entry) properties; /* under the keys of tazza_model_property */
    TZ_LIST(tz_entry) metadata;
    const tz_template
        *origin; /* what makes the graph for other inputs; NULL if the file declares them */
    const tz_nesting *nesting; /* NULL in a format that has no tuples */
} tz_document;

/* "" if it has none. */
const char *tz_document_property(const tz_document *document, const char *key);

typedef struct tz_source {
    const void *bytes; /* large constants point into these */
    size_t size;
    tz_storage *storage;   /* that holds them, or NULL if the caller does */
    const char *folder;    /* of external weights, or NULL if there is none */
    const char *path;      /* of the file itself, or NULL */
    const char *signature; /* which of the file's entry points to read, or NULL for the main one */
    tazza_string weights;  /* a second file that holds them; `data` is NULL if there is none */
    const char *weights_path; /* or NULL */
} tz_source;

/* Finds the format from the content. The caller adds the file's name to an error. */
tazza_status tz_read_model(tz_arena *arena, const tz_source *source, tz_document *out,
                           tazza_error *err);

/* Writes ONNX. `arena` is for temporary use. The document is left as it is. On success, `err`
 * has an empty message, or a warning. */
tazza_status tz_write_onnx(tz_arena *arena, const tz_document *document, const char *path,
                           tazza_error *err);

#endif
