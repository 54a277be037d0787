/* conebeam-mpi: `conebeam fdk` on all the ranks of an MPI job. Only rank 0 prints. */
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
               "machine, and --memory and --threads are for each rank. The commands project and "
               "backproject are shared out likewise.",
    .example = "mpirun -n 8 conebeam-mpi fdk scan_folder -o volume.zarr\n"
               "srun conebeam-mpi fdk scan_folder -o volume.mha --resume",
    .most_words = 1,
    .released = CLI_SCAN_FLAGS_0_1,
    .method = "fdk",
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
  const cli_usage *const usages[] = {&usage, &cli_project_usage, &cli_backproject_usage};
  for (size_t index = 0; index < sizeof usages / sizeof(const cli_usage *); index++) {
    if (strcmp(command, usages[index]->method) == 0) {
      return cli_run_job(usages[index], ranks, argc - 1, argv + 1);
    }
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
             : refuse(
                   ranks, CLI_EXIT_USAGE,
                   "the only commands are fdk, project and backproject; see 'conebeam-mpi --help'");
}

int main(int argc, char **argv) {
  cli_mpi mpi;
  cone_error error;
  if (cli_mpi_load(&mpi, &error) != CONE_OK) {
    return cli_fail(CLI_EXIT_FAILURE, &error);
  }
  int thread_level;
  mpi.Init_thread(&argc, &argv, CLI_MPI_THREAD_SERIALIZED, &thread_level);
  const cone_ranks ranks = cli_mpi_ranks(&mpi);
  if (ranks.rank > 0 && !freopen("/dev/null", "w", stdout)) {
    mpi.Abort(mpi.world, CLI_EXIT_FAILURE);
  }
  const cone_status status =
      thread_level < CLI_MPI_THREAD_SERIALIZED
          ? cone_error_set(&error, CONE_UNSUPPORTED, "%s does not support threads", mpi.name)
          : cli_mpi_check_launch(&mpi, ranks.count, &error);
  int exit_code = status == CONE_OK ? dispatch(&ranks, argc, argv)
                                    : refuse(&ranks, CLI_EXIT_FAILURE, error.message);
  /* A launcher may kill all ranks when one fails, so none ends before rank 0 has printed why. */
  ranks.broadcast(ranks.user, 0, &exit_code, sizeof exit_code);
  mpi.Finalize();
  return exit_code;
}
