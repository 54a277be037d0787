/* The volume of a scan in several parts: each part's own, weighted by its share of each voxel. */
#ifndef RECON_JOB_WORKERS_JOINED_H
#define RECON_JOB_WORKERS_JOINED_H

#include "conebeam/fdk.h"
#include "recon/io/scan/parts.h"

/* Reads a band of one of a part's views. */
typedef cone_status cone_part_reader(void *user, const cone_source *part, const cone_region *region,
                                     void *pixels, cone_error *error);

typedef struct cone_joined {
  const cone_scan *scan;
  cone_fdk_settings settings;
  cone_part_reader *read; /* or NULL to call the parts' sources directly */
  void *user;
} cone_joined;

/* As cone_fdk_plan for the scan's grid. Half of the memory holds the slab that is being summed. */
cone_status cone_joined_plan(const cone_joined *joined, cone_fdk_report *plan, cone_error *error);

/* As cone_fdk_run for the slabs of that plan, to which it adds its counts and times. */
cone_status cone_joined_run(const cone_joined *joined, const cone_sink *sink, cone_fdk_report *plan,
                            cone_error *error);

/* Fills the packed `voxels` of any grid. */
cone_status cone_joined_fill(const cone_joined *joined, const cone_grid *grid, float *voxels,
                             cone_error *error);

#endif
