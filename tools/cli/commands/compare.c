#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/files.h"
#include "recon/io/readers/image_file.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/parser.h"
#include "tools/cli/terminal/messages.h"
#include "tools/cli/terminal/progress.h"

#define PLACEMENT_TOLERANCE 0.01 /* of a voxel */

enum { VOLUME, REFERENCE, MASK, FILE_COUNT };

typedef struct options {
  const char *paths[FILE_COUNT];
  cli_real tolerance;
} options;

typedef struct difference {
  int64_t voxels;
  double squared_error, squared_reference, largest;
} difference;

static const cli_usage usage = {
    .name = "conebeam compare",
    .arguments = "VOLUME REFERENCE",
    .summary = "Prints how far one image is from another of the same size. The relative error is "
               "the norm of their difference over the norm of the reference.",
    .example = "conebeam compare volume.mha truth.mha --tolerance 0.3",
    .most_words = 2,
};

static const cli_flag flags[] = {
    {"mask", 'm', "FILE", cli_text, offsetof(options, paths[MASK]),
     "count only the voxels at which this image is not 0"},
    {"tolerance", 't', "X", cli_not_negative, offsetof(options, tolerance),
     "fail if the relative error is larger"},
    {0},
};

/* How far apart corresponding corners can lie along a world axis. */
static double displacement(const cone_grid *a, const cone_grid *b, int axis) {
  double sum = fabs(a->origin[axis] - b->origin[axis]);
  for (int index = 0; index < 3; ++index) {
    sum += (double)(a->size[index] - 1) * fabs(a->direction[3 * axis + index] * a->spacing[index] -
                                               b->direction[3 * axis + index] * b->spacing[index]);
  }
  return sum;
}

static cone_status check_grid(const cone_io_image_file *file, const cone_io_image_file *reference,
                              cone_error *error) {
  const cone_grid *a = &file->grid, *b = &reference->grid;
  if (memcmp(a->size, b->size, sizeof a->size) != 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s has %lld x %lld x %lld voxels, but %s has %lld x %lld x %lld",
                          file->path, (long long)a->size[0], (long long)a->size[1],
                          (long long)a->size[2], reference->path, (long long)b->size[0],
                          (long long)b->size[1], (long long)b->size[2]);
  }
  if (displacement(a, b, 0) + displacement(a, b, 1) + displacement(a, b, 2) >
      PLACEMENT_TOLERANCE * b->spacing[0]) {
    cli_log log = {0};
    cli_warn(&log, "%s and %s differ in spacing, origin or direction; they are compared by index",
             file->path, reference->path);
    cli_log_free(&log);
  }
  return CONE_OK;
}

/* `slices` holds a slice of each file, `count` apart. */
static cone_status add_slice(const cone_io_image_file *files, int64_t slice, float *slices,
                             difference *sums, cone_error *error) {
  const int64_t *size = files->grid.size, count = size[0] * size[1];
  const cone_region region = {{0, 0, slice}, {size[0], size[1], 1}};
  for (int file = 0; file < FILE_COUNT && files[file].path; ++file) {
    CONE_TRY(cone_io_image_file_read_floats(&files[file], &region, slices + file * count, error));
  }
  for (int64_t index = 0; index < count; ++index) {
    if (files[MASK].path && slices[MASK * count + index] == 0) {
      continue;
    }
    const double value = slices[index], reference = slices[REFERENCE * count + index];
    if (!isfinite(value - reference)) {
      return cone_error_set(
          error, CONE_INVALID_ARGUMENT, "%s: voxel (%lld, %lld, %lld) is not finite",
          files[isfinite(value) ? REFERENCE : VOLUME].path, (long long)(index % size[0]),
          (long long)(index / size[0]), (long long)slice);
    }
    ++sums->voxels;
    sums->squared_error += (value - reference) * (value - reference);
    sums->squared_reference += reference * reference;
    sums->largest = fmax(sums->largest, fabs(value - reference));
  }
  return CONE_OK;
}

static cone_status measure(const options *given, cone_io_image_file *files, difference *sums,
                           cone_error *error) {
  for (int file = 0; file < FILE_COUNT && given->paths[file]; ++file) {
    CONE_TRY(cone_io_image_file_open(given->paths[file], NULL, &files[file], error));
  }
  for (int file = 0; file < FILE_COUNT && given->paths[file]; ++file) {
    CONE_TRY(check_grid(&files[file], &files[REFERENCE], error));
  }
  const int64_t *size = files->grid.size;
  float *slices = malloc(FILE_COUNT * size[0] * size[1] * sizeof *slices);
  cone_status status = slices ? CONE_OK : cone_io_out_of_memory(error);
  cli_progress progress;
  cli_progress_start(&progress, "comparing");
  for (int64_t slice = 0; status == CONE_OK && slice < size[2]; ++slice) {
    cli_progress_update(&progress, (double)slice / (double)size[2]);
    status = add_slice(files, slice, slices, sums, error);
  }
  cli_progress_finish(&progress);
  free(slices);
  return status;
}

static cone_status judge(const options *given, const difference *sums, cone_error *error) {
  if (sums->voxels == 0) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "%s: the mask is 0 everywhere",
                          given->paths[MASK]);
  }
  const double relative =
      sums->squared_error > 0 ? sqrt(sums->squared_error / sums->squared_reference) : 0;
  printf("relative error: %.4g\nrms error: %.4g\nlargest error: %.4g\nvoxels: %lld\n", relative,
         sqrt(sums->squared_error / (double)sums->voxels), sums->largest, (long long)sums->voxels);
  if (given->tolerance.given && relative > given->tolerance.value) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "%s: the relative error %.4g is over the tolerance %g",
                          given->paths[VOLUME], relative, given->tolerance.value);
  }
  return CONE_OK;
}

static cone_status compare(const options *given, cone_error *error) {
  cone_io_image_file files[FILE_COUNT] = {0};
  difference sums = {0};
  const cone_status status = measure(given, files, &sums, error);
  for (int file = 0; file < FILE_COUNT; ++file) {
    cone_io_image_file_close(&files[file]);
  }
  return status == CONE_OK ? judge(given, &sums, error) : status;
}

int cli_compare_command(int argc, char **argv) {
  options given = {0};
  cli_words words;
  cone_error error = {0};
  cone_status status = cli_parse(&usage, &(cli_section){"The comparison", flags, &given}, 1, argc,
                                 argv, &words, &error);
  for (int word = 0; word < words.count; ++word) {
    given.paths[word] = words.words[word];
  }
  free(words.words);
  if (words.answered) {
    return CLI_EXIT_SUCCESS;
  }
  if (status == CONE_OK && !given.paths[REFERENCE]) {
    status = cone_error_set(&error, CONE_INVALID_ARGUMENT, "give a volume and a reference");
  }
  if (status != CONE_OK) {
    return cli_fail(CLI_EXIT_USAGE, &error);
  }
  return compare(&given, &error) == CONE_OK ? CLI_EXIT_SUCCESS : cli_fail(CLI_EXIT_FAILURE, &error);
}
