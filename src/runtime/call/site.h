/* A site is a GPU as the whole process knows it, with the memory of the tensors that lie there. */
#ifndef TZ_RUNTIME_CALL_SITE_H
#define TZ_RUNTIME_CALL_SITE_H

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/device.h"

enum { TZ_DLPACK_CUDA = 2, TZ_DLPACK_OPENCL = 4, TZ_SITE_SPARES = 128 };

typedef struct tz_allocation {
    void *buffer;
    size_t size;
} tz_allocation;

typedef struct tz_site {
    struct tz_site *next;
    char name[24]; /* "cuda:0" */
    int32_t dlpack_type, ordinal;
    tz_arena arena;
    const tz_device *device;
    void *nothing;        /* the buffer of its empty tensors */
    pthread_mutex_t lock; /* guards the rest */
    tz_queue queue;
    /* Freed buffers, the oldest first. Outputs that come and go thus cost no allocation, and keep
     * to a few addresses, as a recorded run needs them to. */
    tz_allocation spares[TZ_SITE_SPARES];
    size_t spare_count, spare_bytes;
} tz_site;

/* What a tensor shares with those whom it was lent to. */
typedef struct tz_site_memory {
    atomic_size_t holders;
    tz_site *site;
    tz_allocation own;   /* zero if it is another's, or empty */
    atomic_bool is_lent; /* so that others' work on it may be under way even after they let go */
    bool is_read_only;
    void (*give_back)(void *lender); /* or NULL */
    void *lender;
} tz_site_memory;

/* None of these needs a guard. */

/* False unless the name is such as "cuda" or "opencl:1". */
bool tz_site_parse(const char *name, int32_t *dlpack_type, int32_t *ordinal);
/* Whether a session's device is this one. */
bool tz_site_is(const tz_site *site, const tz_device *device);
/* A buffer straight from the device. */
tazza_status tz_site_allocate(const tz_site *site, size_t size, void **buffer, tazza_error *err);
/* A size of 0 makes no buffer. The caller holds `*out`. */
tazza_status tz_site_memory_create(tz_site *site, size_t size, tz_site_memory **out,
                                   tazza_error *err);
void tz_site_memory_drop(tz_site_memory *memory);
/* Between the host and the GPU. It returns when the elements have arrived. */
tazza_status tz_site_transfer(tz_site *site, const tz_data *to, const tz_data *from,
                              tazza_error *err);

#endif
