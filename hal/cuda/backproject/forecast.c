/* For each sample, the shadow of the tile around the voxel is taken to be linear. That gives the
 * path that the kernel would choose, its loads from the L1 cache and the bytes that it would fetch.
 * The slowest of the three sets the time. The constants were fitted to workloads R and geometries
 * near them. Only speed depends on this file: every kernel chooses its paths again, exactly. */
#include "hal/cuda/backproject/forecast.h"

#include <math.h>

#include "hal/base.h"
#include "hal/cuda/backproject/paths.h"

/* Bytes in a clock of one multiprocessor, on an H100: from the L2 cache, and through the kernel
 * that makes cells. */
#define FETCHED_BYTES 34.0
#define PACKED_BYTES 10.0
/* A block's share of the L1 cache. Parts of a larger shadow are fetched more than once. */
#define CACHED_BYTES 48e3
/* Clocks of the L1 cache for a warp's load: for its first line, and for each further one. */
#define FIRST_LINE 1.0
#define FURTHER_LINE 0.42

enum { SAMPLES = 256, U = 0, V = 1, W = 2, SECTOR_BYTES = 32, LINE_BYTES = 128, WARP = 32 };

typedef struct shadow {
  hal_cuda_slopes slopes;
  double across[2]; /* from its middle to its sides, for one slice */
  double patch[2];  /* the same for the 8 x 4 voxels of a warp, from side to side */
  int missed;
} shadow;

/* Coordinate `axis` of a sequence that fills a cube of four dimensions evenly. */
static double evenly(int sample, int axis) {
  static const double steps[] = {0.8566748839, 0.7338918566, 0.6287067210, 0.5385972572};
  const double at = 0.5 + sample * steps[axis];
  return at - floor(at);
}

static shadow shadow_of(const hal_cuda_tiling *tiling, const hal_backprojector_setup *setup,
                        int sample) {
  const double *matrix = setup->views[(int32_t)(evenly(sample, 3) * setup->view_count)].matrix;
  const double *const rows[] = {matrix, matrix + 4, matrix + 8};
  double centre[] = {rows[U][3], rows[V][3], rows[W][3]}, half[3], spread = 0;
  for (int index = 0; index < 3; ++index) {
    half[index] = (tiling->tile[index] - 1) / 2.0;
    spread += half[index] * fabs(rows[W][index]);
    for (int axis = U; axis <= W; ++axis) {
      centre[axis] += rows[axis][index] * evenly(sample, index) * (setup->size[index] - 1);
    }
  }
  shadow result = {
      .slopes = {.nearest = (float)(centre[W] - spread), .farthest = (float)(centre[W] + spread)}};
  if (!(result.slopes.nearest > HAL_CUDA_NEAREST)) {
    return result;
  }
  const double inverse = 1 / centre[W];
  result.slopes.lean = (float)(fabs(rows[W][2]) * inverse);
  for (int axis = U; axis <= V; ++axis) {
    const double pixel = centre[axis] * inverse;
    double slope[3];
    for (int index = 0; index < 3; ++index) {
      slope[index] = fabs(rows[axis][index] - pixel * rows[W][index]) * inverse;
    }
    result.across[axis] = half[0] * slope[0] + half[1] * slope[1];
    result.patch[axis] = 7 * slope[0] + 3 * slope[1];
    const double furthest = result.across[axis] + half[2] * slope[2];
    result.slopes.along[axis] = (float)slope[2];
    result.slopes.furthest[axis] = (float)furthest + 0.5f;
    result.missed |= pixel < -furthest || pixel > (axis ? setup->rows : setup->columns) + furthest;
  }
  return result;
}

static hal_cuda_path path_of(const hal_cuda_variant *variant, const hal_cuda_slopes *slopes) {
  const float depth = (float)(variant->tiling.tile[2] - 1) / 2;
  const int mixed = variant->precision == CONE_PRECISION_MIXED;
  switch (variant->module) {
  case HAL_CUDA_GENERAL_MODULE:
    return cone_hal_cuda_direct_path(slopes, depth, variant->tiling.element, mixed);
  case HAL_CUDA_TILE_MODULE:
    return mixed ? cone_hal_cuda_half_path(slopes, depth, variant->tiling.element)
                 : cone_hal_cuda_float_path(slopes, depth);
  default:
    return HAL_CUDA_UPRIGHT;
  }
}

static double clocks_for(const hal_cuda_variant *variant, hal_cuda_path least, int32_t window_rows,
                         const shadow *cast) {
  const hal_cuda_tiling *tiling = &variant->tiling;
  const double width = (2 * cast->slopes.furthest[U] + tiling->right) * tiling->element_bytes;
  double rows = 2 * (cast->slopes.furthest[V] + tiling->up_down);
  hal_cuda_path path = path_of(variant, &cast->slopes);
  if (variant->module == HAL_CUDA_TILE_MODULE &&
      (width > (tiling->chunks - 0.5) * HAL_CUDA_CHUNK_BYTES || rows > window_rows)) {
    path = HAL_CUDA_FALLBACK;
  }
  double loading = 0;
  if (variant->module == HAL_CUDA_GENERAL_MODULE || path == HAL_CUDA_FALLBACK) {
    /* Rows between thick slices are not fetched. */
    rows = fmin(rows, tiling->tile[2] * (2 * cast->across[V] + 2));
    const int loads = tiling->element == HAL_CUDA_PIXELS ? 4 : 2;
    const double lines = (1 + cast->patch[V]) + cast->patch[U] * tiling->element_bytes /
                                                    LINE_BYTES * (1 + cast->patch[V] / 2);
    loading = loads * (FIRST_LINE + FURTHER_LINE * (fmin(lines, WARP) - 1)) / WARP;
  }
  const double voxels = tiling->tile[0] * tiling->tile[1] * tiling->tile[2];
  const double shade = rows * (width + SECTOR_BYTES), fetches = sqrt(fmax(shade / CACHED_BYTES, 1));
  const double bytes = fmin(fetches * shade / voxels, 2 * SECTOR_BYTES);
  const double limits[] = {1 / variant->rates[cone_max(path, least)], loading,
                           bytes / FETCHED_BYTES};
  /* Limits that are near each other overlap only in part. */
  double sum = 0;
  for (int k = 0; k < 3; ++k) {
    sum += limits[k] * limits[k] * limits[k] * limits[k];
  }
  return sqrt(sqrt(sum));
}

/* Of making the cells of the rows that the volume meets. */
static double packing_clocks(const hal_cuda_tiling *tiling, const hal_backprojector_setup *setup,
                             double rows) {
  const double voxels = (double)setup->size[0] * setup->size[1] * setup->size[2];
  const double bytes = (tiling->element_bytes + sizeof(uint16_t)) * (double)setup->columns * rows;
  return cone_hal_cuda_is_cell(tiling->element) ? bytes / PACKED_BYTES / voxels : 0;
}

hal_cuda_forecast cone_hal_cuda_forecast(const hal_cuda_variant *variant, hal_cuda_path least,
                                         int32_t window_rows,
                                         const hal_backprojector_setup *setup) {
  hal_cuda_forecast forecast = {0, 0};
  double rows = 0;
  for (int sample = 0; sample < SAMPLES; ++sample) {
    const shadow cast = shadow_of(&variant->tiling, setup, sample);
    const double clocks = clocks_for(variant, least, window_rows, &cast) / SAMPLES;
    forecast.visible += clocks;
    forecast.mean += cast.missed ? clocks / 10 : clocks;
    rows += cast.slopes.along[V] * setup->size[2] / SAMPLES;
  }
  forecast.mean += packing_clocks(&variant->tiling, setup, fmin(rows, setup->rows));
  return forecast;
}
