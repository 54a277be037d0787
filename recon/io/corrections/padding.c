/* `pad` auto: takes a coarse copy of the scan, picks the height at which the object passes the
 * detector's ends the most, and has object_fit.c find the object in the slice there. A solver
 * takes only that object's size, since room to spare makes its values too low. */
#include <math.h>

#include "hal/base.h"
#include "recon/base/log.h"
#include "recon/geometry/geometry.h"
#include "recon/io/corrections/coarse_views.h"
#include "recon/io/corrections/estimated.h"
#include "recon/io/corrections/object_fit.h"
#include "recon/io/corrections/view_steps.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"
#include "recon/io/scan/methods/free_orbit.h"

/* An odd number of views keeps those of a parallel beam from falling on each other's lines. */
enum { COLUMNS = 96, ROWS = 32, VIEWS = 127, DIGITS = 4, FIT_MEMORY = 16 << 20 };

#define DEGREES (180 / CONE_PI)
/* Ends of rows that average less than this share of their peaks show only air. */
#define LEAST_OVERHANG 0.002
/* What the near end counts for if the detector is shifted, since half-fan weights may hide it. */
#define NEAR_END_WEIGHT 0.1
/* The share of the rows, about the middle, among which the slice is chosen. */
#define CENTRAL_SHARE 0.85
/* The turns of a helix that the fit takes. */
#define STRETCH_TURNS 1.5
/* The first guess is an object whose longest chord is this many radii of the field. */
#define GUESSED_CHORD 3.0
/* A solver's padding is at most this, which makes its grid three times as wide as the field. */
#define GREATEST_ROOM 1.0
/* With less than these, as in laminography, FDK's slice does not tell the object's attenuation, and
 * a solver keeps the unfitted padding. On rods, 20 views serve and 8 do not. */
#define LEAST_ARC (0.9 * CONE_PI)
#define LEAST_VIEWS 16

typedef struct row_summary {
  double ends, peak, lower_end; /* means over the views */
} row_summary;

static row_summary summarise(const cone_coarse_views *coarse, int64_t row,
                             const double weights[2]) {
  row_summary mean = {0};
  double first = 0, last = 0;
  for (int64_t view = 0; view < coarse->count; ++view) {
    const float *pixels = coarse->pixels + (view * coarse->rows + row) * coarse->columns;
    float peak = 0;
    for (int64_t column = 0; column < coarse->columns; ++column) {
      peak = fmaxf(peak, pixels[column]);
    }
    first += pixels[0] / (double)coarse->count;
    last += pixels[coarse->columns - 1] / (double)coarse->count;
    mean.peak += peak / (double)coarse->count;
  }
  mean.ends = weights[0] * first + weights[1] * last;
  mean.lower_end = fmin(first, last);
  return mean;
}

/* The coarse row in which the object overhangs the most, or one nearer the middle that comes close.
 */
static int64_t choose_row(const cone_coarse_views *coarse, row_summary *chosen) {
  const int across = coarse->pose.across;
  double axis[2], best = -INFINITY;
  cone_detector_pose_axis_pixel(&coarse->pose, 0, (cone_pose_change){0}, axis);
  const double place = (axis[across] + 0.5) / (double)coarse->pose.detector.size[across];
  const double weights[2] = {place < 0.45 ? NEAR_END_WEIGHT : 1,
                             place > 0.55 ? NEAR_END_WEIGHT : 1};
  int64_t found = 0;
  for (int64_t row = 0; row < coarse->rows; ++row) {
    const double offset = (double)(2 * row + 1) / (double)coarse->rows - 1;
    const row_summary mean = summarise(coarse, row, weights);
    const double score = mean.ends * (1 - offset * offset / 2);
    if (fabs(offset) < CENTRAL_SHARE && score > best) {
      best = score;
      found = row;
      *chosen = mean;
    }
  }
  return found;
}

/* Where a coarse row crosses the axis, from the middle of the field. */
static double height_of(const cone_coarse_views *coarse, const cone_orbit *orbit, int64_t row) {
  const int along = 1 - coarse->pose.across;
  const cone_pose pose = cone_detector_pose_in_view(&coarse->pose, 0, (cone_pose_change){0});
  const cone_vector centre = cone_vector_load(orbit->field_centre);
  double here[2], above[2];
  cone_detector_pose_project(&coarse->pose, &pose, centre, here);
  cone_detector_pose_project(&coarse->pose, &pose,
                             cone_step(centre, orbit->pixel_size, cone_vector_load(orbit->axis)),
                             above);
  const double pixel =
      ((double)row + 0.5) * (double)coarse->pose.detector.size[along] / (double)coarse->rows - 0.5;
  return orbit->pixel_size * (pixel - here[along]) / (above[along] - here[along]) -
         (orbit->field_bottom + orbit->field_top) / 2;
}

static int is_cancelled(void *user, double fraction) {
  (void)fraction;
  return cone_io_check_cancel(user, NULL) != CONE_OK;
}

/* The scan's weights, on one thread of the CPU, so that every device gets the same object. */
static cone_fdk_settings fit_settings(cone_scan *scan) {
  cone_fdk_settings settings;
  cone_fdk_default_settings(&settings);
  settings.window = CONE_WINDOW_HANN;
  settings.displaced_detector = scan->settings.displaced_detector && !scan->half_fan_is_needless;
  settings.short_scan_gap = scan->settings.short_scan_gap;
  settings.rtk_weights = scan->settings.rtk_weights;
  settings.hardware = CONE_HARDWARE_CPU;
  settings.threads = 1;
  settings.host_memory = FIT_MEMORY;
  settings.allocator = scan->settings.allocator;
  settings.progress = (cone_progress){&scan->host, is_cancelled};
  return settings;
}

/* The object's mean radius follows from its chords at the rim of the field, and from its longest
 * ones. The first is too large if it is mostly inside the field, and the second if it holds metal.
 */
static double room_for(const cone_object_fit *fit, const row_summary *mean) {
  const cone_padding_object *object = &fit->settings.padding_object;
  if (!(object->attenuation > 0)) {
    return 0;
  }
  const double radius = fmin(hypot(fit->radius, mean->lower_end / (2 * object->attenuation)),
                             mean->peak / (2 * object->attenuation));
  const double reach =
      radius * sqrt(fmax(object->aspect, 1 / object->aspect)) + hypot(object->x, object->y);
  return fmin(fmax(ceil(50 * (reach / fit->radius - 1)), 1) / 100, GREATEST_ROOM);
}

static cone_status fit_coarse(cone_scan *scan, const cone_coarse_views *coarse,
                              const cone_geometry *geometry, cone_error *error) {
  row_summary mean = {0};
  const int64_t row = choose_row(coarse, &mean);
  if (!(mean.peak > 0 && mean.ends > LEAST_OVERHANG * mean.peak)) {
    return CONE_OK;
  }
  cone_object_fit fit = {.geometry = geometry,
                         .detector = cone_coarse_detector(coarse),
                         .views = cone_coarse_image(coarse),
                         .settings = fit_settings(scan)};
  cone_orbit orbit;
  CONE_TRY(cone_geometry_get_orbit(geometry, &fit.detector, &orbit, error));
  fit.radius = orbit.field_radius;
  fit.attenuation = mean.peak / (GUESSED_CHORD * fit.radius);
  const double height = coarse->pose.is_helical ? 0 : height_of(coarse, &orbit, row);
  CONE_TRY(cone_slice_grid(&orbit, height, CONE_FIT_SIDE, 2 * fit.radius / CONE_FIT_SIDE, &fit.grid,
                           error));
  CONE_TRY(cone_fit_object(&fit, error));

  /* The centre is rounded to a hundredth of the field at most, so that none prints as 1e-05. */
  const cone_padding_object *object = &fit.settings.padding_object;
  const double unit = pow(10, floor(log10(fit.radius)) - 2), aspect = rint(100 * object->aspect);
  scan->fitted_padding =
      (cone_fitted_padding){.length = fit.settings.padding,
                            .object = {object->attenuation, unit * rint(object->x / unit) + 0.0,
                                       unit * rint(object->y / unit) + 0.0, aspect / 100,
                                       aspect == 100 ? 0 : rint(object->angle * DEGREES) + 0.0}};
  const int is_told = !coarse->pose.leans && orbit.arc >= LEAST_ARC && coarse->count >= LEAST_VIEWS;
  scan->fitted_padding.room = is_told ? room_for(&fit, &mean) : scan->settings.padding;
  return CONE_OK;
}

/* A slice of a helix needs only the views about it, and needs those close together. This takes them
 * about the view whose ends overhang the most. */
static void choose_stretch(cone_coarse_views *coarse, int64_t all, int64_t views[VIEWS]) {
  int64_t widest = 0;
  double most = -INFINITY, turns = 0;
  for (int64_t k = 0; k < coarse->count; ++k) {
    const float *row = coarse->pixels + (k * coarse->rows + coarse->rows / 2) * coarse->columns;
    const double offset = (double)(2 * k + 1) / (double)coarse->count - 1;
    const double score = (row[0] + row[coarse->columns - 1]) * (1 - offset * offset / 2);
    widest = score > most ? views[k] : widest;
    most = fmax(most, score);
  }
  for (int64_t view = 1; view < all; ++view) {
    turns += cone_detector_pose_turns_to(&coarse->pose, view);
  }
  const int64_t span = (int64_t)((double)all * fmin(STRETCH_TURNS / turns, 1));
  const int64_t stride = cone_max(cone_divide_up(span, VIEWS), 1);
  const int64_t first = cone_min(cone_max(widest - span / 2, 0), all - span);
  coarse->count = cone_divide_up(span, stride);
  for (int64_t k = 0; k < coarse->count; ++k) {
    views[k] = first + k * stride;
  }
}

static cone_status read_coarse(cone_scan *scan, cone_coarse_views *coarse, cone_error *error) {
  cone_io_scan_release(&scan->data, coarse->pixels);
  coarse->pixels = NULL;
  return cone_scan_read_coarse(scan, &scan->data.corrections, "fitting the padding", coarse, error);
}

static cone_status estimate(cone_scan *scan, cone_error *error) {
  const cone_io_scan *data = &scan->data;
  const int64_t all = data->stack.view_count;
  int64_t views[VIEWS] = {0};
  cone_coarse_views coarse = {
      .views = views, .count = cone_min(all, VIEWS), .columns = COLUMNS, .rows = ROWS};
  for (int64_t k = 0; k < coarse.count; ++k) {
    views[k] = k * (all - 1) / cone_max(coarse.count - 1, 1);
  }
  cone_geometry *geometry = NULL;
  cone_status status = read_coarse(scan, &coarse, error);
  if (status == CONE_OK && coarse.pose.is_helical) {
    choose_stretch(&coarse, all, views);
    status = read_coarse(scan, &coarse, error);
  }
  if (status == CONE_OK) {
    status = cone_geometry_select(data->geometry, views, coarse.count, &geometry, error);
  }
  if (status == CONE_OK) {
    status = fit_coarse(scan, &coarse, geometry, error);
  }
  cone_io_scan_release(data, coarse.pixels);
  cone_geometry_destroy(geometry);
  return status;
}

void cone_scan_apply_padding(cone_scan *scan) {
  const cone_fitted_padding *found = &scan->fitted_padding;
  if (!scan->options->pad.is_auto || !found->is_known) {
    return;
  }
  if (cone_options_ask_for_solver(scan->options)) {
    scan->settings.padding = found->room;
  } else {
    cone_options_pad(found->length, found->object, &scan->settings);
  }
}

static cone_status tell(cone_scan *scan, cone_error *error) {
  cone_fitted_padding *found = &scan->fitted_padding;
  if (found->length == 0) {
    cone_log(&scan->host.logger, CONE_LOG_NOTICE, "the object stays within the detector");
  }
  json_object_del(scan->estimates, "pad_object");
  CONE_TRY(cone_scan_tell_numbers(scan, "pad", &scan->settings.padding, 1, DIGITS, error));
  const int32_t count = sizeof found->object / sizeof *found->object;
  return found->length > 0 && !found->is_for_solver
             ? cone_scan_tell_numbers(scan, "pad_object", found->object, count, DIGITS, error)
             : CONE_OK;
}

cone_status cone_scan_fit_padding(cone_scan *scan, cone_error *error) {
  cone_fitted_padding *found = &scan->fitted_padding;
  const int is_for_solver = cone_options_ask_for_solver(scan->options);
  if (!scan->options->pad.is_auto || (found->is_known && found->is_for_solver == is_for_solver) ||
      cone_scan_has_free_orbit(scan)) {
    return CONE_OK;
  }
  if (!found->is_known) {
    const cone_status status = cone_io_is_first(&scan->host) ? estimate(scan, error) : CONE_OK;
    CONE_TRY(cone_io_blame("`pad` auto",
                           cone_io_share(&scan->host, status, found, sizeof *found, error), error));
  }
  found->is_known = 1;
  found->is_for_solver = is_for_solver;
  cone_scan_apply_padding(scan);
  return tell(scan, error);
}
