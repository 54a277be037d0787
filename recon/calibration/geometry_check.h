/* Tests a geometry against the projections: the order of the views, the arc, the direction of
 * rotation, and the offset and the tilt of the axis. It reads at most 721 views, once each.
 */
#ifndef RECON_CALIBRATION_GEOMETRY_CHECK_H
#define RECON_CALIBRATION_GEOMETRY_CHECK_H

#include "conebeam/calibration.h"
#include "recon/calibration/view_pass.h"

CONE_BEGIN_DECLARATIONS

/* A whole view, while the pass holds it. */
typedef struct cone_seen_view {
  int64_t index;               /* in the geometry */
  const void *readings;        /* packed, as the source gave them and of its type */
  const float *line_integrals; /* `rows` of `columns`; a row runs across the rotation axis */
  int64_t columns, rows;
  int turned;     /* nonzero if the line integrals are transposed against the readings */
  int32_t worker; /* below CONE_VIEW_PASS_THREADS; no two calls at one time have the same */
} cone_seen_view;

/* `see` is called once for each view that is read, on several threads at once and in no order. It
 * returns nonzero for a view that is damaged, which the tests of the geometry then leave out. */
typedef struct cone_view_observer {
  void *user;
  int (*see)(void *user, const cone_seen_view *view);
} cone_view_observer;

/* What to do about one part of the geometry. */
typedef enum cone_treatment {
  CONE_VERIFY = 0, /* it was stated: keep it, and warn if the projections contradict it */
  CONE_SEEK,       /* it was assumed: change it if the projections settle it */
  CONE_TRUST       /* do not test it */
} cone_treatment;

/* The given geometry in the settings of a scan folder, so that a finding can name the value to
 * type. If the struct is zeroed, findings give changes instead. */
typedef struct cone_turntable_terms {
  int known;
  int clockwise;
  double axis_offset; /* unbinned pixels */
  double binning;     /* unbinned pixels in one of the detector's, across the axis */
  double axis_tilt;   /* degrees */
  double tilt_sign;   /* of the change of axis_tilt, for a positive cone_calibration.tilt */
  double arc_factor;  /* the setting `arc` over the arc of the views that are in use */
} cone_turntable_terms;

/* A zeroed struct verifies everything and says nothing. */
typedef struct cone_geometry_check_settings {
  cone_view_pass_settings pass; /* corrections, threads, memory, allocator and progress */
  cone_logger logger;
  cone_view_observer observer;
  cone_treatment arc, direction, offset, tilt;
  cone_turntable_terms terms;
} cone_geometry_check_settings;

typedef enum cone_verdict {
  CONE_UNTOLD = 0, /* the projections do not tell, or it was not tested */
  CONE_CONFIRMED,  /* as given, or too near that to harm the volume */
  CONE_DOUBTED,    /* the projections speak against it, but do not settle another value */
  CONE_REFUTED     /* the projections settle another value */
} cone_verdict;

typedef struct cone_geometry_check {
  cone_verdict order, arc, direction, offset, tilt;
  cone_calibration measured;   /* all that was found, whatever its treatment */
  cone_calibration change;     /* the parts that were sought, for cone_calibration_apply */
  double given_arc, found_arc; /* the number of views times their step; 0 if the steps are uneven */
  int64_t jump_count;          /* places where a view does not continue the one before */
  int64_t first_jump[2];       /* the views on both sides of the first */
  int64_t views_read;
} cone_geometry_check;

/* Findings go to the logger, on the calling thread. Fails as cone_calibrate does. */
cone_status cone_check_geometry(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_source *source,
                                const cone_geometry_check_settings *settings,
                                cone_geometry_check *check, cone_error *error);

CONE_END_DECLARATIONS

#endif
