#include "tools/cli/commands/commands.h"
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

int cli_fdk_command(int argc, char **argv) {
  return cli_job_command(&cli_fdk_usage, NULL, cli_job_run, argc, argv);
}
