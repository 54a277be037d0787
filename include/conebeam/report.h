/* What a filter needs, what runs where, and how its last run went.
 *
 * A plain value that belongs to the caller. Memory is in bytes and times are in seconds. fdk.h has
 * the calls that fill it, and their failures.
 */
#ifndef CONEBEAM_REPORT_H
#define CONEBEAM_REPORT_H

#include <stdint.h>

#include "conebeam/settings.h"

typedef struct cone_fdk_report {
  /* What runs where */
  cone_hardware filtering;      /* never auto */
  cone_hardware backprojection; /* never auto */
  cone_precision precision;     /* single unless the kernel really uses binary16 */
  int32_t device;               /* the CUDA index, or -1 if no stage is on a GPU */
  char device_name[256];        /* empty if no stage is on a GPU */
  char kernel[64];              /* of the backprojection; a name for cone_fdk_settings.kernel */
  char fallback[512];           /* why a stage is on the CPU under auto, or empty */
  int32_t threads;

  /* Which redundancy weights apply */
  int32_t short_scan;
  int32_t displaced_detector;

  /* The plan. Slab s is the slices from s * slab_slices along index slab_axis of the volume. */
  int32_t slab_axis; /* the index that lies nearest the rotation axis */
  int64_t slab_slices;
  int64_t slab_count;
  int64_t batch_views;
  int64_t band_rows; /* the most detector rows that a slab needs */
  int64_t host_memory;
  int64_t device_memory;

  /* The last run. Stages overlap, so their times can add up to more than the total. */
  int64_t missing_frames;
  int64_t replaced_pixels; /* not finite; counted in the rows that the volume needs */
  int64_t clamped_pixels;  /* at or below the dark level; counted likewise */
  double read_seconds;
  double filter_seconds;
  double backprojection_seconds;
  double write_seconds;
  double total_seconds;

  /* Since 0.2.0 */
  cone_method method; /* never auto */
  int32_t block_side; /* of the hierarchical method, in voxels; else 0 */
} cone_fdk_report;

#endif
