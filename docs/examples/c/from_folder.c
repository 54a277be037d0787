/* Reconstructs a scanner's folder into a file, with any settings of `conebeam fdk`:
 *
 *   from_folder scan output volume.nii.gz rings 1
 */
#include <stdio.h>
#include <stdlib.h>

#include <conebeam/io/io.h>

/* A message may quote the name or the content of a file. */
static void say(const char *message) {
  char *printable = cone_text_printable(message);
  fprintf(stderr, "%s\n", printable ? printable : "out of memory");
  cone_text_free(printable);
}

static void log_findings(void *user, cone_log_level level, const char *message) {
  (void)user;
  if (level != CONE_LOG_INFO) {
    say(message);
  }
}

static void check(cone_status status, const cone_error *error) {
  if (status != CONE_OK) {
    say(error->message);
    exit(EXIT_FAILURE);
  }
}

int main(int count, char **words) {
  if (count % 2 != 0) {
    say("usage: from_folder FOLDER output FILE [SETTING VALUE]...");
    return EXIT_FAILURE;
  }
  cone_error error;
  cone_options *options;
  check(cone_options_create(NULL, &options, &error), &error);
  for (int k = 2; k < count; k += 2) {
    check(cone_options_set(options, words[k], words[k + 1], &error), &error);
  }

  const cone_host host = {.struct_size = sizeof host, .logger = {.write = log_findings}};
  cone_scan *scan;
  check(cone_scan_open(words[1], options, &host, &scan, &error), &error);
  check(cone_scan_prepare(scan, &error), &error); /* the open beam, the axis, rings and checks */

  cone_job *job;
  check(cone_job_create(scan, NULL, &job, &error), &error);
  check(cone_job_run(job, &error), &error);
  const int64_t *size = cone_scan_grid(scan)->size;
  printf("%lld x %lld x %lld voxels\n", (long long)size[0], (long long)size[1], (long long)size[2]);

  cone_job_destroy(job);
  cone_scan_close(scan);
  cone_options_destroy(options);
  return EXIT_SUCCESS;
}
