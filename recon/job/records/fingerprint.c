#define _GNU_SOURCE

#include "recon/job/records/fingerprint.h"

#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

static cone_fingerprint as_text(uint64_t hash) {
  cone_fingerprint fingerprint;
  snprintf(fingerprint.text, sizeof fingerprint.text, "%016" PRIx64, hash);
  return fingerprint;
}

static uint64_t add_stamp(uint64_t hash, const char *path) {
  struct stat file = {0};
  stat(path, &file);
  return add_file(hash, &file);
}

/* Adds the way from the real folder `base` to `path`: the number of steps up, and the names down.
 * A name that leads to no file, such as a pattern, counts as it is. */
static uint64_t add_place(uint64_t hash, const char *base, const char *path) {
  char real[CONE_IO_PATH_SIZE];
  if (!realpath(path, real)) {
    return add_text(hash, path);
  }
  size_t shared = 0; /* the length of the folders that both begin with */
  for (size_t index = 0; index == 0 || real[index - 1] == base[index - 1]; index++) {
    shared = strchr("/", real[index]) && strchr("/", base[index]) ? index : shared;
    if (!real[index] || !base[index]) {
      break;
    }
  }
  int64_t steps_up = 0;
  for (const char *rest = base + shared; *rest; rest++) {
    steps_up += *rest == '/';
  }
  return add_text(add_bytes(hash, &steps_up, sizeof steps_up), real + shared);
}

static uint64_t hash_setting(const cone_option_info *info, const cone_setting *setting,
                             const char *base) {
  const uint64_t hash = add_text(HASH_START, info->name);
  return info->kind == CONE_OPTION_PATH ? add_place(hash, base, setting->text)
         : info->kind == CONE_OPTION_TEXT || info->kind == CONE_OPTION_RANGES
             ? add_text(hash, setting->text)
             : add_bytes(hash, setting->values, setting->count * sizeof *setting->values);
}

cone_fingerprint cone_fingerprint_job(const cone_options *options, const cone_io_file_list *inputs,
                                      const char *output) {
  char folder[CONE_IO_PATH_SIZE], real[CONE_IO_PATH_SIZE];
  cone_io_folder_of(output, folder);
  const char *base = realpath(folder, real) ? real : "/";
  uint64_t sum = 0; /* so that the order of the table of settings does not matter */
  for (int32_t index = 0; cone_option_at(index); index++) {
    if (cone_options_decide(options, index)) {
      sum += hash_setting(cone_option_at(index), cone_options_at(options, index), base);
    }
  }
  uint64_t hash = add_bytes(HASH_START, &sum, sizeof sum);
  for (int64_t index = 0; index < inputs->count; index++) {
    hash = add_stamp(add_place(hash, base, inputs->paths[index]), inputs->paths[index]);
  }
  return as_text(hash);
}

/* How many arguments, from this one on, make a flag that changes the volume by rounding at most. */
static int count_neutral_arguments(const char *argument) {
  static const char *const switches[] = {"--resume", "--verbose", "-v",
                                         "--lowmem", "-l",        "--strict"};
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

cone_fingerprint cone_fingerprint_job_0_1(const char *const *arguments, int32_t count,
                                          const cone_io_file_list *inputs) {
  uint64_t hash = add_text(HASH_START, "0.1.0");
  for (int32_t index = 0; index < count;) {
    const int neutral = count_neutral_arguments(arguments[index]);
    if (neutral == 0) {
      hash = add_text(hash, arguments[index++]);
    }
    index += neutral;
  }
  for (int64_t index = 0; index < inputs->count; index++) {
    hash = add_stamp(add_text(hash, inputs->paths[index]), inputs->paths[index]);
  }
  return as_text(hash);
}

cone_fingerprint cone_fingerprint_files(const cone_io_file_list *files) {
  uint64_t hash = HASH_START;
  for (int64_t index = 0; index < files->count; index++) {
    hash = add_stamp(hash, files->paths[index]);
  }
  return as_text(hash);
}

cone_fingerprint cone_fingerprint_output(const cone_io_output_plan *output) {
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
