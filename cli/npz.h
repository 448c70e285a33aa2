/* NumPy's .npz: a ZIP archive of .npy files, stored or deflated, of any size. */
#ifndef CLI_NPZ_H
#define CLI_NPZ_H

#include "cli.h"

typedef struct cli_member {
    const char *name;     /* without ".npy" */
    const uint8_t *bytes; /* in the archive */
    uint64_t offset, packed_size, size, checksum, method;
} cli_member;

typedef TZ_LIST(cli_member) cli_members;

tazza_status cli_list_npz(tz_arena *arena, const uint8_t *bytes, size_t size, cli_members *out,
                          tazza_error *err);
/* Refuses one that is neither stored nor deflated. */
tazza_status cli_check_method(const cli_member *member, tazza_error *err);
tazza_status cli_read_member(tz_arena *arena, const cli_member *member, tz_data *out,
                             tazza_error *err);

#endif
