/* A job as the hierarchical method sees it. hal/hierarchy.h describes the method. */
#ifndef RECON_HIERARCHICAL_HIERARCHY_H
#define RECON_HIERARCHICAL_HIERARCHY_H

#include "conebeam/host.h"
#include "conebeam/status.h"
#include "hal/hierarchy.h"

/* What direct backprojection would be given. */
typedef struct cone_direct_job {
  const hal_view *views;
  int32_t view_count;
  int32_t columns, rows; /* of a filtered view */
  int32_t size[3];       /* of the volume */
  double centre[3];      /* a point of the rotation axis, in voxels */
} cone_direct_job;

/* One allocation. */
typedef struct cone_hierarchy {
  hal_hierarchy hal;
  hal_hierarchy_filters filters;
  cone_direct_job job;
  double farthest;                 /* of the blocks' centres from the axis */
  double curvatures[2], slopes[2]; /* the least and the greatest of the views */
  double views_per_turn;
  hal_upright_view views[];
} cone_hierarchy;

int64_t cone_hierarchy_bytes(int32_t view_count);

/* Fails with CONE_UNSUPPORTED and the reason if the job is outside the method's conditions. The
 * choices depend on the job alone, so every device and every slab makes the same. Release the
 * result with cone_hal_release. */
cone_status cone_hierarchy_create(const cone_direct_job *job, const cone_allocator *allocator,
                                  cone_hierarchy **hierarchy, cone_error *error);

/* Whether the method is clearly faster than direct backprojection, on a GPU and on the CPU. */
int cone_hierarchy_pays(const cone_hierarchy *hierarchy);

/* The rectified rows that these slices need. The count may be 0. */
hal_range cone_hierarchy_rectified_rows(const cone_hierarchy *hierarchy, hal_range slices);

/* The rows of the detector from which those are made. The count may be 0. */
hal_range cone_hierarchy_band(const cone_hierarchy *hierarchy, hal_range slices);

#endif
