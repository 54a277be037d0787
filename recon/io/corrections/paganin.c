/* `paganin`: settles the filter's length, and puts the filter between the scan's files and whatever
 * reads them. The length is the first of: `paganin_length`; that of `delta_beta`, with the energy
 * and the distance; and that which the fringes show. */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/fringes.h"
#include "recon/io/corrections/phase_stack.h"
#include "recon/io/corrections/view_steps.h"
#include "recon/io/files/files.h"

#define KEV_MILLIMETRES 1.23984198e-6 /* a photon's energy times its wavelength */
#define LEAST_PIXELS 0.05             /* a shorter filter changes nothing that shows */

enum { DIGITS = 4 };

/* At the rotation axis, in millimetres. */
typedef struct optics {
  int turned;
  double pitch[2]; /* across and along the axis */
  double energy,
      distance; /* 0 if nothing gives them. The distance is a parallel beam's equivalent */
} optics;

static cone_status find_optics(const cone_scan *scan, optics *found, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const cone_options *given = scan->options;
  const double *spacing = data->stack.detector.spacing;
  cone_orbit orbit;
  cone_detector_pose pose;
  CONE_TRY(cone_geometry_get_orbit(data->geometry, &data->stack.detector, &orbit, error));
  CONE_TRY(cone_detector_pose_find(data->geometry, &data->stack.detector, &data->allocator, &pose,
                                   error));
  const double shrink = orbit.pixel_size / spacing[pose.across];
  const cone_vector source = cone_detector_pose_source(&pose, 0);
  const int is_cone = cone_geometry_beam(data->geometry) == CONE_BEAM_CONE;
  *found = (optics){.turned = pose.across,
                    .pitch = {orbit.pixel_size, spacing[1 - pose.across] * shrink},
                    .energy = given->energy.given ? given->energy.value : data->energy,
                    .distance = given->propagation.given ? given->propagation.value * shrink
                                : is_cone ? hypot(source.x, source.y) * fmax(1 - shrink, 0)
                                          : data->propagation};
  return CONE_OK;
}

/* The squared length of the filter for a delta / beta of 1, or 0 if that is not known. */
static double unit_area(const optics *o) {
  return o->energy > 0 ? KEV_MILLIMETRES / o->energy * o->distance / (4 * CONE_PI) : 0;
}

static cone_status length_from_ratio(const optics *o, double ratio, double *length,
                                     cone_error *error) {
  *length = sqrt(ratio * unit_area(o));
  return unit_area(o) > 0 ? CONE_OK
                          : cone_error_set(error, CONE_INVALID_ARGUMENT,
                                           "`delta_beta` needs %s, which the scan does not state",
                                           o->energy > 0 ? "`propagation`" : "`energy`");
}

static cone_status length_from_fringes(cone_scan *scan, const optics *o,
                                       const cone_corrector *corrector, double *length,
                                       cone_error *error) {
  cone_status status = CONE_OK;
  if (cone_io_is_first(&scan->host)) {
    status = cone_measure_fringes(&scan->data.stack, corrector, o->pitch[1] / o->pitch[0], length,
                                  error);
    *length *= o->pitch[0];
  }
  status = cone_io_share(&scan->host, status, length, sizeof *length, error);
  return status == CONE_INVALID_ARGUMENT && error
             ? cone_error_set(error, status, "`paganin`: %s; give `delta_beta` or `paganin_length`",
                              error->message)
             : status;
}

static cone_status tell(cone_scan *scan, const optics *o, double *length, cone_error *error) {
  const cone_logger *logger = &scan->host.logger;
  const double pixels = *length / o->pitch[0];
  if (*length == 0) {
    cone_log(logger, CONE_LOG_NOTICE, "phase: the object's outline has no fringes to remove");
  } else if (unit_area(o) > 0) {
    cone_log(logger, CONE_LOG_NOTICE,
             "phase: a filter of %.3g pixels, for a delta / beta of %.4g at %g keV and %.4g mm",
             pixels, *length * *length / unit_area(o), o->energy, o->distance);
  } else {
    cone_log(logger, CONE_LOG_NOTICE, "phase: a filter of %.3g pixels", pixels);
  }
  return cone_scan_tell_numbers(scan, "paganin_length", length, 1, DIGITS, error);
}

static cone_status settle_length(cone_scan *scan, const optics *o, const cone_corrector *corrector,
                                 double *length, cone_error *error) {
  const cone_options *given = scan->options;
  *length = given->paganin_length.value;
  if (!given->paganin_length.given) {
    CONE_TRY(given->delta_beta.given ? length_from_ratio(o, given->delta_beta.value, length, error)
                                     : length_from_fringes(scan, o, corrector, length, error));
    CONE_TRY(tell(scan, o, length, error));
  }
  const double pixels = *length / o->pitch[0];
  if (pixels > 0 && pixels < LEAST_PIXELS) {
    cone_warn(&scan->host.logger, "phase-filter-idle",
              "Paganin's filter is %.2g pixels long, and so does nothing; check `pixel`, "
              "`delta_beta`, `energy` in keV and `propagation` in mm",
              pixels);
  }
  return pixels <= corrector->hal.columns / 4.0
             ? CONE_OK
             : cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "`paganin`: the filter is %.4g pixels long, over a quarter of the "
                              "detector; check `pixel`, `delta_beta`, `energy` in keV and "
                              "`propagation` in mm",
                              pixels);
}

/* The stack now applies all corrections but the polynomial. */
static void drop_applied(cone_io_scan *data) {
  cone_corrections *corrections = &data->corrections;
  const cone_corrections before = *corrections;
  corrections->polynomial = NULL;
  cone_io_scan_drop_corrections(data);
  corrections->polynomial = before.polynomial;
  corrections->polynomial_terms = before.polynomial_terms;
}

static cone_status install(cone_scan *scan, const optics *o, cone_corrector *corrector,
                           cone_error *error) {
  cone_io_scan *data = &scan->data;
  double length;
  CONE_TRY(settle_length(scan, o, corrector, &length, error));
  if (length == 0) {
    return CONE_OK;
  }
  const cone_paganin filter = {{corrector->hal.columns, corrector->hal.rows},
                               {length / o->pitch[0], length / o->pitch[1]}};
  const int64_t bytes = corrector->bytes;
  CONE_TRY(cone_io_stack_filter_phase(&data->stack, corrector, &filter,
                                      scan->settings.hardware == CONE_HARDWARE_REFERENCE, error));
  data->cache_bytes += bytes;
  drop_applied(data);
  return CONE_OK;
}

cone_status cone_scan_retrieve_phase(cone_scan *scan, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  if (!scan->options->paganin.given) {
    return CONE_OK;
  }
  optics o;
  CONE_TRY(find_optics(scan, &o, error));
  cone_corrections linear = data->corrections;
  linear.polynomial_terms = 0;
  cone_corrector corrector;
  cone_status status =
      cone_corrector_open(&corrector, &linear, &data->stack.detector, data->stack.view_count,
                          o.turned, &data->allocator, error);
  if (status == CONE_OK) {
    status = install(scan, &o, &corrector, error);
  }
  cone_corrector_close(&corrector);
  return status;
}
