/* The angle that each view stands for, and whether the scan is a short one. */
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/log.h"
#include "recon/geometry/acquisition.h"
#include "recon/geometry/weights.h"

#define TURN (2 * CONE_PI)
#define DEGREES (180 / CONE_PI)
/* Angles that differ by less than this are equal but for rounding. */
#define ANGLE_TOLERANCE 1e-9
/* A parallel scan with a wider hole than this is no full turn. */
#define PARALLEL_HOLE (CONE_PI / 3)

typedef struct ranked_view {
  double angle;
  int64_t index;
} ranked_view;

/* Views in order of an angle, round a circle of `period`. */
typedef struct ring {
  ranked_view *views;
  int64_t count;
  double period;
} ring;

static int compare(const void *left, const void *right) {
  const ranked_view *a = left;
  const ranked_view *b = right;
  if (a->angle != b->angle) {
    return a->angle < b->angle ? -1 : 1;
  }
  return (a->index > b->index) - (a->index < b->index);
}

static void arrange(ring *order, const cone_acquisition *acquisition, int by_gantry,
                    double period) {
  order->period = period;
  for (int64_t k = 0; k < order->count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    const double angle = by_gantry ? view->gantry_angle : view->source_angle;
    order->views[k] = (ranked_view){angle - period * floor(angle / period), k};
  }
  qsort(order->views, (size_t)order->count, sizeof *order->views, compare);
}

/* The angle from the view before `rank` to it. Ranks wrap round. */
static double gap_before(const ring *order, int64_t rank) {
  rank %= order->count;
  return rank ? order->views[rank].angle - order->views[rank - 1].angle
              : order->views[0].angle - order->views[order->count - 1].angle + order->period;
}

/* The rank that ends the largest gap. Among equal gaps the view's number decides, not rounding. */
static int64_t after_largest_gap(const ring *order) {
  int64_t best = 0;
  for (int64_t rank = 1; rank < order->count; ++rank) {
    const double excess = gap_before(order, rank) - gap_before(order, best);
    if (excess > ANGLE_TOLERANCE ||
        (excess > -ANGLE_TOLERANCE && order->views[rank].index < order->views[best].index)) {
      best = rank;
    }
  }
  return best;
}

/* Gives each view half the angle between its neighbours, times `factor`. The gap that ends at rank
 * `skipped` counts as nothing; -1 skips none. */
static void share_out(const ring *order, cone_acquisition *acquisition, int64_t skipped,
                      double factor) {
  for (int64_t rank = 0; rank < order->count; ++rank) {
    const double before = rank == skipped ? 0 : gap_before(order, rank);
    const double after = (rank + 1) % order->count == skipped ? 0 : gap_before(order, rank + 1);
    acquisition->views[order->views[rank].index].gap = factor * (before + after) / 2;
  }
}

/* Half the fan on the detector's narrow side, in the view where that is widest. */
static double half_fan(const cone_acquisition *acquisition) {
  double widest = 0;
  for (int64_t k = 0; k < acquisition->view_count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    widest = fmax(widest, fmin(fabs(cone_fan_angle(acquisition, view, 0)),
                               fabs(cone_fan_angle(acquisition, view, acquisition->columns - 1))));
  }
  return widest;
}

static void warn_of_missing_angle(const cone_fdk_settings *settings, double arc, double needed) {
  cone_log(&settings->logger, CONE_LOG_WARNING,
           "the scan covers %.1f degrees but needs %.1f; the missing %.1f degrees will leave "
           "streaks and shading",
           arc * DEGREES, needed * DEGREES, (needed - arc) * DEGREES);
}

static void find_cone_gaps(ring *order, cone_acquisition *acquisition,
                           const cone_fdk_settings *settings) {
  const double arc = acquisition->arc;
  const int has_hole = TURN - arc >= settings->short_scan_gap - ANGLE_TOLERANCE;
  const double needed = CONE_PI + 2 * half_fan(acquisition);
  const int too_short = has_hole && arc < needed;
  if (too_short) {
    warn_of_missing_angle(settings, arc, needed);
  }
  acquisition->short_scan = has_hole && arc > ANGLE_TOLERANCE;
  arrange(order, acquisition, 0, TURN);
  if (too_short && acquisition->short_scan) {
    /* Parker's weights no longer vanish at the ends, so the end views must not stand for the hole.
     * Under half a turn, the views that exist make up for the rest to keep the grey scale. */
    share_out(order, acquisition, after_largest_gap(order), fmax(CONE_PI / arc, 1));
  } else {
    share_out(order, acquisition, -1, 1);
  }
}

static void find_parallel_gaps(ring *order, cone_acquisition *acquisition,
                               const cone_fdk_settings *settings) {
  const double hole = TURN - acquisition->arc;
  acquisition->short_scan = hole >= PARALLEL_HOLE;
  if (!acquisition->short_scan) {
    arrange(order, acquisition, 0, TURN);
    share_out(order, acquisition, -1, 1);
    return;
  }
  /* Opposite views see the same rays, so half a turn is the whole circle. */
  arrange(order, acquisition, 0, CONE_PI);
  share_out(order, acquisition, -1, 2);
  if (hole - CONE_PI >= settings->short_scan_gap - ANGLE_TOLERANCE) {
    warn_of_missing_angle(settings, acquisition->arc, CONE_PI);
  }
}

cone_status cone_acquisition_find_gaps(cone_acquisition *acquisition,
                                       const cone_fdk_settings *settings, cone_error *error) {
  ring order = {.count = acquisition->view_count};
  order.views =
      cone_hal_allocate(&acquisition->allocator, (size_t)order.count * sizeof *order.views, error);
  if (!order.views) {
    return CONE_OUT_OF_MEMORY;
  }
  arrange(&order, acquisition, 1, TURN);
  const int64_t first = after_largest_gap(&order);
  acquisition->first_angle = acquisition->views[order.views[first].index].gantry_angle;
  acquisition->arc = TURN - gap_before(&order, first);
  if (acquisition->beam == CONE_BEAM_CONE) {
    find_cone_gaps(&order, acquisition, settings);
  } else {
    find_parallel_gaps(&order, acquisition, settings);
  }
  cone_hal_release(&acquisition->allocator, order.views);
  return CONE_OK;
}
