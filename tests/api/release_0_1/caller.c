/* A program written for release 0.1.0, whose headers lie beside it. Neither may change.
 *
 * It uses every struct. Each one that can grow ends at a page that cannot be read or written, so a
 * library that touches a byte beyond 0.1.0's size crashes the program.
 */
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "conebeam/conebeam.h"

#define TURN 6.283185307179586
#define DENSITY 0.02

enum { COLUMNS = 48, ROWS = 8, VIEWS = 60, SIDE = 9, VOXELS = SIDE * SIDE };

static cone_error error;
static float pixels[VIEWS][ROWS][COLUMNS];
static float volume[VOXELS];
static int allocations, progress_calls, warnings, slabs_done;

static void check(int holds, int line) {
  if (!holds) {
    (void)fprintf(stderr, "line %d fails; the last error was: %s\n", line, error.message);
    exit(1);
  }
}

#define CHECK(condition) check(!!(condition), __LINE__)
#define SUCCEEDS(call) CHECK((call) == CONE_OK)

/* `call` must refuse the struct, by name, if it is one byte smaller than in 0.1.0. */
#define REFUSES_SMALLER(pointer, name, call)                                                       \
  do {                                                                                             \
    --(pointer)->struct_size;                                                                      \
    CHECK((call) == CONE_INVALID_ARGUMENT && strstr(error.message, name));                         \
    ++(pointer)->struct_size;                                                                      \
  } while (0)

static void *before_guard_page(size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && size <= page && mprotect(pages + page, page, PROT_NONE) == 0);
  return pages + page - size;
}

#define GUARDED(type) ((type *)before_guard_page(sizeof(type)))

static void *allocate(void *user, size_t size, size_t alignment) {
  void *memory = NULL;
  ++*(int *)user;
  return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static void release(void *user, void *memory) {
  (void)user;
  free(memory);
}

static void count_warning(void *user, cone_log_level level, const char *message) {
  *(int *)user += level == CONE_LOG_WARNING && *message;
}

static int count_progress(void *user, double fraction) {
  *(int *)user += fraction >= 0;
  return 0;
}

static cone_status read_rows(void *user, const cone_region *region, void *to, cone_error *failure) {
  (void)user, (void)failure;
  memcpy(to, pixels[region->first[2]][region->first[1]],
         (size_t)region->size[1] * sizeof pixels[0][0]);
  return CONE_OK;
}

static cone_status write_piece(void *user, const cone_region *region, const float *voxels,
                               cone_error *failure) {
  (void)failure;
  memcpy((float *)user + region->first[2] * SIDE, voxels,
         (size_t)region->size[2] * SIDE * sizeof(float));
  return CONE_OK;
}

static cone_status count_slab(void *user, int64_t slab, cone_error *failure) {
  (void)user, (void)slab, (void)failure;
  ++slabs_done;
  return CONE_OK;
}

static void check_and_clear_volume(double expected) {
  for (int k = 0; k < VOXELS; ++k) {
    CHECK(fabs(volume[k] / expected - 1) < 0.02);
    volume[k] = NAN;
  }
}

/* The same orbit, passed through each of the three forms of a geometry. */
static cone_geometry *make_geometry(const cone_detector *detector) {
  const cone_view_parameters first = {.source_to_isocentre = 200, .source_to_detector = 400};
  cone_geometry *circle = NULL;
  SUCCEEDS(cone_geometry_circular(&first, VIEWS, TURN, &circle, &error));
  cone_view_parameters parameters[VIEWS];
  cone_collimation jaws[VIEWS];
  cone_view_vectors vectors[VIEWS];
  double matrices[VIEWS][12];
  for (int k = 0; k < VIEWS; ++k) {
    SUCCEEDS(cone_geometry_get_parameters(circle, k, &parameters[k], &jaws[k], &error));
    SUCCEEDS(cone_geometry_get_vectors(circle, k, detector, &vectors[k], &error));
    SUCCEEDS(cone_geometry_get_matrix(circle, k, detector, matrices[k], &error));
  }
  cone_geometry_destroy(circle);
  cone_geometry *forms[3];
  cone_detector centred;
  SUCCEEDS(cone_geometry_from_parameters(parameters, jaws, VIEWS, &forms[0], &error));
  SUCCEEDS(cone_geometry_from_matrices(matrices[0], VIEWS, detector, &forms[1], &error));
  SUCCEEDS(cone_geometry_from_vectors(CONE_BEAM_CONE, vectors, VIEWS, COLUMNS, ROWS, &forms[2],
                                      &centred, &error));
  for (int k = 0; k < 3; ++k) {
    cone_orbit *orbit = GUARDED(cone_orbit);
    SUCCEEDS(cone_geometry_get_orbit(forms[k], detector, orbit, &error));
    CHECK(fabs(orbit->pixel_size - 1) < 1e-9 && fabs(orbit->field_top - 3.5) < 1e-3);
  }
  cone_geometry_destroy(forms[1]);
  cone_geometry_destroy(forms[2]);
  return forms[0];
}

static void reconstruct(const cone_geometry *geometry, const cone_detector *detector,
                        cone_source *source, cone_corrections *doubling) {
  const cone_grid grid = cone_grid_centred(SIDE, 1, SIDE, 1);
  cone_fdk_settings *settings = GUARDED(cone_fdk_settings);
  cone_fdk_default_settings(settings);
  CHECK(settings->struct_size == sizeof *settings && settings->cutoff == 1);
  settings->corrections = doubling;
  settings->hardware = CONE_HARDWARE_CPU;
  settings->streaming = 1;
  settings->threads = 2;
  settings->allocator = (cone_allocator){&allocations, allocate, release};
  settings->logger = (cone_logger){&warnings, count_warning};
  settings->progress = (cone_progress){&progress_calls, count_progress};

  cone_fdk_report *report = GUARDED(cone_fdk_report);
  SUCCEEDS(cone_fdk_plan(geometry, detector, &grid, settings, report, &error));
  CHECK(report->filtering == CONE_HARDWARE_CPU && report->slab_count == 1);
  cone_fdk *fdk = NULL;
  REFUSES_SMALLER(settings, "cone_fdk_settings",
                  cone_fdk_create(geometry, detector, &grid, settings, &fdk, &error));
  REFUSES_SMALLER(doubling, "cone_corrections",
                  cone_fdk_create(geometry, detector, &grid, settings, &fdk, &error));
  SUCCEEDS(cone_fdk_create(geometry, detector, &grid, settings, &fdk, &error));

  const cone_image views = cone_image_packed(pixels, CONE_FLOAT32, COLUMNS, ROWS, VIEWS);
  const cone_image voxels = cone_image_packed(volume, CONE_FLOAT32, SIDE, 1, SIDE);
  SUCCEEDS(cone_fdk_update(fdk, &views, &voxels, &error));
  check_and_clear_volume(2 * DENSITY);

  cone_sink *sink = GUARDED(cone_sink);
  *sink = (cone_sink){sizeof *sink, volume, 1, write_piece, NULL, count_slab};
  REFUSES_SMALLER(source, "cone_source", cone_fdk_run(fdk, source, sink, &error));
  REFUSES_SMALLER(sink, "cone_sink", cone_fdk_run(fdk, source, sink, &error));
  SUCCEEDS(cone_fdk_run(fdk, source, sink, &error));
  check_and_clear_volume(2 * DENSITY);

  cone_frame_info *info = GUARDED(cone_frame_info);
  for (int k = 0; k < VIEWS; ++k) {
    const cone_image frame = cone_image_packed(pixels[k], CONE_FLOAT32, COLUMNS, ROWS, 1);
    *info = (cone_frame_info){sizeof *info, geometry, k, 0};
    REFUSES_SMALLER(info, "cone_frame_info", cone_fdk_push(fdk, k, &frame, info, &error));
    SUCCEEDS(cone_fdk_push(fdk, k, &frame, info, &error));
  }
  REFUSES_SMALLER(sink, "cone_sink", cone_fdk_finish_to_sink(fdk, sink, &error));
  SUCCEEDS(cone_fdk_finish_to_sink(fdk, sink, &error));
  check_and_clear_volume(2 * DENSITY);

  SUCCEEDS(cone_fdk_get_report(fdk, report, &error));
  CHECK(report->missing_frames == 0 && report->total_seconds > 0);
  CHECK(allocations > 0 && progress_calls > 0 && slabs_done == 2 && warnings == 0);
  cone_fdk_destroy(fdk);
}

static void calibrate(const cone_geometry *geometry, const cone_detector *detector,
                      cone_source *source, cone_corrections *corrections) {
  cone_calibration_settings *settings = GUARDED(cone_calibration_settings);
  cone_default_calibration_settings(settings);
  settings->corrections = corrections;
  cone_calibration *found = GUARDED(cone_calibration);
  found->struct_size = sizeof *found;
  cone_geometry *moved = NULL;
#define CALIBRATE cone_calibrate(geometry, detector, source, settings, found, &error)
#define APPLY cone_calibration_apply(found, geometry, detector, &moved, &error)
  REFUSES_SMALLER(settings, "cone_calibration_settings", CALIBRATE);
  REFUSES_SMALLER(corrections, "cone_corrections", CALIBRATE);
  REFUSES_SMALLER(source, "cone_source", CALIBRATE);
  REFUSES_SMALLER(found, "cone_calibration", CALIBRATE);
  SUCCEEDS(CALIBRATE);
  CHECK(found->struct_size == sizeof *found && fabs(found->axis_pixel[0] - 23.5) < 0.25);
  REFUSES_SMALLER(found, "cone_calibration", APPLY);
  SUCCEEDS(APPLY);
  CHECK(cone_geometry_view_count(moved) == VIEWS);
  cone_geometry_destroy(moved);
}

static void estimate_rings(const cone_geometry *geometry, const cone_detector *detector,
                           cone_source *source, cone_corrections *corrections) {
  static float rings[ROWS][COLUMNS];
  for (int k = 0; k < VIEWS * ROWS; ++k) {
    pixels[k / ROWS][k % ROWS][4] += 0.1F;
  }
  cone_ring_settings *settings = GUARDED(cone_ring_settings);
  cone_default_ring_settings(settings);
  settings->corrections = corrections;
#define ESTIMATE cone_estimate_rings(geometry, detector, source, settings, rings[0], &error)
  REFUSES_SMALLER(settings, "cone_ring_settings", ESTIMATE);
  REFUSES_SMALLER(corrections, "cone_corrections", ESTIMATE);
  REFUSES_SMALLER(source, "cone_source", ESTIMATE);
  SUCCEEDS(ESTIMATE);
  CHECK(fabs(rings[3][4] - 0.1) < 0.01);
}

static void describe_devices(void) {
  cone_device_info *info = GUARDED(cone_device_info);
  int32_t count = 0;
  (void)cone_device_count(&count, &error);
  for (int32_t index = 0; index < count; ++index) {
    SUCCEEDS(cone_device_get_info(index, info, &error));
    CHECK(info->index == index && info->total_memory > 0);
  }
  CHECK(cone_device_get_info(count, info, &error) == CONE_NO_DEVICE);
  printf("%d devices\n", count);
}

int main(void) {
  const cone_detector detector = cone_detector_centred(COLUMNS, ROWS, 2, 2);
  cone_geometry *geometry = make_geometry(&detector);
  const cone_ellipsoid ball =
      cone_ellipsoid_upright((double[]){2, 0, 1}, (double[]){12, 12, 12}, DENSITY);
  const cone_image views = cone_image_packed(pixels, CONE_FLOAT32, COLUMNS, ROWS, VIEWS);
  SUCCEEDS(cone_phantom_project(&ball, 1, geometry, &detector, 0, &views, &error));

  cone_source *source = GUARDED(cone_source);
  *source = (cone_source){sizeof *source, NULL, CONE_FLOAT32, 0, read_rows};
  cone_corrections *doubling = GUARDED(cone_corrections);
  cone_default_corrections(doubling);
  doubling->polynomial = (double[]){0, 2};
  doubling->polynomial_terms = 2;

  reconstruct(geometry, &detector, source, doubling);
  calibrate(geometry, &detector, source, doubling);
  estimate_rings(geometry, &detector, source, doubling);
  describe_devices();
  cone_geometry_destroy(geometry);
  return 0;
}
