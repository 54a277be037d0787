/* The distance between two views is the variance of their difference, which a flickering beam does
 * not change. Over small angles it grows with the square of the angle, on top of the noise.
 *
 * The thresholds were tuned on the scans of tests/calibration and on the measured ones.
 */
#include "recon/calibration/views/view_order.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"

enum {
  COLUMNS = 24, /* of the images that are compared; small ones change smoothly with the angle */
  ROWS = 8,
  LEAST_VIEWS = 24,
  LEAST_SAMPLES = 8,

  NEIGHBOURS = 4, /* steps on each side that say what is usual */
  PROBES = 24     /* views that are compared with all others */
};

/* A jump is this many times the median of the steps about it. A thin plate seen on edge gives 10.
 */
#define JUMP_OVER_MEDIAN 20.0
/* Or it is this many times the steps next to it; one missing view gives up to 4. Where sampling
 * makes all steps uneven, the factor grows with the square of their usual largest ratio. */
#define JUMP_OVER_NEXT 3.0
#define USUAL_SHARE 0.93
#define POSSIBLE_JUMP 2.8 /* however uneven the steps are */
/* The views tell their order if unrelated ones are this many times further than neighbours. */
#define TOLD_RATIO 4.0
/* No step is expected to be below this share of the median of all. */
#define QUIETEST_STEP 0.3
/* A jump does no harm below this share of the distance between unrelated views. */
#define HARMLESS_JUMP 0.003
/* A change is local if this share of it lies in two columns. */
#define LOCAL_SHARE 0.8
/* Distances below this share of an image's own variance are not told from sampling and jitter. */
#define DISTANCE_FLOOR 2e-5
/* In a shuffled scan, the neighbour is further away than this share of an unrelated view, and this
 * many times further than a tenth of all views. */
#define SHUFFLED_SHARE 0.5
#define SHUFFLED_RATIO 2.5

typedef struct images {
  const cone_view_sequence *sequence;
  const cone_level_view *views;
  int64_t count, size;
  float *pixels;     /* each image has a mean of 0 */
  double *steps;     /* the distance from each image to the next */
  double *distances; /* room for one to each image */
  double floor;
} images;

static int by_value(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* Sorts the values. */
static double quantile(double *values, int64_t count, double share) {
  qsort(values, (size_t)count, sizeof *values, by_value);
  return values[(int64_t)(share * (double)count)];
}

static double distance(const images *set, int64_t a, int64_t b) {
  const float *left = set->pixels + a * set->size, *right = set->pixels + b * set->size;
  double sum = 0;
  for (int64_t k = 0; k < set->size; ++k) {
    sum += (double)(left[k] - right[k]) * (left[k] - right[k]);
  }
  return sum / (double)set->size + set->floor;
}

/* The samples along one axis of a thumbnail that every view has, in bins. */
typedef struct binning {
  int64_t first, bin, size;
} binning;

static binning bin_axis(int64_t size, double largest_shift, int64_t limit) {
  const int64_t margin = cone_min(llround(largest_shift), (size - 1) / 2);
  const int64_t bin = cone_divide_up(size - 2 * margin, limit);
  return (binning){margin, bin, (size - 2 * margin) / bin};
}

/* Returns the image's variance. Across the axis its bins overlap by half, against aliasing. */
static double make_image(const cone_view_sequence *sequence, int64_t view, binning across,
                         binning along, float *image) {
  const int64_t columns = across.size - 1, size = columns * along.size;
  double sum = 0, square = 0;
  for (int64_t j = 0; j < along.size; ++j) {
    float bins[COLUMNS + 1] = {0};
    for (int64_t y = j * along.bin; y < (j + 1) * along.bin; ++y) {
      for (int64_t x = 0; x < across.size * across.bin; ++x) {
        bins[x / across.bin] += cone_view_sequence_sample(
            sequence, view, (double)(across.first + x), (double)(along.first + y));
      }
    }
    for (int64_t i = 0; i < columns; ++i) {
      sum += image[j * columns + i] = bins[i] + bins[i + 1];
    }
  }
  for (int64_t k = 0; k < size; ++k) {
    image[k] -= (float)(sum / (double)size);
    square += (double)image[k] * image[k];
  }
  return square / (double)size;
}

static double step_angle(const images *set, int64_t step) {
  return set->views[step + 1].angle - set->views[step].angle;
}

/* What step `other` says about the distance over `angle`. It errs on the high side. */
static double expected(const images *set, int64_t other, double angle) {
  const double ratio = angle / step_angle(set, other);
  return set->steps[other] * (ratio > 1 ? ratio * ratio : 1);
}

/* What the steps about a step say about its distance. */
typedef struct expectation {
  double median; /* of all of them */
  double next;   /* the larger of the two next to it, or the median; HUGE_VAL at the scan's ends */
} expectation;

static expectation expect(const images *set, int64_t step, double least) {
  const double angle = step_angle(set, step);
  double about[2 * NEIGHBOURS], next = step > 0 && step < set->count - 2 ? 0 : HUGE_VAL;
  int64_t count = 0;
  for (int64_t other = step - NEIGHBOURS; other <= step + NEIGHBOURS; ++other) {
    if (other != step && other >= 0 && other < set->count - 1) {
      about[count] = expected(set, other, angle);
      next = llabs(other - step) == 1 ? fmax(next, about[count]) : next;
      ++count;
    }
  }
  const double median = fmax(quantile(about, count, 0.5), least);
  return (expectation){median, fmax(next, median)};
}

/* Whether nearly all that changes in a step lies in two columns of the thumbnails. Then a pixel
 * died or flashed, and the object did not jump. */
static int is_local(const cone_view_sequence *sequence, int64_t step) {
  const int64_t columns = sequence->thumbnails.across.size, rows = sequence->thumbnails.along.size;
  double changes[CONE_THUMBNAIL_COLUMNS] = {0}, sorted[CONE_THUMBNAIL_COLUMNS];
  for (int64_t j = 0; j < rows; ++j) {
    double differences[CONE_THUMBNAIL_COLUMNS];
    for (int64_t i = 0; i < columns; ++i) {
      sorted[i] = differences[i] =
          cone_view_sequence_sample(sequence, step + 1, (double)i, (double)j) -
          cone_view_sequence_sample(sequence, step, (double)i, (double)j);
    }
    const double flicker = quantile(sorted, columns, 0.5);
    for (int64_t i = 0; i < columns; ++i) {
      changes[i] += (differences[i] - flicker) * (differences[i] - flicker);
    }
  }
  memcpy(sorted, changes, sizeof changes);
  const double noise = quantile(sorted, columns, 0.5);
  double total = 0, most = 0;
  for (int64_t i = 0; i < columns; ++i) {
    const double next = i + 1 < columns ? changes[i + 1] : noise;
    most = fmax(most, changes[i] + next - 2 * noise);
    total += changes[i] - noise;
  }
  return most > LOCAL_SHARE * total;
}

static void count_jump(const images *set, int64_t step, cone_jumps *jumps) {
  if (!jumps->count++) {
    jumps->first[0] = set->views[step].index;
    jumps->first[1] = set->views[step + 1].index;
  }
}

static void find_jumps(const images *set, double neighbour, double unrelated,
                       cone_view_order *order) {
  const int64_t steps = set->count - 1;
  for (int64_t k = 0; k < steps; ++k) {
    set->distances[k] = set->steps[k] / expect(set, k, QUIETEST_STEP * neighbour).next;
  }
  const double unevenness = unrelated > TOLD_RATIO * neighbour
                                ? fmax(quantile(set->distances, steps, USUAL_SHARE), 1)
                                : HUGE_VAL;
  for (int64_t k = 0; k < steps; ++k) {
    const expectation usual = expect(set, k, QUIETEST_STEP * neighbour);
    const double own = set->steps[k];
    const int is_clear = own > JUMP_OVER_MEDIAN * usual.median ||
                         own > JUMP_OVER_NEXT * unevenness * unevenness * usual.next;
    const int is_possible = is_clear || (isfinite(unevenness) && own > POSSIBLE_JUMP * usual.next);
    if (is_possible && own - usual.median > HARMLESS_JUMP * unrelated &&
        !is_local(set->sequence, k)) {
      count_jump(set, k, &order->possible_jumps);
      if (is_clear) {
        count_jump(set, k, &order->jumps);
      }
    }
  }
}

static double find_closure(const images *set, double angle) {
  const int64_t last = set->count - 1;
  const double usual = fmax(expected(set, 0, angle), expected(set, last - 1, angle));
  return distance(set, 0, last) / usual;
}

static void compare_images(const images *set, double step, cone_view_order *order) {
  for (int64_t k = 0; k + 1 < set->count; ++k) {
    set->steps[k] = distance(set, k, k + 1);
  }
  double far[PROBES], near[PROBES], next[PROBES];
  for (int64_t probe = 0; probe < PROBES; ++probe) {
    const int64_t view = probe * (set->count - 1) / PROBES;
    for (int64_t k = 0; k < set->count; ++k) {
      set->distances[k] = distance(set, view, k);
    }
    far[probe] = quantile(set->distances, set->count, 0.5);
    near[probe] = set->distances[cone_max(set->count / 10, 3)];
    next[probe] = set->steps[view];
  }
  const double unrelated = quantile(far, PROBES, 0.5), neighbour = quantile(next, PROBES, 0.5);
  order->is_shuffled = neighbour > SHUFFLED_SHARE * unrelated &&
                       neighbour > SHUFFLED_RATIO * quantile(near, PROBES, 0.5);
  find_jumps(set, neighbour, unrelated, order);
  order->is_told = order->is_shuffled || order->jumps.count || unrelated > TOLD_RATIO * neighbour;
  order->closure = find_closure(set, step);
}

cone_status cone_test_view_order(cone_view_pass *pass, const cone_view_sequence *sequence,
                                 cone_view_order *order, cone_error *error) {
  const cone_level *level = &sequence->thumbnails;
  *order = (cone_view_order){0};
  if (!sequence->is_steady || level->view_count < LEAST_VIEWS) {
    return CONE_OK;
  }
  const binning across = bin_axis(level->across.size, sequence->largest_shift[0], COLUMNS + 1);
  const binning along = bin_axis(level->along.size, sequence->largest_shift[1], ROWS);
  images set = {.views = level->views,
                .count = level->view_count,
                .sequence = sequence,
                .size = (across.size - 1) * along.size};
  if (across.size < LEAST_SAMPLES) {
    return CONE_OK;
  }
  if (!(set.pixels = cone_view_pass_allocate(pass, set.count * set.size, sizeof(float), error)) ||
      !(set.steps = cone_view_pass_allocate(pass, 2 * set.count, sizeof(double), error))) {
    return CONE_OUT_OF_MEMORY;
  }
  set.distances = set.steps + set.count;
  for (int64_t k = 0; k < set.count; ++k) {
    set.floor += make_image(sequence, k, across, along, set.pixels + k * set.size);
  }
  set.floor *= DISTANCE_FLOOR / (double)set.count;
  if (set.floor > 0 && isfinite(set.floor)) {
    compare_images(&set, sequence->step, order);
  }
  return CONE_OK;
}
