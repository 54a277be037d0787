/* What a cone_scan holds, and the steps that fill it. prepare.c puts the steps in order. */
#ifndef RECON_IO_SCAN_SCAN_H
#define RECON_IO_SCAN_SCAN_H

#include "conebeam/io/scan.h"
#include "hal/os/pool.h"
#include "recon/calibration/views/view_observer.h"
#include "recon/calibration/views/view_pass.h"
#include "recon/io/host/host.h"
#include "recon/io/host/open_devices.h"
#include "recon/io/live/arrivals.h"
#include "recon/io/live/live_scan.h"
#include "recon/io/options/options.h"
#include "recon/io/scan/data.h"

/* The devices that are being opened for a job. */
typedef struct cone_early_start {
  hal_pool *thread;   /* while it may be at work */
  cone_setting named; /* the indices of `device` */
  cone_open_devices devices;
} cone_early_start;

/* The sums for the ring map, if the checks' pass has taken them, and how it read the views. */
typedef struct cone_shared_rings {
  struct cone_ring_estimate *sums;
  cone_corrections corrections;
  const void *source; /* its `user` */
} cone_shared_rings;

/* The heights of the volume, in mm, over which one part of a connected scan fades into the next. */
typedef struct cone_seam {
  double height, width;
} cone_seam;

/* A point p of the whole volume is at R(angle) p + shift in a part's own world. R turns about z. */
typedef struct cone_part_place {
  double angle, shift[3];
  cone_seam seams[2]; /* below and above it; infinitely far at the ends */
} cone_part_place;

/* What `pad` auto has found, as the numbers of `pad` and `pad_object`. */
typedef struct cone_fitted_padding {
  int is_known;
  int is_for_solver; /* whether the numbers that were last told are a solver's */
  double length, object[5];
  double room; /* a solver's `pad`, which just holds that object */
} cone_fitted_padding;

struct cone_scan {
  cone_io_host host;
  char *folder; /* or NULL if the settings name the files */
  cone_options *options;
  cone_early_start early_start;

  /* From opening */
  cone_io_scan data;
  cone_io_live_scan *live; /* under `watch`, where it is the source of the stack */
  cone_orbit field;        /* that a folder's grid is made to cover */
  cone_grid grid;          /* of the output */
  cone_grid volume_grid; /* before `region` and `slices`; under `method` project, that of `input` */
  cone_fdk_settings settings;
  int64_t *view_numbers;      /* what `skip_views` calls each view */
  int64_t numbered_views;     /* how many it knows, with those that are left out */
  int64_t series_size;        /* the files that are named like the last view */
  cone_io_file_stamp *stamps; /* of each input */
  cone_io_file_list arrived;  /* under `watch`: the views' files, once they are confirmed */

  /* A connected scan; see parts.h */
  cone_scan **later_parts;
  int64_t later_count;
  cone_scan *whole;      /* NULL unless this is one of those. It then has no grid */
  cone_part_place place; /* from preparing */

  /* From preparing */
  enum { CONE_SCAN_OPEN, CONE_SCAN_PREPARED, CONE_SCAN_FAILED } state;

  cone_calibration calibration; /* its struct_size is 0 unless the axis was sought */
  json_t *estimates;            /* see recon/io/corrections/estimated.h; NULL while there is none */
  cone_shared_rings shared_rings;
  cone_fitted_padding fitted_padding;
  struct cone_metal_voxels *metal; /* that a job puts back, or NULL; from data.allocator */
  int held_doubts; /* that the checks keep until `drift` has moved the views; see axis.c */
  int half_fan_is_needless;
  int is_unchecked; /* the checks did not fit in the memory budget */
  int is_in_phase;  /* a job is that of one of the `phases`, and not of them all */
  int must_reopen;  /* under `watch`: the finished folder is another scan than was opened */

  double seconds; /* that opening and preparing took */
};

typedef cone_status cone_scan_step(cone_scan *scan, cone_error *error);

/* early_start.c. The caller of the second closes the devices when it has no more use for them. */
void cone_scan_start_devices(cone_scan *scan);
cone_open_devices *cone_scan_wait_for_devices(cone_scan *scan);

/* views.c */
cone_scan_step cone_scan_cache_views;
cone_scan_step cone_scan_open_views;
cone_scan_step cone_scan_check_view_count;

/* inputs.c */
cone_scan_step cone_scan_protect_inputs;
cone_scan_step cone_scan_stamp_inputs;

/* Call it once the views have been read. Fails unless the files are as they were when the scan was
 * opened, or under `watch` when each was read. */
cone_scan_step cone_scan_confirm;

/* readings.c */
cone_scan_step cone_scan_load_flats;
cone_scan_step cone_scan_place_pixels;
cone_scan_step cone_scan_set_levels;
cone_scan_step cone_scan_resample;
cone_scan_step cone_scan_remove_scatter;
cone_scan_step cone_scan_correct_line_integrals;
cone_scan_step cone_scan_bin;

/* mirror.c */
cone_scan_step cone_scan_mirror;

/* orbit.c */
cone_scan_step cone_scan_shape_orbit;

/* grid.c */
cone_scan_step cone_scan_cover_field;
cone_scan_step cone_scan_follow_field;

/* skipped_views.c. The second leaves out each view whose mark has a bit of `mask`. */
cone_scan_step cone_scan_skip_views;
cone_status cone_scan_leave_out(cone_scan *scan, const uint8_t *marks, int mask, cone_error *error);

/* checks.c. The second fails under `strict` if a check has warned so far. */
cone_scan_step cone_scan_check_views;
cone_status cone_scan_heed_strict(const cone_scan *scan, cone_error *error);

/* checks.c: a budget that holds the reconstruction is no error, even if it does not hold a check.
 */
cone_status cone_scan_excuse_check(cone_scan *scan, cone_status status);

/* axis.c. The first reads views with the settings of `pass`, and shows each to the observer. */
cone_status cone_scan_find_axis(cone_scan *scan, const cone_view_pass_settings *pass,
                                const cone_view_observer *observer, cone_error *error);
cone_scan_step cone_scan_defer_axis;
cone_scan_step cone_scan_verify_again; /* once `drift` has moved the views */

/* finished_folder.c: sets *differs if the folder now has other metadata, flats or angles. */
cone_status cone_scan_compare_with_finished(cone_scan *scan, int *differs, cone_error *error);

/* Takes back `watch` and the settings that go with it. */
void cone_options_stop_watching(cone_options *options);

/* estimates.c */
cone_scan_step cone_scan_estimate_open_beams;
cone_scan_step cone_scan_map_rings;
cone_scan_step cone_scan_choose_weights;

/* estimates.c: lets a pass with these settings take the sums for the ring map, if it can. The
 * second call frees them. */
void cone_scan_share_rings(cone_scan *scan, cone_view_pass_settings *pass,
                           cone_view_observer *observer);
void cone_scan_drop_shared_rings(cone_scan *scan);

/* recon/io/corrections/trials */
cone_scan_step cone_scan_load_shifts;
cone_scan_step cone_scan_correct_drift;
cone_scan_step cone_scan_estimate_hardening;
cone_scan_step cone_scan_reduce_metal;

/* prepare.c: drops what the scan had, and takes the steps of opening. */
cone_scan_step cone_scan_start;

/* How many stored pixels make one of the detector's: along an index, and across the rotation axis.
 */
double cone_scan_binning(const cone_scan *scan, int index);
double cone_scan_binning_across(const cone_scan *scan);

/* Sets scan->settings from the options and from what has been estimated. */
void cone_scan_set_filter(cone_scan *scan);

/* Frees all that opening and preparing made. */
void cone_scan_drop(cone_scan *scan);

/* Lists all that the scan and its job read: its metadata, its views, then the images of a method.
 * Free the list even on failure. */
cone_status cone_scan_list_inputs(const cone_scan *scan, cone_io_file_list *inputs,
                                  cone_error *error);

/* For reports: what calibration found, or JSON's null. */
json_t *cone_scan_report_calibration(const cone_scan *scan);

/* Amends *grid about its centre. If its size is 0, starts from 256 voxels of 1 mm about the origin.
 */
cone_status cone_options_amend_grid(const cone_options *options, cone_grid *grid,
                                    cone_error *error);

#endif
