/* A back end whose memory the host cannot read: its buffers are small numbers, which fault if they
 * are followed. It runs float32 Add, Mul, Relu, Reshape and MatMul of matrices, and counts what it
 * is asked to do.
 *
 * Words in its argument change it, as in "vault:claim+small": `claim` takes whole groups, `fuse`
 * uses the fuser, `pack` keeps MatMul's weights itself, `small` has buffers of 4096 bytes at most,
 * `absent` has no device, and `second` only tells two apart, and leaves Relu to the first. */
#ifndef TESTS_VAULT_H
#define TESTS_VAULT_H

#include <tazza/backend.h>

typedef struct vault_counts {
    _Atomic int64_t uploads, downloads, steps, members, allocations, largest_buffer;
    _Atomic int64_t held;    /* contexts, streams, buffers and states that are not yet released */
    _Atomic int64_t pending; /* calls on streams that nobody has waited for */
    _Atomic int64_t calls, failing_call; /* of those that can fail, counted from 1 */
} vault_counts;

extern vault_counts vault;
extern const tazza_backend *const vault_list[];

/* For the caller's own tensors. */
void *vault_allocate(size_t size);
float *vault_open_buffer(void *buffer, size_t offset, size_t size);
void vault_release(void *buffer);

#endif
