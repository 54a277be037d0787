/* conebeam-mpi: `conebeam fdk` on all the ranks of an MPI job. Only rank 0 prints. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "tools/cli/mpi/ranks.h"

static const cli_usage usage = {
    .name = "conebeam-mpi fdk",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Reconstructs one volume on all the ranks of an MPI job, with the flags of conebeam "
               "fdk. Every rank must see the same files. Each takes a GPU by its rank on its "
               "machine, and --memory and --threads are for each rank.",
    .example = "mpirun -n 8 conebeam-mpi fdk scan_folder -o volume.zarr\n"
               "srun conebeam-mpi fdk scan_folder -o volume.mha --resume",
    .most_words = 1};

static cone_status parse(cli_job *job, int argc, char **argv, cone_error *error) {
  const char *command = argc > 1 ? argv[1] : "";
  if (strcmp(command, "fdk") == 0) {
    return cli_job_parse(job, &usage, NULL, argc - 1, argv + 1, error);
  }
  if (command[0] == '-') {
    CONE_TRY(cli_job_parse(job, &usage, NULL, argc, argv, error));
  }
  job->bad_usage = 1;
  return job->words.answered ? CONE_OK
                             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                              "the only command is fdk; see 'conebeam-mpi --help'");
}

static cone_status reconstruct(cli_job *job, const cli_ranks *ranks, int argc, char **argv,
                               cone_error *error) {
  int thread_level;
  MPI_Query_thread(&thread_level);
  if (thread_level < MPI_THREAD_SERIALIZED) {
    return cone_error_set(error, CONE_UNSUPPORTED, "this MPI library does not support threads");
  }
  const int is_silent = ranks->place.rank > 0;
  if (is_silent && !freopen("/dev/null", "w", stdout)) {
    MPI_Abort(MPI_COMM_WORLD, CLI_EXIT_FAILURE);
  }
  CONE_TRY(ranks->agree(parse(job, argc, argv, error), error));
  job->log.silent = is_silent;
  return ranks->least(!job->words.answered) ? cli_job_run_on(job, ranks, error) : CONE_OK;
}

int main(int argc, char **argv) {
  int thread_level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &thread_level);
  const cli_ranks ranks = cli_mpi_ranks();
  cli_job job = {0};
  cone_error error = {0};
  const cone_status status = reconstruct(&job, &ranks, argc, argv, &error);
  int exit_code = ranks.place.rank == 0 ? cli_job_exit_code(&job, status, &error) : 0;
  /* A launcher may kill all ranks when one fails, so none ends before rank 0 has had its say. */
  MPI_Bcast(&exit_code, 1, MPI_INT, 0, MPI_COMM_WORLD);
  cli_job_free(&job);
  MPI_Finalize();
  return exit_code;
}
