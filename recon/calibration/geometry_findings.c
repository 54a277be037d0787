#include "recon/calibration/geometry_findings.h"

#include <inttypes.h>

#include "recon/base/log.h"

#define DEGREES (180 / CONE_PI)
/* An arc that is less sure than this is still taken, but with a warning. */
#define SETTLED_ARC_ERROR (1.5 / DEGREES)

/* How near a whole number of turns an arc must be to look like passes over one turn. */
#define PASS_TOLERANCE 0.05

typedef cone_geometry_check_settings settings_type;

/* Rounds to two decimals, so that no "-0.00" is printed. */
static double tidy(double value) {
  return round(100 * value) / 100 + 0.0;
}

/* Whether a finding on the arc or the order already explains why other things are not told. */
static int has_other_cause(const cone_geometry_check *check) {
  return check->is_shuffled || (check->arc == CONE_REFUTED && !check->arc_changed);
}

static void log_order(const cone_geometry_check *check, const settings_type *settings) {
  if (check->order != CONE_REFUTED) {
    return;
  }
  if (check->is_shuffled) {
    cone_warn(&settings->logger, "view-order",
              "the views are not in the order of their angles: they resemble distant views more "
              "than their neighbours. Check how the files sort, or list each view's angle in "
              "`angles`");
    return;
  }
  cone_warn(&settings->logger, "view-order",
            "view %" PRId64 " does not continue view %" PRId64 " (%" PRId64
            " such %s): views are out of order or missing, or the object moved. Check how the "
            "files sort, or list each view's angle in `angles`",
            check->first_jump[1], check->first_jump[0], check->jump_count,
            check->jump_count > 1 ? "jumps" : "jump");
}

/* A scanner that takes every second view in a second turn stores a scan that seems to go round
 * twice. */
static void log_passes(const cone_geometry_check *check, const settings_type *settings) {
  if (check->arc != CONE_REFUTED || check->arc_changed) {
    return;
  }
  const double ratio = check->found_arc / check->given_arc, passes = round(ratio);
  if (passes >= 2 && fabs(ratio - passes) < PASS_TOLERANCE && check->given_arc > 1.9 * CONE_PI) {
    cone_warn(&settings->logger, "view-order",
              "the views go round %.0f times. If they are interleaved passes over one turn, list "
              "each view's angle in `angles`",
              passes);
  }
}

static void log_arc(const cone_geometry_check *check, const settings_type *settings) {
  const cone_logger *logger = &settings->logger;
  const int has_setting = settings->terms.arc_factor != 0;
  const double factor = has_setting ? settings->terms.arc_factor : 1;
  const double given = tidy(check->given_arc * DEGREES * factor);
  const double found = tidy(check->found_arc * DEGREES * factor);
  const double error = ceil(10 * check->arc_error * DEGREES * fabs(factor)) / 10;
  if (check->arc_changed && check->arc_error <= SETTLED_ARC_ERROR) {
    cone_notice(logger, "arc-corrected",
                "the views cover an arc of %g degrees, not the %g that was assumed, and are taken "
                "so (`arc` %g)",
                fabs(found), fabs(given), found);
  } else if (check->arc_changed) {
    cone_warn(
        logger, "arc-corrected",
        "the views do not cover the %g degrees that were assumed. They are taken as an arc of "
        "%g, which may be off by %g; give the true one in `arc`",
        fabs(given), fabs(found), error);
  } else if (check->arc == CONE_REFUTED && has_setting) {
    cone_warn(logger, "wrong-arc",
              "opposite rays match for an arc of %g +/- %g degrees, not the %g that is used; give "
              "`arc` %g",
              fabs(found), error, fabs(given), found);
  } else if (check->arc == CONE_REFUTED) {
    cone_warn(logger, "wrong-arc",
              "opposite rays match for an arc of %g +/- %g degrees, but the geometry has %g; "
              "correct its angles",
              found, error, given);
  } else if (check->arc == CONE_DOUBTED) {
    cone_warn(logger, "wrong-arc",
              "opposite rays do not match for an arc of %g degrees, and no other arc is settled. "
              "Check %s, and whether the object moved",
              fabs(given),
              has_setting ? "`arc`, `axis`, the distances and the order of the views"
                          : "the geometry's angles and distances, the order of the views");
  }
}

static void log_direction(const cone_geometry_check *check, const settings_type *settings,
                          cone_beam beam) {
  const cone_logger *logger = &settings->logger;
  const double ratio = check->measured.direction_ratio;
  const char *other = settings->terms.clockwise ? "`counterclockwise`" : "`clockwise`";
  const char *verb = settings->terms.known ? "give " : "negate the geometry's angles";
  const char *setting = settings->terms.known ? other : "";
  if (check->change.reversed) {
    (settings->direction == CONE_OVERRULE ? cone_warn : cone_notice)(
        logger, "direction-reversed",
        "the scan turns the other way than was %s, and is taken that way: opposite rays match %.1f "
        "times better in that direction (%s%s`keep_direction` prevents this)",
        settings->direction == CONE_OVERRULE ? "given" : "assumed", ratio, setting,
        settings->terms.known ? " states it; " : "");
  } else if (check->direction == CONE_REFUTED) {
    cone_warn(logger, "wrong-direction",
              "the scan turns the other way than was given: opposite rays match %.1f times better "
              "in that direction; %s%s",
              ratio, verb, setting);
  } else if (check->direction == CONE_DOUBTED) {
    cone_warn(
        logger, "wrong-direction",
        "the projections do not tell the direction of rotation for sure, and the given one is "
        "kept. The other matches %.1f times better, which an axis that drifts can also cause. "
        "If the volume is mirrored or blurred, %s%s",
        1 / ratio, verb, setting);
  } else if (check->direction == CONE_UNTOLD && settings->direction == CONE_SEEK && check->leans) {
    cone_warn(logger, "direction-untold",
              "the projections do not tell the direction of rotation, and under a leaning axis the "
              "wrong one blurs the volume; give `clockwise` or `counterclockwise`");
  } else if (check->direction == CONE_UNTOLD && settings->direction == CONE_SEEK &&
             beam == CONE_BEAM_CONE && check->measured.offset_found && !has_other_cause(check)) {
    cone_notice(logger, "direction-untold",
                "the projections do not tell the direction of rotation; the given one is kept, and "
                "the volume is mirrored if that is wrong (then %s%s)",
                verb, setting);
  }
}

static void log_offset(const cone_geometry_check *check, const settings_type *settings) {
  const cone_logger *logger = &settings->logger;
  const cone_turntable_terms *terms = &settings->terms;
  const cone_calibration *found = &check->measured;
  const int is_sought = cone_is_sought(settings->offset);
  if (check->is_ambiguous && (is_sought || check->offset == CONE_DOUBTED)) {
    const double *rivals = check->rivals;
    cone_warn(logger, "axis-ambiguous",
              "opposite rays match about as well for two places of the rotation axis, %s %.2f and "
              "%.2f; the given geometry is kept. Compare slices at both",
              terms->known ? "at `axis_offset`" : "in pixels from the given one",
              tidy(terms->known ? cone_turntable_offset(terms, rivals[0]) : rivals[0]),
              tidy(terms->known ? cone_turntable_offset(terms, rivals[1]) : rivals[1]));
  } else if (is_sought && !found->offset_found && !has_other_cause(check)) {
    cone_warn(logger, "axis-untold",
              "the projections do not tell where the rotation axis is (opposite rays agree by "
              "%.0f %%); the given geometry is kept%s",
              100 * found->agreement, terms->known ? ". Check `axis`, or give `axis_offset`" : "");
  } else if (!is_sought && check->offset == CONE_REFUTED && terms->known) {
    cone_warn(
        logger, "wrong-axis",
        "the rotation axis is %.2f pixels from where it was given; give `axis_offset` %.2f, or "
        "`auto_centre`",
        fabs(found->offset) * terms->binning, tidy(cone_turntable_offset(terms, found->offset)));
  } else if (!is_sought && check->offset == CONE_REFUTED) {
    cone_warn(logger, "wrong-axis",
              "the rotation axis is at %s %.2f, %+.2f pixels from where the geometry has it; "
              "`auto_centre` corrects that",
              found->across ? "row" : "column", found->axis_pixel[found->across], found->offset);
  }
}

static void log_tilt(const cone_geometry_check *check, const settings_type *settings) {
  const double tilt = check->measured.tilt;
  const char *sense = tilt > 0 ? "anticlockwise" : "clockwise";
  if (cone_is_sought(settings->tilt) || check->tilt != CONE_REFUTED) {
    return;
  }
  if (settings->terms.known) {
    cone_warn(
        &settings->logger, "wrong-tilt",
        "the rotation axis has a tilt of %.2f degrees %s from the given one; give `axis_tilt` "
        "%.2f, or `auto_centre`",
        fabs(tilt) * DEGREES, sense, tidy(cone_turntable_tilt(&settings->terms, tilt)));
  } else {
    cone_warn(&settings->logger, "wrong-tilt",
              "the rotation axis has a tilt of %.2f degrees %s from the geometry's; `auto_centre` "
              "corrects that",
              fabs(tilt) * DEGREES, sense);
  }
}

void cone_log_geometry_findings(const cone_geometry_check *check,
                                const cone_geometry_check_settings *settings, cone_beam beam) {
  log_order(check, settings);
  log_arc(check, settings);
  log_passes(check, settings);
  log_direction(check, settings, beam);
  log_offset(check, settings);
  log_tilt(check, settings);
}
