/* Tests a geometry against the projections: the order of the views, the arc, the direction of
 * rotation, and the offset and the tilt of the axis.
 *
 * It reads every view of a scan of up to 721, and of a longer one at most 1442, evenly spread,
 * unless the observer asks for all. It reads a second time, without the observer, only if it
 * changes the arc.
 */
#ifndef RECON_CALIBRATION_GEOMETRY_CHECK_H
#define RECON_CALIBRATION_GEOMETRY_CHECK_H

#include "conebeam/calibration.h"
#include "hal/base.h"
#include "recon/calibration/views/view_observer.h"
#include "recon/calibration/views/view_pass.h"

CONE_BEGIN_DECLARATIONS

/* What to do about one part of the geometry. */
typedef enum cone_treatment {
  CONE_VERIFY = 0, /* it was stated: keep it, and warn if the projections contradict it */
  CONE_SEEK,       /* it was assumed: change it if the projections settle it */
  CONE_TRUST,      /* do not test it */
  CONE_OVERRULE    /* it was stated, yet change it as CONE_SEEK does, with a warning */
} cone_treatment;

static inline int cone_is_sought(cone_treatment treatment) {
  return treatment == CONE_SEEK || treatment == CONE_OVERRULE;
}

/* The given geometry in the settings of a scan folder, so that a finding can name the value to
 * type. If the struct is zeroed, findings give changes instead. */
typedef struct cone_turntable_terms {
  int known;
  int clockwise;
  double axis_offset; /* unbinned pixels */
  double binning;     /* unbinned pixels in one of the detector's, across the axis */
  double axis_tilt;   /* degrees */
  double arc_factor; /* the setting `arc` over the arc of the views in use; 0 if it has no effect */
} cone_turntable_terms;

/* The setting `axis_offset` that moves the axis by `offset` of the detector's pixels. */
static inline double cone_turntable_offset(const cone_turntable_terms *terms, double offset) {
  return terms->axis_offset + terms->binning * offset;
}

/* The setting `axis_tilt` that goes with a cone_calibration.tilt. */
static inline double cone_turntable_tilt(const cone_turntable_terms *terms, double tilt) {
  return terms->axis_tilt - tilt * (180 / CONE_PI);
}

/* A zeroed struct verifies everything and says nothing. */
typedef struct cone_geometry_check_settings {
  cone_view_pass_settings pass; /* corrections, threads, memory, allocator and progress */
  cone_logger logger;
  cone_view_observer observer;
  cone_treatment arc, direction, offset, tilt;
  cone_turntable_terms terms;
  int is_moving; /* nonzero if the object is known to move, so that a view may jump from the last */
  int reads_least; /* nonzero reads at most 721 views, and may then miss the middle of a short scan
                    */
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
  cone_calibration change;     /* the parts that were sought; see cone_geometry_check_apply */
  double given_arc, found_arc; /* the number of views times their mean step; 0 if unknown */
  double arc_error;            /* of found_arc */
  int arc_changed;             /* nonzero if found_arc replaces given_arc */
  int is_ambiguous;            /* nonzero if two places of the axis match alike */
  double rivals[2];            /* their offsets */
  int is_shuffled;             /* nonzero if hardly any view continues the one before */
  int64_t jump_count;          /* places where a view does not continue the one before */
  int64_t first_jump[2];       /* the views on both sides of the first */
  int64_t views_read;
  int leans; /* nonzero in laminography, whose tests are those of leaning/search.h */
} cone_geometry_check;

/* Findings go to the logger, on the calling thread. Fails as cone_calibrate does. */
cone_status cone_check_geometry(const cone_geometry *geometry, const cone_detector *detector,
                                const cone_source *source,
                                const cone_geometry_check_settings *settings,
                                cone_geometry_check *check, cone_error *error);

/* Makes the geometry with all that the check changed. *corrected is NULL if that is nothing, and on
 * failure. Otherwise the caller destroys it. */
cone_status cone_geometry_check_apply(const cone_geometry_check *check,
                                      const cone_geometry *geometry, const cone_detector *detector,
                                      cone_geometry **corrected, cone_error *error);

CONE_END_DECLARATIONS

#endif
