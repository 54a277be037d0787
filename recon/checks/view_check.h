/* The check of the views' content. Open it, lend its observer to a pass that reads views anyway,
 * finish it, and close it. It reads for itself only what that pass did not. */
#ifndef RECON_CHECKS_VIEW_CHECK_H
#define RECON_CHECKS_VIEW_CHECK_H

#include "recon/calibration/views/view_observer.h"
#include "recon/calibration/views/view_pass.h"
#include "recon/checks/content.h"

typedef struct cone_view_check {
  cone_view_pass pass;
  cone_fdk_settings settings;
  cone_corrections corrections;
  int64_t view_count;
  cone_digest typical;
  cone_digest *wholes, *bands; /* for each view */
  cone_margins *margins;       /* for each view */
  uint8_t *faults;             /* the result: a cone_view_fault, perhaps with CONE_VIEW_IS_VOID */
  int64_t *views;
  float *numbers;
  int mended; /* as in cone_content; the caller may set it before it finishes the check */
} cone_view_check;

/* The settings of a pass that runs beside a filter with these. */
cone_view_pass_settings cone_pass_settings_of(const cone_fdk_settings *settings);

/* Reads a few views. `settings` must be whole, and the other arguments must outlive the check. On
 * failure it must still be closed. */
cone_status cone_view_check_open(cone_view_check *check, const cone_geometry *geometry,
                                 const cone_detector *detector, const cone_source *source,
                                 const cone_fdk_settings *settings, cone_error *error);

/* Gives another pass its settings, with what is left of the memory, and the observer to call. */
void cone_view_check_lend(cone_view_check *check, cone_view_pass_settings *settings,
                          cone_view_observer *observer);

/* Sets the faults, and warns of what concerns all views. `geometry` may be a corrected one. */
cone_status cone_view_check_finish(cone_view_check *check, const cone_geometry *geometry,
                                   const cone_logger *logger, cone_error *error);

void cone_view_check_close(cone_view_check *check);

/* Gives one warning for each kind of fault. `numbers` is what the user calls each view, or NULL for
 * its index. With `drops_void`, it says that the void views are left out. */
void cone_warn_of_faults(const uint8_t *faults, const int64_t *numbers, int64_t count,
                         int drops_void, const cone_logger *logger);

#endif
