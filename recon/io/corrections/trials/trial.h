/* A binned copy of a scan in memory, which the corrections that need a volume reconstruct and
 * project on the scan's hardware. Only the first rank opens one.
 *
 * The binning follows from the scan's size. It is coarser only if the memory budget needs that.
 */
#ifndef RECON_IO_CORRECTIONS_TRIALS_TRIAL_H
#define RECON_IO_CORRECTIONS_TRIALS_TRIAL_H

#include "recon/io/scan/scan.h"

typedef struct cone_trial_request {
  const char *stage; /* its name in the progress */
  int steps;         /* about how many reconstructions and projections will follow */
  const cone_corrections *corrections;
  int64_t width;       /* the columns to which a large scan is binned, at most */
  int64_t most_slices; /* if positive, the grid has gaps between its slices to stay within this */
  int thins_views;     /* nonzero: views that are under a degree apart may be left out */
  int merges_rows;     /* nonzero: a few rows, which see no whole slice, become one fan */
  int needs_circle;    /* nonzero: a helical scan is refused */
  int stacks, volumes; /* how many of each the caller will allocate */
} cone_trial_request;

typedef struct cone_trial {
  cone_scan *scan;
  cone_geometry *geometry;
  cone_detector detector; /* its rows run across the rotation axis */
  int turned;             /* nonzero if those are the scan's columns */
  int64_t factors[2];     /* the scan's pixels in one of these, across and along the axis */
  int64_t view_count, view_pixels;
  float *views;  /* line integrals */
  float highest; /* of those */
  int is_half_fan;
  int is_truncated; /* the object is wider than the field of view, so the rows are extended */

  cone_orbit orbit;
  cone_grid grid; /* covers the field of view, with its third index along the axis */
  int64_t voxel_count;
  cone_fdk_settings settings; /* with a Hann window */
  int64_t room;               /* the bytes that are left of the memory budget */

  /* Private to trial.c */
  cone_io_stage stage;
  int steps, steps_done;
  void *arrays[8];
  int array_count;
} cone_trial;

/* Reads the views. The trial must not move, and must be closed even after a failure. */
cone_status cone_trial_open(cone_trial *trial, cone_scan *scan, const cone_trial_request *request,
                            cone_error *error);

/* Accepts a zeroed trial. */
void cone_trial_close(cone_trial *trial);

/* Zeroed numbers that count against the budget and last until the trial is closed. NULL, with
 * `error` set, means CONE_OUT_OF_MEMORY. */
float *cone_trial_allocate(cone_trial *trial, int64_t count, cone_error *error);

/* Hands one of those over to the caller, who frees it with cone_io_scan_release. */
void cone_trial_keep(cone_trial *trial, const void *array);

/* Frees the views early. */
void cone_trial_drop_views(cone_trial *trial);

/* How many voxels a voxel of the grid lies inside the radius of the field of view. */
double cone_trial_depth(const cone_trial *trial, int64_t index);

/* Reconstructs the trial's views on its grid, with its settings, and zeros outside that radius. */
cone_status cone_trial_reconstruct(cone_trial *trial, float *volume, cone_error *error);

/* Reconstructs the scan's own views, with its corrections and its ramp, on any grid, in 1/mm. */
cone_status cone_trial_reconstruct_scan(cone_trial *trial, const cone_grid *grid,
                                        const cone_sink *sink, cone_error *error);

/* Takes one projected view. It is called on several threads at once, each with another view. */
typedef void cone_trial_use(void *user, int64_t view, const float *pixels);

/* Projects a volume on the trial's grid through its geometry. */
cone_status cone_trial_project(cone_trial *trial, const float *volume, cone_trial_use *use,
                               void *user, cone_error *error);

#endif
