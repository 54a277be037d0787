/* Measures how soon a cancel returns, and the longest launch, for a cube of SIZE voxels a side from
 * SIZE views of SIZE x SIZE pixels, between host arrays.
 *
 * Usage: latency [SIZE [cuda|cpu]]. The defaults are 1024 and cuda.
 */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "conebeam/conebeam.h"
#include "hal/base.h"
#include "hal/cuda/driver/driver.h"
#include "hal/os/system.h"

enum { CANCELS = 10 };

/* Cancels are spread over a run, or over this many seconds of a longer one. */
static const double longest_span = 1.0;

typedef struct job {
  cone_geometry *geometry;
  cone_detector detector;
  cone_grid grid;
  cone_image projections, volume;
} job;

static hal_cuda_driver real_driver;
static float longest_launch_ms;

/* Takes the place of cuLaunchKernel, and times each launch alone on the device. */
static CUresult timed_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, CUstream stream, void **arguments,
                             void **extra) {
  CUevent start = NULL;
  CUevent end = NULL;
  float milliseconds = 0;
  CUresult result = real_driver.cuEventCreate(&start, CU_EVENT_BLOCKING_SYNC);
  result = result ? result : real_driver.cuEventCreate(&end, CU_EVENT_BLOCKING_SYNC);
  result = result ? result : real_driver.cuEventRecord(start, stream);
  result = result ? result
                  : real_driver.cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y,
                                               block_z, shared_bytes, stream, arguments, extra);
  result = result ? result : real_driver.cuEventRecord(end, stream);
  result = result ? result : real_driver.cuEventSynchronize(end);
  result = result ? result : real_driver.cuEventElapsedTime(&milliseconds, start, end);
  longest_launch_ms = fmaxf(longest_launch_ms, milliseconds);
  (void)real_driver.cuEventDestroy(start);
  (void)real_driver.cuEventDestroy(end);
  return result;
}

static cone_status time_launches(const job *work, cone_fdk *fdk, cone_error *error) {
  const hal_cuda_driver *driver = NULL;
  CONE_TRY(cone_hal_cuda_driver(&driver, error));
  real_driver = *driver;
  longest_launch_ms = 0;
  ((hal_cuda_driver *)driver)->cuLaunchKernel = timed_launch;
  const cone_status status = cone_fdk_update(fdk, &work->projections, &work->volume, error);
  *(hal_cuda_driver *)driver = real_driver;
  return status;
}

typedef struct canceller {
  cone_fdk *fdk;
  double delay, cancelled_at;
} canceller;

static void *cancel_later(void *user) {
  canceller *plan = user;
  const struct timespec delay = {(time_t)plan->delay, (long)(1e9 * fmod(plan->delay, 1))};
  nanosleep(&delay, NULL);
  plan->cancelled_at = cone_hal_now();
  cone_fdk_cancel(plan->fdk);
  return NULL;
}

/* `latency` runs from the cancel to the end of the call, and is 0 if the run was over by then. */
static cone_status cancel_after(const job *work, cone_fdk *fdk, double delay, double *latency,
                                cone_error *error) {
  canceller plan = {fdk, delay, 0};
  pthread_t thread;
  if (pthread_create(&thread, NULL, cancel_later, &plan)) {
    return cone_error_set(error, CONE_OUT_OF_MEMORY, "cannot start a thread");
  }
  const cone_status status = cone_fdk_update(fdk, &work->projections, &work->volume, error);
  const double returned_at = cone_hal_now();
  pthread_join(thread, NULL);
  *latency = fmax(returned_at - plan.cancelled_at, 0);
  return status == CONE_CANCELLED ? CONE_OK : status;
}

static cone_status measure(const job *work, cone_fdk *fdk, cone_error *error) {
  cone_fdk_report report;
  CONE_TRY(cone_fdk_get_report(fdk, &report, error));
  double span = longest_span;
  const int on_gpu = report.backprojection == CONE_HARDWARE_CUDA;
  if (on_gpu) {
    CONE_TRY(time_launches(work, fdk, error));
    CONE_TRY(cone_fdk_update(fdk, &work->projections, &work->volume, error));
    CONE_TRY(cone_fdk_get_report(fdk, &report, error));
    span = fmin(span, report.total_seconds);
  }
  double slowest = 0;
  for (int k = 0; k < CANCELS; ++k) {
    double latency = 0;
    CONE_TRY(cancel_after(work, fdk, span * (k + 0.5) / CANCELS, &latency, error));
    slowest = fmax(slowest, latency);
  }
  printf("%s, kernel %s: slowest of %d cancels %.1f ms", on_gpu ? report.device_name : "CPU",
         report.kernel, CANCELS, 1e3 * slowest);
  if (on_gpu) {
    printf(", longest launch %.1f ms, whole run %.2f s", longest_launch_ms, report.total_seconds);
  }
  printf("\n");
  return CONE_OK;
}

static cone_status measure_kernels(const job *work, cone_hardware hardware, cone_error *error) {
  const char *const kernels[] = {NULL, "general"}; /* the fastest, and the slowest on a GPU */
  for (int k = 0; k < (hardware == CONE_HARDWARE_CUDA ? 2 : 1); ++k) {
    cone_fdk_settings settings;
    cone_fdk_default_settings(&settings);
    settings.hardware = hardware;
    settings.kernel = kernels[k];
    cone_fdk *fdk = NULL;
    CONE_TRY(cone_fdk_create(work->geometry, &work->detector, &work->grid, &settings, &fdk, error));
    const cone_status status = measure(work, fdk, error);
    cone_fdk_destroy(fdk);
    CONE_TRY(status);
  }
  return CONE_OK;
}

static cone_status measure_size(int64_t size, cone_hardware hardware, cone_error *error) {
  const cone_view_parameters first = {.source_to_isocentre = 1000, .source_to_detector = 1500};
  const double pitch = 400.0 / (double)size;
  job work = {.detector = cone_detector_centred(size, size, pitch, pitch),
              .grid = cone_grid_centred(size, size, size, 256.0 / (double)size)};
  CONE_TRY(cone_geometry_circular(&first, size, 2 * CONE_PI, &work.geometry, error));
  const size_t count = (size_t)(size * size * size);
  float *arrays = malloc(2 * count * sizeof *arrays);
  cone_status status = cone_error_set(error, CONE_OUT_OF_MEMORY, "the arrays do not fit in memory");
  if (arrays) {
    memset(arrays, 0x3f, 2 * count * sizeof *arrays); /* about 0.75 */
    work.projections = cone_image_packed(arrays, CONE_FLOAT32, size, size, size);
    work.volume = cone_image_packed(arrays + count, CONE_FLOAT32, size, size, size);
    status = measure_kernels(&work, hardware, error);
  }
  free(arrays);
  cone_geometry_destroy(work.geometry);
  return status;
}

int main(int count, char **arguments) {
  const int64_t size = count > 1 ? strtoll(arguments[1], NULL, 10) : 1024;
  const char *hardware = count > 2 ? arguments[2] : "cuda";
  const int on_cpu = !strcmp(hardware, "cpu");
  if (count > 3 || size < 2 || size > CONE_MAX_GRID_SIZE ||
      (!on_cpu && strcmp(hardware, "cuda") != 0)) {
    (void)fputs("Usage: latency [SIZE [cuda|cpu]]\n", stderr);
    return EXIT_FAILURE;
  }
  cone_error error;
  if (measure_size(size, on_cpu ? CONE_HARDWARE_CPU : CONE_HARDWARE_CUDA, &error) != CONE_OK) {
    (void)fprintf(stderr, "latency: %s\n", error.message);
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
