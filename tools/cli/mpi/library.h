/* The machine's MPI library, loaded at run time.
 *
 * MPI fixes no binary interface, and there are two: MPICH's, which Intel MPI, MVAPICH and Cray
 * MPICH share, and Open MPI's. A handle is an int in the first and a pointer in the second. Both
 * travel in one register or stack slot, so one table of functions serves them both.
 */
#ifndef TOOLS_CLI_MPI_LIBRARY_H
#define TOOLS_CLI_MPI_LIBRARY_H

#include <stdint.h>

#include "conebeam/status.h"

/* Zero one before MPI writes to it, since MPICH fills only its low half. */
typedef intptr_t cli_mpi_handle;

/* At least as large as either MPI_Status. */
typedef struct cli_mpi_status {
  _Alignas(int64_t) int words[8];
} cli_mpi_status;

enum { CLI_MPI_THREAD_SERIALIZED = 2 };

/* Each function is the MPI_ call of that name. */
typedef struct cli_mpi {
  const char *name; /* of the file that was loaded */

  cli_mpi_handle world, byte, int64, minimum, no_info;
  int any_source, shared_memory; /* MPI_ANY_SOURCE, MPI_COMM_TYPE_SHARED */
  int source_word;               /* where a status has MPI_SOURCE */

  int (*Init_thread)(int *argc, char ***argv, int wanted, int *provided);
  int (*Finalize)(void);
  int (*Abort)(cli_mpi_handle group, int exit_code);
  int (*Comm_rank)(cli_mpi_handle group, int *rank);
  int (*Comm_size)(cli_mpi_handle group, int *size);
  int (*Comm_split_type)(cli_mpi_handle group, int type, int key, cli_mpi_handle info,
                         cli_mpi_handle *part);
  int (*Comm_free)(cli_mpi_handle *group);
  int (*Bcast)(void *items, int count, cli_mpi_handle type, int from, cli_mpi_handle group);
  int (*Iallreduce)(const void *items, void *results, int count, cli_mpi_handle type,
                    cli_mpi_handle operation, cli_mpi_handle group, cli_mpi_handle *request);
  int (*Send)(const void *items, int count, cli_mpi_handle type, int to, int tag,
              cli_mpi_handle group);
  int (*Irecv)(void *items, int count, cli_mpi_handle type, int from, int tag, cli_mpi_handle group,
               cli_mpi_handle *request);
  int (*Test)(cli_mpi_handle *request, int *done, cli_mpi_status *status);
} cli_mpi;

/* Loads the library that CONEBEAM_MPI_LIBRARY names, or else one that suits the launcher. It stays
 * loaded. */
cone_status cli_mpi_load(cli_mpi *mpi, cone_error *error);

/* Fails if the launcher started several processes and MPI has only `count` = 1. A library that does
 * not understand its launcher runs each process alone, and all would write the same volume. */
cone_status cli_mpi_check_launch(const cli_mpi *mpi, int count, cone_error *error);

#endif
