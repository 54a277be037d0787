/* conebeam-mpi: `conebeam fdk` on all the ranks of an MPI job. Only rank 0 prints. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "tools/cli/commands/scan_command.h"
#include "tools/cli/mpi/ranks.h"
#include "tools/cli/terminal/messages.h"

static const cli_usage usage = {
    .name = "conebeam-mpi fdk",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Reconstructs one volume on all the ranks of an MPI job, with the flags of conebeam "
               "fdk. Every rank must see the same files. Each takes a GPU by its rank on its "
               "machine, and --memory and --threads are for each rank.",
    .example = "mpirun -n 8 conebeam-mpi fdk scan_folder -o volume.zarr\n"
               "srun conebeam-mpi fdk scan_folder -o volume.mha --resume",
    .most_words = 1,
    .released = CLI_SCAN_FLAGS_0_1,
};

static int refuse(const cone_ranks *ranks, int exit_code, const char *cause) {
  if (ranks->rank == 0) {
    cli_print_line("conebeam: ", cause);
  }
  return exit_code;
}

/* Returns the exit code. */
static int dispatch(const cone_ranks *ranks, int argc, char **argv) {
  const char *command = argc > 1 ? argv[1] : "";
  if (strcmp(command, "fdk") == 0) {
    return cli_run_fdk(&usage, ranks, argc - 1, argv + 1);
  }
  cli_request request = {0};
  cone_error error;
  if (command[0] == '-') { /* such as --help */
    (void)cli_request_parse(&request, &usage, NULL, NULL, ranks, argc, argv, &error);
  }
  const int is_answered = request.words.answered;
  cli_request_free(&request);
  return is_answered
             ? CLI_EXIT_SUCCESS
             : refuse(ranks, CLI_EXIT_USAGE, "the only command is fdk; see 'conebeam-mpi --help'");
}

int main(int argc, char **argv) {
  int thread_level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &thread_level);
  const cone_ranks ranks = cli_mpi_ranks();
  if (ranks.rank > 0 && !freopen("/dev/null", "w", stdout)) {
    MPI_Abort(MPI_COMM_WORLD, CLI_EXIT_FAILURE);
  }
  int exit_code =
      thread_level < MPI_THREAD_SERIALIZED
          ? refuse(&ranks, CLI_EXIT_FAILURE, "this MPI library does not support threads")
          : dispatch(&ranks, argc, argv);
  /* A launcher may kill all ranks when one fails, so none ends before rank 0 has had its say. */
  MPI_Bcast(&exit_code, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  return exit_code;
}
