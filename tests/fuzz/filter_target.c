/* Creates a filter from made-up arguments, and runs it if the job is small. seeds.py writes the
 * fields in the order in which they are taken here. Past the input's end, each is zero. */
#include <stdlib.h>

#include "conebeam/conebeam.h"
#include "hal/base.h"
#include "recon/io/files/bytes.h"
#include "recon/io/files/files.h"
#include "tests/fuzz/fuzzer.h"

enum { MOST_VIEWS = 16, VIEW_NUMBERS = 12, MOST_PIXELS = 256, MOST_VOXELS = 512, FLATS = 2 };

enum { PARAMETERS, VECTORS, MATRICES, FORM_COUNT };

enum { HAS_DARK = 1, HAS_LEVELS = 2, HAS_FLATS = 4, HAS_DEFECTS = 8, HAS_RINGS = 16 };

#define HOST_MEMORY (INT64_C(16) << 20)

typedef struct problem {
  cone_detector detector;
  cone_grid grid;
  cone_fdk_settings settings;
  cone_corrections corrections;
  double levels[MOST_VIEWS], flat_positions[MOST_VIEWS], polynomial[CONE_MAX_POLYNOMIAL_TERMS];
  float readings[MOST_PIXELS * MOST_VIEWS], dark[MOST_PIXELS];
  uint8_t defects[MOST_PIXELS];
} problem;

static int take_byte(cone_io_cursor *cursor) {
  return (int)cone_io_take_unsigned(cursor, 1);
}

static int64_t take_int64(cone_io_cursor *cursor) {
  return (int64_t)cone_io_take_unsigned(cursor, sizeof(int64_t));
}

static void take_doubles(cone_io_cursor *cursor, double *values, int count) {
  for (int k = 0; k < count; ++k) {
    values[k] = cone_io_take_double(cursor);
  }
}

static int is_at_most(const int64_t *sizes, int count, int64_t most) {
  for (int k = 0; k < count; ++k) {
    most = sizes[k] > 0 ? most / sizes[k] : 0;
  }
  return most > 0;
}

static void take_places(cone_io_cursor *cursor, cone_detector *detector, cone_grid *grid) {
  for (int axis = 0; axis < 2; ++axis) {
    detector->size[axis] = take_int64(cursor);
  }
  take_doubles(cursor, detector->spacing, 2);
  take_doubles(cursor, detector->origin, 2);
  take_doubles(cursor, detector->direction, 4);
  for (int axis = 0; axis < 3; ++axis) {
    grid->size[axis] = take_int64(cursor);
  }
  take_doubles(cursor, grid->spacing, 3);
  take_doubles(cursor, grid->origin, 3);
  take_doubles(cursor, grid->direction, 9);
}

static void take_settings(cone_io_cursor *cursor, cone_fdk_settings *settings) {
  cone_fdk_default_settings(settings);
  settings->hardware = take_byte(cursor) % 2 ? CONE_HARDWARE_REFERENCE : CONE_HARDWARE_CPU;
  settings->window = (cone_window)take_byte(cursor);
  settings->precision = (cone_precision)take_byte(cursor);
  settings->displaced_detector = take_byte(cursor);
  settings->mask_field_of_view = take_byte(cursor);
  settings->streaming = take_byte(cursor);
  settings->whole_views = take_byte(cursor);
  settings->cutoff = cone_io_take_double(cursor);
  settings->axial_hann = cone_io_take_double(cursor);
  settings->padding = cone_io_take_double(cursor);
  settings->short_scan_gap = cone_io_take_double(cursor);
  settings->water = cone_io_take_double(cursor);
  settings->slab_slices = take_int64(cursor);
  settings->batch_views = take_int64(cursor);
  const int64_t memory = take_int64(cursor);
  settings->host_memory = memory == 0 ? HOST_MEMORY : cone_min(memory, HOST_MEMORY);
  settings->threads = 1;
}

static void take_corrections(cone_io_cursor *cursor, problem *job) {
  cone_corrections *corrections = &job->corrections;
  cone_default_corrections(corrections);
  const int asked = take_byte(cursor);
  const int arrays = is_at_most(job->detector.size, 2, MOST_PIXELS) ? asked : asked & HAS_LEVELS;
  corrections->logarithm = take_byte(cursor);
  corrections->polynomial_terms = take_int64(cursor);
  corrections->dark_level = cone_io_take_double(cursor);
  corrections->open_beam = cone_io_take_double(cursor);
  corrections->outlier_threshold = cone_io_take_double(cursor);
  job->levels[0] = cone_io_take_double(cursor);
  job->flat_positions[0] = cone_io_take_double(cursor);
  take_doubles(cursor, job->polynomial, 3);
  for (int k = 1; k < MOST_VIEWS; ++k) {
    job->levels[k] = 200;
  }
  for (int k = 0; k < MOST_PIXELS * MOST_VIEWS; ++k) {
    job->readings[k] = (float)(100 + k % 7);
  }
  const uint64_t defects = (uint64_t)take_int64(cursor);
  for (int k = 0; k < MOST_PIXELS; ++k) {
    job->defects[k] = defects >> k % 64 & 1;
  }
  corrections->polynomial = job->polynomial;
  corrections->dark = arrays & HAS_DARK ? job->dark : NULL;
  corrections->open_beams = arrays & HAS_LEVELS ? job->levels : NULL;
  corrections->flats = arrays & HAS_FLATS ? job->readings : NULL;
  corrections->flat_count = arrays & HAS_FLATS ? FLATS : 0;
  corrections->flat_positions = arrays & HAS_FLATS ? job->flat_positions : NULL;
  corrections->defects = arrays & HAS_DEFECTS ? job->defects : NULL;
  corrections->rings = arrays & HAS_RINGS ? job->dark : NULL;
  job->settings.corrections = corrections;
}

/* The views of an orbit, in any of the three forms. */
typedef union view_table {
  cone_view_parameters parameters[MOST_VIEWS];
  cone_view_vectors vectors[MOST_VIEWS];
  double numbers[MOST_VIEWS * VIEW_NUMBERS];
} view_table;

static cone_status take_orbit(cone_io_cursor *cursor, int form, int64_t count,
                              const cone_detector *detector, view_table *views, cone_error *error) {
  take_doubles(cursor, views->numbers, sizeof(cone_view_parameters) / sizeof(double));
  const double arc = cone_io_take_double(cursor);
  cone_geometry *orbit = NULL;
  cone_status status = cone_geometry_circular(views->parameters, count, arc, &orbit, error);
  for (int64_t k = 0; status == CONE_OK && k < count; ++k) {
    if (form == PARAMETERS) {
      status = cone_geometry_get_parameters(orbit, k, &views->parameters[k], NULL, error);
    } else if (form == VECTORS) {
      status = cone_geometry_get_vectors(orbit, k, detector, &views->vectors[k], error);
    } else {
      status =
          cone_geometry_get_matrix(orbit, k, detector, &views->numbers[k * VIEW_NUMBERS], error);
    }
  }
  cone_geometry_destroy(orbit);
  return status;
}

/* A plain orbit, in which the rest of the input then replaces single numbers. */
static cone_status take_geometry(cone_io_cursor *cursor, cone_detector *detector,
                                 cone_geometry **geometry, cone_error *error) {
  const int form = take_byte(cursor) % FORM_COUNT;
  const cone_beam beam = (cone_beam)take_byte(cursor);
  const int64_t count = take_byte(cursor) % (MOST_VIEWS + 1);
  view_table views = {0};
  CONE_TRY(take_orbit(cursor, form, count, detector, &views, error));
  cone_collimation jaws[MOST_VIEWS];
  const int has_jaws = take_byte(cursor) % 2;
  const double lower = cone_io_take_double(cursor), upper = cone_io_take_double(cursor);
  for (int k = 0; k < MOST_VIEWS; ++k) {
    jaws[k] = (cone_collimation){lower, upper, lower, upper};
  }
  while (cursor->size - cursor->offset > (int64_t)sizeof(double)) {
    const int place = take_byte(cursor) % (MOST_VIEWS * VIEW_NUMBERS);
    views.numbers[place] = cone_io_take_double(cursor);
  }
  if (form == PARAMETERS) {
    return cone_geometry_from_parameters(views.parameters, has_jaws ? jaws : NULL, count, geometry,
                                         error);
  }
  return form == VECTORS
             ? cone_geometry_from_vectors(beam, views.vectors, count, detector->size[0],
                                          detector->size[1], geometry, detector, error)
             : cone_geometry_from_matrices(views.numbers, count, detector, geometry, error);
}

static cone_status run_if_small(cone_fdk *fdk, problem *job, int64_t views, cone_error *error) {
  const int64_t *pixels = job->detector.size, *voxels = job->grid.size;
  if (!is_at_most(pixels, 2, MOST_PIXELS) || !is_at_most(voxels, 3, MOST_VOXELS)) {
    return CONE_OK;
  }
  float *values = malloc(sizeof *values * (size_t)(voxels[0] * voxels[1] * voxels[2]));
  const cone_image projections =
      cone_image_packed(job->readings, CONE_FLOAT32, pixels[0], pixels[1], views);
  const cone_image volume =
      cone_image_packed(values, CONE_FLOAT32, voxels[0], voxels[1], voxels[2]);
  const cone_status status =
      values ? cone_fdk_update(fdk, &projections, &volume, error) : cone_io_out_of_memory(error);
  free(values);
  return status;
}

cone_status fuzz_filter(const fuzz_input *input, cone_error *error) {
  cone_io_cursor cursor = {.bytes = input->bytes, .size = input->size};
  problem job = {0};
  take_places(&cursor, &job.detector, &job.grid);
  take_settings(&cursor, &job.settings);
  take_corrections(&cursor, &job);
  cone_geometry *geometry = NULL;
  CONE_TRY(take_geometry(&cursor, &job.detector, &geometry, error));
  cone_fdk *fdk = NULL;
  cone_status status =
      cone_fdk_create(geometry, &job.detector, &job.grid, &job.settings, &fdk, error);
  fuzz_require((status == CONE_OK) == (fdk != NULL), "there is a filter only after success");
  if (status == CONE_OK) {
    status = run_if_small(fdk, &job, cone_geometry_view_count(geometry), error);
  }
  cone_fdk_destroy(fdk);
  cone_geometry_destroy(geometry);
  return status;
}
