/* The gaps between views, and the angle that each view stands for.
 *
 * First the gaps are sorted into steps, holes and the one gap that makes a short scan. The field of
 * view may then turn a short half-fan scan into a full turn with a hole. Last, each view gets half
 * of the gap on each side, but for the gap of a short scan.
 */
#include <stdlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/geometry/acquisition.h"
#include "recon/geometry/redundancy.h"

#define TURN (2 * CONE_PI)
/* Angles that differ by less than this are equal but for rounding. */
#define ANGLE_TOLERANCE 1e-9
/* A parallel scan with a wider hole than this is no full turn. */
#define PARALLEL_HOLE (CONE_PI / 3)
/* The usual step is this quantile of the gaps. The median would be 0 in a scan of several turns. */
#define STEP_QUANTILE 0.8
/* A hole is at least this many steps wide, so it takes two views in a row to make one. */
#define STEPS_IN_A_HOLE 2.5
/* A gap stands out if it is this many times another. */
#define DISTINCT 1.5
/* From this gap on, a scan is short even if it has other holes. */
#define GREATEST_FILLED_HOLE (TURN / 3)
/* Parker's weights rise over at least this many steps at the edges of the fan and at its centre. */
#define EDGE_TAPER_STEPS 2
#define CENTRE_TAPER_STEPS 4
/* The most angle beyond the arc that an end view stands for. Tuned on the Helsinki disc. */
#define GREATEST_EXTENSION (6 * CONE_PI / 180)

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

typedef enum angle_kind { BY_GANTRY, BY_SOURCE } angle_kind;

static void arrange(ring *order, const cone_acquisition *acquisition, angle_kind kind,
                    double period) {
  order->period = period;
  for (int64_t k = 0; k < order->count; ++k) {
    const cone_aligned_view *view = &acquisition->views[k];
    const double angle = kind == BY_GANTRY ? view->gantry_angle : view->source_angle;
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

static cone_status open_ring(ring *order, const cone_acquisition *acquisition, cone_error *error) {
  *order = (ring){.count = acquisition->view_count};
  order->views = cone_hal_allocate(&acquisition->allocator,
                                   (size_t)order->count * sizeof *order->views, error);
  return order->views ? CONE_OK : CONE_OUT_OF_MEMORY;
}

/* Sets the usual step, and returns the second largest gap. It leaves the ring's order undefined. */
static double rank_gaps(ring *order, cone_acquisition *acquisition) {
  const double first = gap_before(order, 0);
  for (int64_t rank = order->count - 1; rank > 0; --rank) {
    order->views[rank].angle = gap_before(order, rank);
  }
  order->views[0].angle = first;
  qsort(order->views, (size_t)order->count, sizeof *order->views, compare);
  const int64_t last = order->count - 1;
  int64_t repeats = 0;
  while (repeats < last && order->views[repeats].angle < ANGLE_TOLERANCE) {
    ++repeats;
  }
  acquisition->step =
      order->views[repeats + (int64_t)(STEP_QUANTILE * (double)(last - repeats))].angle;
  return last ? order->views[last - 1].angle : 0;
}

static int is_hole(const cone_acquisition *acquisition, double gap) {
  return gap >= CONE_LEAST_HOLE && gap >= STEPS_IN_A_HOLE * acquisition->step;
}

cone_status cone_acquisition_find_gaps(cone_acquisition *acquisition,
                                       const cone_fdk_settings *settings, cone_error *error) {
  ring order;
  CONE_TRY(open_ring(&order, acquisition, error));
  arrange(&order, acquisition, BY_GANTRY, TURN);
  const int64_t first = after_largest_gap(&order);
  const double gap = gap_before(&order, first);
  acquisition->first_angle = acquisition->views[order.views[first].index].gantry_angle;
  acquisition->arc = TURN - gap;
  const double second = rank_gaps(&order, acquisition);
  cone_hal_release(&acquisition->allocator, order.views);

  const int cone = acquisition->beam == CONE_BEAM_CONE;
  const int is_wide =
      gap >= settings->short_scan_gap - ANGLE_TOLERANCE && acquisition->arc > ANGLE_TOLERANCE;
  const int is_wide_parallel = !cone && gap >= PARALLEL_HOLE;
  if (acquisition->rtk_weights) {
    acquisition->short_scan = cone ? is_wide : is_wide_parallel;
    return CONE_OK;
  }
  /* A sparse turn, or one phase of a gated turn, has many wide gaps and is no short scan. */
  const int stands_out =
      gap >= DISTINCT * second && (!is_hole(acquisition, second) || gap >= GREATEST_FILLED_HOLE);
  acquisition->short_scan = (is_wide || is_wide_parallel) && stands_out;
  acquisition->fills_holes = settings->short_scan_gap < TURN;
  return CONE_OK;
}

/* The ring is in the order of the source angles. */
static void list_holes(const ring *order, cone_acquisition *acquisition, int64_t first) {
  for (int64_t rank = 0; rank < order->count && acquisition->hole_count < CONE_MOST_HOLES; ++rank) {
    const double gap = gap_before(order, rank);
    if (is_hole(acquisition, gap) && !(acquisition->short_scan && rank == first)) {
      acquisition->holes[acquisition->hole_count++] =
          (cone_arc){order->views[rank].angle - gap, gap};
    }
  }
}

/* Gives each view half the gap on each side, and their sum times `factor`. Of the gap that ends at
 * rank `first`, each side gets only `extension`; -1 names no gap. */
static void share_out(const ring *order, cone_acquisition *acquisition, int64_t first,
                      double extension, double factor) {
  for (int64_t rank = 0; rank < order->count; ++rank) {
    cone_aligned_view *view = &acquisition->views[order->views[rank].index];
    view->before = rank == first ? extension : gap_before(order, rank) / 2;
    view->after = (rank + 1) % order->count == first ? extension : gap_before(order, rank + 1) / 2;
    view->gap = factor * (view->before + view->after);
  }
}

/* Parker's weights jump where both a ray and its opposite are at the ends of the arc, which leaves
 * a crack in the volume. So an arc with too little to spare is extended at both ends, and the end
 * views stand for the extensions. An arc that measures no ray twice needs none. */
static double extension_of_arc(const cone_acquisition *acquisition) {
  const double fan = 2 * cone_half_fan_angle(acquisition);
  const double step = acquisition->step;
  const double spare = acquisition->covered.length - CONE_PI;
  const double wanted = fmax(fan + EDGE_TAPER_STEPS * step, CENTRE_TAPER_STEPS * step);
  return spare < -wanted ? 0 : fmin(fmax(wanted - spare, 0) / 2, GREATEST_EXTENSION);
}

static void share_cone_angles(const ring *order, cone_acquisition *acquisition, int64_t first) {
  const cone_arc covered = acquisition->covered;
  const double extension = acquisition->short_scan ? extension_of_arc(acquisition) : 0;
  acquisition->tapered = (cone_arc){covered.start - extension, covered.length + 2 * extension};
  /* Under half a turn, the views that exist make up for the rest to keep the grey scale. */
  const double factor =
      acquisition->short_scan ? fmax(CONE_PI / acquisition->tapered.length, 1) : 1;
  share_out(order, acquisition, acquisition->short_scan ? first : -1, extension, factor);
}

static void share_rtk_cone_angles(const ring *order, cone_acquisition *acquisition, int64_t first) {
  const double arc = acquisition->arc;
  if (acquisition->short_scan && arc < CONE_PI + 2 * cone_half_fan_angle(acquisition)) {
    /* Parker's weights no longer vanish at the ends, so the end views must not stand for the gap.
     */
    share_out(order, acquisition, first, 0, fmax(CONE_PI / arc, 1));
  } else {
    share_out(order, acquisition, -1, 0, 1);
  }
}

/* Opposite views see the same rays, so without half-fan weights half a turn is the whole circle. */
static void share_parallel_angles(ring *order, cone_acquisition *acquisition) {
  const int is_uneven = TURN - acquisition->arc >= DISTINCT * acquisition->step;
  const int folds = acquisition->short_scan ||
                    (is_uneven && !acquisition->wide_side && !acquisition->rtk_weights);
  arrange(order, acquisition, BY_SOURCE, folds ? CONE_PI : TURN);
  share_out(order, acquisition, -1, 0, folds ? 2 : 1);
}

cone_status cone_acquisition_share_angles(cone_acquisition *acquisition, cone_error *error) {
  ring order;
  CONE_TRY(open_ring(&order, acquisition, error));
  arrange(&order, acquisition, BY_SOURCE, TURN);
  const int64_t first = after_largest_gap(&order);
  acquisition->covered = (cone_arc){order.views[first].angle, TURN - gap_before(&order, first)};
  list_holes(&order, acquisition, first);
  if (acquisition->beam == CONE_BEAM_PARALLEL) {
    share_parallel_angles(&order, acquisition);
  } else if (acquisition->rtk_weights) {
    share_rtk_cone_angles(&order, acquisition, first);
  } else {
    share_cone_angles(&order, acquisition, first);
  }
  cone_hal_release(&acquisition->allocator, order.views);
  return CONE_OK;
}
