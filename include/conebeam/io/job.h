/* A job reconstructs a scan, on the devices and in the memory that the scan's settings allow. The
 * setting `method` chooses FDK or a solver, or has it project or backproject instead.
 *
 * Into files, it keeps a journal for `resume` and writes the preview and the report. The volume has
 * its name only once it is whole and on the disk. One thread at a time may use a job. Calls fail as
 * those of scan.h and fdk.h do.
 */
#ifndef CONEBEAM_IO_JOB_H
#define CONEBEAM_IO_JOB_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/image.h"
#include "conebeam/io/host.h"
#include "conebeam/io/options.h"
#include "conebeam/io/scan.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_job cone_job;

/* Zero it and set struct_size to its sizeof. What it points to must outlive the job. */
typedef struct cone_job_settings {
  size_t struct_size;

  /* NULL to write the file that `output` names. Otherwise the job fills this array: float32 in host
   * memory, of the size that cone_scan_grid gives once the scan is prepared. Its voxels are those
   * that the file would have. Such a job takes no `output`, `resume` or ranks. With `phases`,
   * the third size is that many times as large, and one phase follows another. */
  const cone_image *volume;

  /* The words of the command that asked for the job, without the program and the command's name.
   * The report records them, and release 0.1.0's journals and reports are known by them. */
  const char *const *arguments;
  int32_t argument_count;
} cone_job_settings;

/* The part of cone_job_create that needs no scan. It tells a wrong request from a failed one. */
CONE_API cone_status cone_job_check(const cone_options *options, const cone_host *host,
                                    const cone_job_settings *settings, cone_error *error);

/* Checks that the outputs can be written and replace no input, then prepares the scan, which must
 * outlive the job. Changes no file. `settings` may be NULL. Sets *job to NULL on failure. */
CONE_API cone_status cone_job_create(cone_scan *scan, const cone_job_settings *settings,
                                     cone_job **job, cone_error *error);

/* Nonzero if the budget lets only some of the threads read or write at a time. The budget then
 * holds only if what one thread frees serves the next: under glibc, lower M_MMAP_THRESHOLD. */
CONE_API int cone_job_is_short_of_memory(const cone_job *job);

/* Makes the volume; a job runs once. If it fails with work that `resume` can go on from, the
 * message says so. */
CONE_API cone_status cone_job_run(cone_job *job, cone_error *error);

/* The JSON report of docs/output.md, or NULL until the job has run. The job owns it. */
CONE_API const char *cone_job_report(const cone_job *job);

/* Accepts NULL. */
CONE_API void cone_job_destroy(cone_job *job);

/* The JSON of `conebeam devices`. Free *json with cone_text_free. */
CONE_API cone_status cone_describe_devices(char **json, cone_error *error);

CONE_END_DECLARATIONS

#endif
