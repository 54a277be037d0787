/* Small copies of a scan's views, for estimates that need no detail. */
#ifndef RECON_IO_CORRECTIONS_COARSE_VIEWS_H
#define RECON_IO_CORRECTIONS_COARSE_VIEWS_H

#include "recon/io/scan/scan.h"

typedef struct cone_coarse_views {
  /* The caller sets these. */
  const int64_t *views; /* or NULL for all */
  int64_t count;
  int64_t columns, rows; /* across and along the axis; each is lowered to the detector's */

  float *pixels; /* mean line integrals, [view][row][column]; release them with the scan's */
  cone_detector_pose pose;
} cone_coarse_views;

/* Reads the views with these corrections, as the stage `name`. A coarse view spans the whole
 * detector. */
cone_status cone_scan_read_coarse(cone_scan *scan, const cone_corrections *corrections,
                                  const char *name, cone_coarse_views *coarse, cone_error *error);

/* The detector and the image with which a filter takes them. */
cone_detector cone_coarse_detector(const cone_coarse_views *coarse);
cone_image cone_coarse_image(const cone_coarse_views *coarse);

/* One slice of side x side voxels across the axis, `height` from the middle of the field. */
cone_status cone_slice_grid(const cone_orbit *orbit, double height, int64_t side, double spacing,
                            cone_grid *grid, cone_error *error);

#endif
