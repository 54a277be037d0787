/* Telling whether a job, or a file, is the same as before. */
#ifndef RECON_JOB_RECORDS_FINGERPRINT_H
#define RECON_JOB_RECORDS_FINGERPRINT_H

#include "recon/io/options/options.h"
#include "recon/io/writers/writer.h"

typedef struct cone_fingerprint {
  char text[17];
} cone_fingerprint;

/* Covers the settings that decide the volume, and the place, size and time of each input. Places
 * are taken from the folder of `output`, so a job stays the same when it is run from elsewhere, or
 * when its scan and its volume move together. Stored journals and reports depend on this hash: a
 * change to it needs a migration. */
cone_fingerprint cone_fingerprint_job(const cone_options *options, const cone_io_file_list *inputs,
                                      const char *output);

/* What release 0.1.0 stored for the same job: a hash of the command's words and of the inputs. */
cone_fingerprint cone_fingerprint_job_0_1(const char *const *arguments, int32_t count,
                                          const cone_io_file_list *inputs);

/* Covers the size and time of each of the files. */
cone_fingerprint cone_fingerprint_files(const cone_io_file_list *files);

/* Covers the size and time of each file of a finished volume. */
cone_fingerprint cone_fingerprint_output(const cone_io_output_plan *output);

#endif
