/* A command that mpirun started several times. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "cli.h"
#include "workspace/cluster.h"

/* Also shares a machine's CPUs among its ranks, unless --threads was given. */
tazza_status cli_join_ranks(cli_call *call, tz_world *out);
/* Whether all ranks bring the same number. */
tazza_status cli_ranks_agree(cli_call *call, uint64_t number, bool *out);
/* Fails on every rank if `status` is a failure on any. Only the first of those keeps a message. */
tazza_status cli_ranks_settle(cli_call *call, tz_world world, tazza_status status);
/* Rank 0 writes the texts of all ranks, in their order, to standard output. */
tazza_status cli_ranks_print(cli_call *call, tz_world world, tazza_string text);

#endif
