#define _GNU_SOURCE

#include "recon/job/fingerprint.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "conebeam/version.h"

/* 64-bit FNV-1a */
#define HASH_START UINT64_C(0xcbf29ce484222325)
#define HASH_PRIME UINT64_C(0x100000001b3)

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t index = 0; index < size; index++) {
    hash = (hash ^ ((const unsigned char *)bytes)[index]) * HASH_PRIME;
  }
  return hash;
}

static uint64_t add_text(uint64_t hash, const char *text) {
  return add_bytes(hash, text, strlen(text) + 1);
}

static uint64_t add_file(uint64_t hash, const struct stat *file) {
  const int64_t stamp[] = {file->st_size, file->st_mtim.tv_sec, file->st_mtim.tv_nsec};
  return add_bytes(hash, stamp, sizeof stamp);
}

static cli_fingerprint as_text(uint64_t hash) {
  cli_fingerprint fingerprint;
  snprintf(fingerprint.text, sizeof fingerprint.text, "%016" PRIx64, hash);
  return fingerprint;
}

/* How many arguments, from this one on, make a flag that changes the volume by rounding at most. */
static int count_neutral_arguments(const char *argument) {
  static const char *const switches[] = {"--resume", "--verbose", "-v", "--lowmem", "-l"};
  static const char *const with_values[] = {"--device",   "--device-memory", "--divisions",
                                            "--hardware", "--kernel",        "--memory",
                                            "--threads",  "--slab-slices",   "--subsetsize"};
  for (size_t index = 0; index < sizeof switches / sizeof *switches; index++) {
    if (strcmp(argument, switches[index]) == 0) {
      return 1;
    }
  }
  const size_t length = strcspn(argument, "=");
  for (size_t index = 0; index < sizeof with_values / sizeof *with_values; index++) {
    if (strncmp(argument, with_values[index], length) == 0 && !with_values[index][length]) {
      return argument[length] == '=' ? 1 : 2;
    }
  }
  return 0;
}

cli_fingerprint cli_fingerprint_job(const cli_job *job, const cone_io_file_list *inputs) {
  uint64_t hash = add_text(HASH_START, cone_version());
  for (int index = 1; index < job->argc;) {
    const int neutral = count_neutral_arguments(job->argv[index]);
    if (neutral == 0) {
      hash = add_text(hash, job->argv[index++]);
    }
    index += neutral;
  }
  for (int64_t index = 0; index < inputs->count; index++) {
    struct stat file = {0};
    stat(inputs->paths[index], &file);
    hash = add_file(add_text(hash, inputs->paths[index]), &file);
  }
  return as_text(hash);
}

cli_fingerprint cli_fingerprint_output(const cone_io_output_plan *output) {
  char *roots[] = {(char *)output->path, output->companion[0] ? (char *)output->companion : NULL,
                   NULL};
  FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
  uint64_t sum = 0; /* files come in no fixed order */
  if (tree) {
    for (const FTSENT *entry; (entry = fts_read(tree));) {
      sum += entry->fts_info == FTS_F ? add_file(HASH_START, entry->fts_statp) : 0;
    }
    fts_close(tree);
  }
  return as_text(sum);
}
