/* Which path a kernel takes for one tile and one view. The kernels decide by these functions, and
 * the host calls them on a sample to foresee each kernel's speed. */
#ifndef HAL_CUDA_BACKPROJECT_PATHS_H
#define HAL_CUDA_BACKPROJECT_PATHS_H

#include "hal/cuda/backproject/kernels.h"

/* The most that a path may neglect at the end of a tile: in pixels, or as a share of a weight. */
#define HAL_CUDA_SINGLE_NEGLECT 1e-5f
#define HAL_CUDA_MIXED_NEGLECT 5e-4f
/* Below this w, a tile may reach the source's plane, and its shadow has no bounds. */
#define HAL_CUDA_NEAREST 1e-3f
/* The range of w in which the distance weight suits binary16. */
#define HAL_CUDA_NEAREST_MIXED 0.25f
#define HAL_CUDA_FARTHEST_MIXED 8.0f

/* Pixels either side of the origin at which a float has 10 binary places, after a shift. */
#define HAL_CUDA_FIXED_REACH 4000.0f

/* Bounds over a tile. Lengths are in pixels. In each pair, the first is along u, the second v. */
typedef struct hal_cuda_slopes {
  float nearest, farthest; /* w */
  float lean;              /* |dw/dz| / w */
  float along[2];          /* from a slice to the next */
  float furthest[2];       /* from the frame's origin */
} hal_cuda_slopes;

/* For the paths that work out each voxel's coordinates afresh. `depth` is from the middle of a
 * column to its end. */
HAL_INLINE hal_cuda_path cone_hal_cuda_exact_path(const hal_cuda_slopes *slopes, float depth,
                                                  float neglect) {
  /* What comes of taking w as constant: twice its drift in the weight, and a bend in u and v. */
  const float lean = slopes->lean * depth * (2 + depth * (slopes->along[0] + slopes->along[1]));
  if (!(slopes->nearest > HAL_CUDA_NEAREST && lean <= neglect)) {
    return HAL_CUDA_LEANING;
  }
  return slopes->along[0] * depth > neglect ? HAL_CUDA_LEVEL : HAL_CUDA_UPRIGHT;
}

HAL_INLINE int cone_hal_cuda_weight_suits_binary16(const hal_cuda_slopes *slopes) {
  return slopes->nearest > HAL_CUDA_NEAREST_MIXED && slopes->farthest < HAL_CUDA_FARTHEST_MIXED;
}

/* For the kernels without windows. On pairs, their coordinates have 10 binary places, and the
 * upright path has its weight in binary16. */
HAL_INLINE hal_cuda_path cone_hal_cuda_direct_path(const hal_cuda_slopes *slopes, float depth,
                                                   hal_cuda_element element, int mixed) {
  const hal_cuda_path path = cone_hal_cuda_exact_path(
      slopes, depth, mixed ? 2 * HAL_CUDA_MIXED_NEGLECT : HAL_CUDA_SINGLE_NEGLECT);
  if (element == HAL_CUDA_PIXELS) {
    return path;
  }
  if (!(slopes->nearest > HAL_CUDA_NEAREST && slopes->furthest[0] < HAL_CUDA_FIXED_REACH &&
        slopes->furthest[1] < HAL_CUDA_FIXED_REACH)) {
    return HAL_CUDA_FALLBACK;
  }
  return path == HAL_CUDA_UPRIGHT && !cone_hal_cuda_weight_suits_binary16(slopes) ? HAL_CUDA_LEVEL
                                                                                  : path;
}

/* For the float32 tile kernels, if the window has room. */
HAL_INLINE hal_cuda_path cone_hal_cuda_float_path(const hal_cuda_slopes *slopes, float depth) {
  const float reach = HAL_CUDA_FLOAT_REACH - 1;
  return slopes->nearest > HAL_CUDA_NEAREST && slopes->furthest[0] < reach &&
                 slopes->furthest[1] < reach
             ? cone_hal_cuda_exact_path(slopes, depth, HAL_CUDA_SINGLE_NEGLECT)
             : HAL_CUDA_FALLBACK;
}

/* For the binary16 tile kernels, likewise. */
HAL_INLINE hal_cuda_path cone_hal_cuda_half_path(const hal_cuda_slopes *slopes, float depth,
                                                 hal_cuda_element element) {
  const float drift = slopes->lean * depth, reach = HAL_CUDA_HALF_REACH - HAL_CUDA_WINDOW_SLACK;
  const float remote = 8 * HAL_CUDA_HALF_REACH; /* where a float's coordinate grows too coarse */
  /* On pairs, the origin follows v from run to run. */
  const float v = element == HAL_CUDA_HALF_QUADS
                      ? slopes->furthest[1]
                      : 1 + (HAL_CUDA_HALF_RUN / 2.0f + 2 * drift * depth) * slopes->along[1];
  /* The leaning path takes the weight as linear along a column, and neglects the bend from a slice
   * to the next. */
  const float step_bend = slopes->lean * (slopes->along[0] + slopes->along[1]);
  if (!(cone_hal_cuda_weight_suits_binary16(slopes) && slopes->furthest[0] < reach && v < reach &&
        slopes->furthest[1] < remote && 3 * drift * drift <= HAL_CUDA_MIXED_NEGLECT &&
        step_bend <= 2 * HAL_CUDA_MIXED_NEGLECT)) {
    return HAL_CUDA_FALLBACK;
  }
  /* The level path follows the bend of v from run to run only. What it neglects within a run
   * changes sign from slice to slice, and is on a par with the rounding of its fixed-point steps.
   */
  const float bend = drift * (HAL_CUDA_HALF_RUN * slopes->along[1] + depth * slopes->along[0]);
  return 2 * drift > HAL_CUDA_MIXED_NEGLECT || bend > 3 * HAL_CUDA_MIXED_NEGLECT ? HAL_CUDA_LEANING
                                                                                 : HAL_CUDA_LEVEL;
}

#endif
