#ifndef TAZZA_PYTHON_DLPACK_H
#define TAZZA_PYTHON_DLPACK_H

#include <stdint.h>

/* The layouts that the protocol fixes, before and from its version 1. */
typedef struct dl_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *dims, *strides; /* strides count elements, and are NULL for C order */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*release)(struct dl_legacy *self);
} dl_legacy;

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*release)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum { DL_CPU = 1, DL_PINNED_CPU = 3, DL_READ_ONLY = 1 };

#endif
