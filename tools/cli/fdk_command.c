#include "hal/base.h"
#include "tools/cli/commands.h"
#include "tools/cli/job.h"

const cli_usage cli_fdk_usage = {
    .name = "conebeam fdk",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Reconstructs a volume from a scanner's folder, or from projections and a geometry "
               "file as rtkfdk does. Lengths are in mm and angles in degrees.",
    .example = "conebeam fdk scan_folder -o volume.nii.gz\n"
               "conebeam fdk -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
               "--spacing 2",
    .most_words = 1,
};

static cone_status reconstruct(cli_job *job, int argc, char **argv, cone_error *error) {
  CONE_TRY(cli_job_parse(job, &cli_fdk_usage, NULL, argc, argv, error));
  return job->words.answered ? CONE_OK : cli_job_run(job, error);
}

int cli_fdk_command(int argc, char **argv) {
  cli_job job;
  cone_error error = {0};
  const cone_status status = reconstruct(&job, argc, argv, &error);
  const int exit_code = cli_job_exit_code(&job, status, &error);
  cli_job_free(&job);
  return exit_code;
}
