/* Telling whether a job, or a file, is the same as before. */
#ifndef RECON_JOB_FINGERPRINT_H
#define RECON_JOB_FINGERPRINT_H

#include "recon/io/writers/writer.h"
#include "tools/cli/job.h"

typedef struct cli_fingerprint {
  char text[17];
} cli_fingerprint;

/* Covers the version of the program, the arguments but for those that only say how to run, and the
 * size and time of each input. */
cli_fingerprint cli_fingerprint_job(const cli_job *job, const cone_io_file_list *inputs);

/* Covers the size and time of each file of a finished volume. */
cli_fingerprint cli_fingerprint_output(const cone_io_output_plan *output);

#endif
