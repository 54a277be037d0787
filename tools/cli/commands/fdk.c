#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/scan_command.h"

const cli_usage cli_fdk_usage = {
    .name = "conebeam fdk",
    .arguments = "[SCAN_FOLDER]",
    .summary = "Reconstructs a volume from a scanner's folder, or from projections and a geometry "
               "file as rtkfdk does. Lengths are in mm and angles in degrees.",
    .example = "conebeam fdk scan_folder -o volume.nii.gz\n"
               "conebeam fdk -g geometry.xml -p . -r projections.mha -o volume.mha --size 128 "
               "--spacing 2",
    .most_words = 1,
    .released = CLI_SCAN_FLAGS_0_1,
    .method = "fdk",
};

static cone_status check(cli_request *request, void *own, cone_error *error) {
  (void)own;
  return cone_job_check(request->settings.options, &request->host.lent, &request->job, error);
}

static cone_status reconstruct(const cli_request *request, cone_scan *scan, void *own,
                               cone_error *error) {
  (void)own;
  cone_job *job;
  CLI_TRY(cone_job_create(scan, &request->job, &job, error));
  cli_prepare_process(job);
  const cone_status status = cone_job_run(job, error);
  cone_job_destroy(job);
  return status;
}

int cli_run_job(const cli_usage *usage, const cone_ranks *ranks, int argc, char **argv) {
  return cli_run_scan_command(&(cli_scan_command){usage, NULL, check, reconstruct}, ranks, argc,
                              argv);
}

int cli_fdk_command(int argc, char **argv) {
  return cli_run_job(&cli_fdk_usage, NULL, argc, argv);
}
