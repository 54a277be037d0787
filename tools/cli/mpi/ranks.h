/* The ranks of MPI_COMM_WORLD as the processes of a job. A failed MPI call ends the job, which is
 * MPI's default. */
#ifndef TOOLS_CLI_MPI_RANKS_H
#define TOOLS_CLI_MPI_RANKS_H

#include "conebeam/io/host.h"
#include "tools/cli/mpi/library.h"

/* MPI must have been initialised with MPI_THREAD_SERIALIZED at least. The result points to `mpi`.
 */
cone_ranks cli_mpi_ranks(cli_mpi *mpi);

#endif
