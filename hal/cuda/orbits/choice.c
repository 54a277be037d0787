#include "hal/cuda/orbits/choice.h"

#include <string.h>

#include "hal/base.h"
#include "hal/cuda/orbits/kernels.h"

/* The binary16 kernels take a column of voxels to keep its depth and its detector column. They may
 * neglect this many pixels at the end of a tile. */
#define GREATEST_DRIFT 4e-3
/* They take no voxel that is nearer to a source than this share of the radius, whose weight would
 * leave too little of their range to the others. */
#define NEAREST_DEPTH 0.02
/* The updates that a multiprocessor makes in 40 ms, at a third of an H100's rate. */
#define HALF_UPDATES 1.3e8
#define FLOAT_UPDATES 3e7

enum { WINDOW, HALF, SINGLE, KERNELS };

/* The fastest comes first, and the last takes any job. */
static const hal_cuda_helical_kernel kernels[KERNELS] = {
    [WINDOW] = {"helical-window", "cone_helical_add_window", CONE_PRECISION_MIXED,
                HAL_CUDA_HELICAL_HALF_SLICES, HAL_CUDA_HELICAL_COLUMNS,
                HAL_CUDA_HELICAL_SHARED_BYTES},
    [HALF] = {"helical-half", "cone_helical_add_half", CONE_PRECISION_MIXED,
              HAL_CUDA_HELICAL_HALF_SLICES, 1, 0},
    [SINGLE] = {"helical", "cone_helical_add_float", CONE_PRECISION_SINGLE,
                HAL_CUDA_HELICAL_FLOAT_SLICES, 1, 0}};

const hal_cuda_helical_kernel *cone_hal_cuda_helical_kernel(const hal_advice *advice) {
  return &kernels[advice->choice[0]];
}

static int is_upright(const hal_backprojector_setup *setup) {
  const double pixels = fmax(setup->columns, setup->rows);
  double drift = 0;
  for (int32_t k = 0; k < setup->view_count; ++k) {
    const double *matrix = setup->views[k].matrix;
    drift = fmax(drift, fabs(matrix[2]) + fabs(matrix[10]) * pixels);
  }
  return drift * HAL_CUDA_HELICAL_HALF_SLICES / 2 <= GREATEST_DRIFT;
}

double cone_hal_cuda_nearest_depth(const hal_backprojector_setup *setup) {
  double nearest = INFINITY;
  for (int32_t k = 0; k < setup->view_count; ++k) {
    const double *depth = setup->views[k].matrix + 8;
    double least = depth[3];
    for (int index = 0; index < 3; ++index) {
      const int64_t voxels = cone_round_up(setup->size[index], HAL_CUDA_HELICAL_SIDE);
      least += fmin(depth[index] * (double)(voxels - 1), 0);
    }
    nearest = fmin(nearest, least);
  }
  return nearest;
}

/* The most cells that a tile's shadow can touch along a row (0) or a column (1) of a layer, if its
 * centre is within a window of the pixels. */
static double shadow_cells(const hal_backprojector_setup *setup, int64_t axis, double nearest) {
  const double beyond = axis ? HAL_CUDA_HELICAL_ROWS : HAL_CUDA_HELICAL_COLUMNS;
  const double ends[2] = {-beyond, (axis ? setup->rows : setup->columns) + beyond};
  const double steps[3] = {HAL_CUDA_HELICAL_SIDE - 1, HAL_CUDA_HELICAL_SIDE - 1,
                           HAL_CUDA_HELICAL_HALF_SLICES - 1};
  double greatest = 0;
  for (int32_t k = 0; k < setup->view_count; ++k) {
    const double *matrix = setup->views[k].matrix;
    for (int end = 0; end < 2; ++end) {
      double extent = 0;
      for (int index = 0; index < 3; ++index) {
        extent += steps[index] * fabs(matrix[4 * axis + index] - ends[end] * matrix[8 + index]);
      }
      greatest = fmax(greatest, extent);
    }
  }
  return ceil(greatest / nearest + 3 * HAL_CUDA_HELICAL_SLACK) + 1;
}

/* The first kernel that can do the job. Each of the later ones can too. */
static int32_t first_able(const hal_device *device, const hal_helical_setup *setup) {
  const hal_backprojector_setup *views = &setup->views;
  const int32_t *knots = setup->helix.knots;
  const double nearest = cone_hal_cuda_nearest_depth(views);
  if (views->precision == CONE_PRECISION_SINGLE || knots[0] == 1 || knots[1] == 1 ||
      views->rows > HAL_CUDA_HELICAL_MOST_ROWS || !is_upright(views) ||
      !(nearest > NEAREST_DEPTH)) {
    return SINGLE;
  }
  /* A window begins at an even column. A block that waits for one needs another beside it. */
  const int fits = shadow_cells(views, 0, nearest) + 1 <= HAL_CUDA_HELICAL_COLUMNS &&
                   shadow_cells(views, 1, nearest) <= HAL_CUDA_HELICAL_ROWS &&
                   device->info.shared_memory_per_block >= 2 * HAL_CUDA_HELICAL_SHARED_BYTES;
  return fits ? WINDOW : HALF;
}

cone_status cone_hal_cuda_advise_helical(const hal_device *device, const hal_helical_setup *setup,
                                         hal_advice *advice, cone_error *error) {
  const char *forced = setup->views.kernel;
  const int is_thin = setup->views.size[2] <= HAL_CUDA_HELICAL_FLOAT_SLICES;
  int32_t k = is_thin && !forced ? SINGLE : first_able(device, setup);
  while (forced && k < KERNELS && strcmp(forced, kernels[k].name) != 0) {
    ++k;
  }
  if (k == KERNELS) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "the kernel '%s' cannot do this helical scan; 'helical' takes any, "
                          "'helical-half' mixed precision, slices square to the axis, and a "
                          "detector that is 64 slices high or more, and 'helical-window' those of "
                          "them whose voxels are about as fine as the pixels",
                          forced);
  }
  const double updates = k == SINGLE ? FLOAT_UPDATES : HALF_UPDATES;
  *advice = (hal_advice){.kernel = kernels[k].name,
                         .precision = kernels[k].precision,
                         .slab_alignment = kernels[k].slices,
                         .batch_views = HAL_HELIX_MOST_VIEWS,
                         .updates_per_call = updates * device->info.multiprocessors,
                         .choice = {k}};
  return CONE_OK;
}
