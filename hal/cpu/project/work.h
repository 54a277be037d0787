/* What the projector's stage hands to the vector kernels. */
#ifndef HAL_CPU_PROJECT_WORK_H
#define HAL_CPU_PROJECT_WORK_H

#include <stdint.h>

#include "hal/project.h"

enum {
  CPU_BRICK_SIDE = 64, /* the most voxels along any side of a brick */
  CPU_BRICK_TAIL = 64  /* floats after a brick, which a kernel's last window may cover */
};

/* A packed copy of a box of voxels, with z fastest and a border of one voxel all round. So voxel
 * `first` has the indices (1, 1, 1) here. The border and the tail are zeros for A, and its
 * transpose spills into them. */
typedef struct cpu_brick {
  float *data;
  int32_t first[3], size[3], stride[3];
} cpu_brick;

/* Some pixels of one view. A kernel takes their rays in packets of as many as it has lanes. */
typedef struct cpu_sweep {
  const hal_beam *beam;
  const hal_rays *rays;
  float *pixels;     /* the first one of both ranges */
  int64_t stride[2]; /* of i and j */
  hal_range ranges[2];
  int32_t axis; /* 1 if a packet runs along j, and 0 if along i */
} cpu_sweep;

/* The loaded views of a voxel-driven operator. */
typedef struct cpu_samples {
  const hal_beam *beam;
  const hal_rays *rays;
  const float *pixels; /* packed */
  hal_range rows;
  int32_t view_count;
  int32_t weighted;
} cpu_samples;

#endif
