/* Tensors that stay on a GPU between runs, and cross to other libraries by DLPack.
 *
 * A device is named as its back end is: "cuda", "cuda:1" or "opencl". It is opened on first use and
 * stays open. Such a tensor belongs to no session, and is an input or output of any run:
 *
 *   - A session on that device reads and writes it in place. It is copied through the host for any
 *     other session, and where the host needs the elements, as for a shape or for NonZero.
 *   - As an output, one from tazza_device_tensor takes the result's type and shape. The others must
 *     have them. An output must overlap no input.
 *
 * Beyond runs and this header, only its type, shape and buffer (tazza_value_data) may be asked for.
 * Tazza's work on it is done when a call returns. Others' work on it must be done before a call,
 * or else, with CUDA, be queued on the legacy default stream, which Tazza's streams wait for. */
#ifndef TAZZA_DEVICE_H
#define TAZZA_DEVICE_H

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensorVersioned; /* of dlpack.h, version 1 */

/* A tensor with memory of its own, whose elements are not yet set. TAZZA_UNSUPPORTED says that the
 * driver or the device is missing. */
TAZZA_API tazza_status tazza_device_tensor(const char *device, tazza_dtype dtype, int rank,
                                           const int64_t *dims, tazza_value **out,
                                           tazza_error *err);
/* A tensor in C order, `offset` bytes into a buffer of the caller's, which must outlive it. That is
 * a pointer of the device's primary context, or a cl_mem of the context that Tazza's own buffers
 * have. The first element must be aligned to 16 bytes. */
TAZZA_API tazza_status tazza_device_wrap(const char *device, tazza_dtype dtype, int rank,
                                         const int64_t *dims, void *buffer, size_t offset,
                                         tazza_value **out, tazza_error *err);
/* A name such as "cuda:0" for a tensor of this header, and else NULL. Its place in its buffer goes
 * to `*offset`, unless that is NULL. */
TAZZA_API const char *tazza_value_device(const tazza_value *value, size_t *offset);

/* Between tensors of one type and shape, of which at least one is on a device. From a device to a
 * device it goes by way of the host. */
TAZZA_API tazza_status tazza_device_copy(tazza_value *to, const tazza_value *from,
                                         tazza_error *err);

/* Shares a tensor of kDLCUDA or kDLOpenCL, under the rules of tazza_device_wrap. On success it is
 * taken over, and its deleter is called when the last user is done. */
TAZZA_API tazza_status tazza_device_from_dlpack(struct DLManagedTensorVersioned *tensor,
                                                tazza_value **out, tazza_error *err);
/* Shares a tensor's memory until the deleter of `*out` is called, even if `value` is freed first.
 */
TAZZA_API tazza_status tazza_device_to_dlpack(const tazza_value *value,
                                              struct DLManagedTensorVersioned **out,
                                              tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
