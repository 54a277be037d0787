/* What the projector's kernels and their host code share. */
#ifndef HAL_CUDA_PROJECT_KERNELS_H
#define HAL_CUDA_PROJECT_KERNELS_H

#include "hal/project.h"

enum {
  HAL_CUDA_RAY_THREADS = 1024,
  HAL_CUDA_RAY_VIEWS = 64, /* the most in one launch */
  /* A tile's column has a cell for each bank of shared memory: its voxels and two borders. */
  HAL_CUDA_RAY_COLUMN = 32,
  HAL_CUDA_RAY_SLICES = HAL_CUDA_RAY_COLUMN - 2,
  HAL_CUDA_RAY_FRAME_BYTES = 128, /* for each view, beside the cells */
  HAL_CUDA_SAMPLED_SLICES = 8     /* that a thread of the voxel-driven kernel makes */
};

/* The cells of a tile that is `side` voxels wide and deep. Rows share their borders, and there is a
 * spare row for reads that have no weight. */
#define HAL_CUDA_RAY_CELLS(side) ((((side) + 1) * ((side) + 3) + 2) * HAL_CUDA_RAY_COLUMN)

/* Every kernel of the stage takes these. */
typedef struct hal_cuda_project_parameters {
  hal_beam beam;
  cone_operator operation;
  hal_projection job;
  /* The bits of the input's greatest magnitude, which scales the integer sums. */
  uint32_t *peak;
  /* A's sums, and the transpose's loaded pixels, are indexed (row of the block, column, view). */
  int32_t *sums;
  int32_t pitch; /* of those: the rows, rounded up to HAL_ROW_GROUP */
  float gain;    /* from a sum of cells to one of A's integers, so that no ray overflows */
} hal_cuda_project_parameters;

/* The items of the kernels that take HAL_ROW_GROUP rows of one column at a time. */
HAL_INLINE int64_t cone_hal_cuda_row_groups(const hal_cuda_project_parameters *all) {
  return (int64_t)all->beam.columns * (all->pitch / HAL_ROW_GROUP) * all->job.pixels.size[2];
}

/* The items of the voxel-driven kernel. */
HAL_INLINE int64_t cone_hal_cuda_voxel_runs(const hal_block *voxels) {
  return (int64_t)voxels->size[0] * voxels->size[1] *
         ((voxels->size[2] + HAL_CUDA_SAMPLED_SLICES - 1) / HAL_CUDA_SAMPLED_SLICES);
}

#endif
