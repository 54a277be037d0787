#include "recon/calibration/views/view_sequence.h"

#include <stdlib.h>

#include "hal/base.h"

/* A longer scan is thinned to about this many views. */
enum { MOST_VIEWS = 720 };

/* Steps back of less than this, in radians, are the jitter of an encoder. */
#define JITTER 1e-3
/* What a steady geometry may do, as shares of the detector's width: shift its image, and distort
 * it.
 */
#define LARGEST_SHIFT 0.1
#define LARGEST_DISTORTION 0.005

static int by_angle(const void *left, const void *right) {
  const cone_level_view *a = left, *b = right;
  if (a->angle != b->angle) {
    return a->angle < b->angle ? -1 : 1;
  }
  return (a->index > b->index) - (a->index < b->index);
}

/* Lists all views with rising angles: as they are stored if the gantry turns one way. */
static void order_views(cone_view_sequence *sequence, cone_level_view *all, int64_t count) {
  const cone_detector_pose *setup = &sequence->pass->setup;
  double least = 0, most = 0, before = cone_detector_pose_angle(setup, 0);
  for (int64_t k = 1; k < count; ++k) {
    const double angle = cone_detector_pose_angle(setup, k);
    const double step = remainder(angle - before, 2 * CONE_PI);
    all[k] = (cone_level_view){.index = k, .angle = all[k - 1].angle + step};
    least = fmin(least, step);
    most = fmax(most, step);
    before = angle;
  }
  /* Steps as wide as the golden angle are meant to be sorted. */
  sequence->is_monotonic = fmin(-least, most) <= JITTER && fmax(-least, most) < CONE_PI / 2;
  sequence->sense = sequence->is_monotonic && all[count - 1].angle < 0 ? -1 : 1;
  for (int64_t k = 1; k < count; ++k) {
    const double turns = floor(all[k].angle / (2 * CONE_PI));
    all[k].angle = sequence->is_monotonic ? fmax(sequence->sense * all[k].angle, all[k - 1].angle)
                                          : all[k].angle - 2 * CONE_PI * turns;
  }
  if (!sequence->is_monotonic) {
    qsort(all, (size_t)count, sizeof *all, by_angle);
  }
  sequence->step = all[count - 1].angle / (double)cone_max(count - 1, 1);
}

/* Adds the first and the last view to `chosen`, and divides the gaps between chosen views evenly.
 * Returns how many there are. */
static int64_t fill_gaps(const cone_level_view *all, int64_t count, char *chosen) {
  const int64_t stride = cone_max(cone_divide_up(count - 1, MOST_VIEWS), 1);
  int64_t total = 1;
  chosen[all[0].index] = chosen[all[count - 1].index] = 1;
  for (int64_t k = 1, last = 0; k < count; ++k) {
    if (chosen[all[k].index]) {
      const int64_t parts = cone_divide_up(k - last, stride);
      for (int64_t part = 1; part < parts; ++part) {
        chosen[all[last + (k - last) * part / parts].index] = 1;
      }
      total += parts;
      last = k;
    }
  }
  return total;
}

void cone_view_sequence_project(const cone_view_sequence *sequence, int64_t index,
                                cone_pose_change change, double sideways, double upwards,
                                double sample[2]) {
  const cone_detector_pose *setup = &sequence->pass->setup;
  const cone_level *level = &sequence->thumbnails;
  const double angle = cone_detector_pose_angle(setup, index);
  const cone_vector point = cone_out_of(
      &setup->frame, cone_vector_of(-sideways * sin(angle), sideways * cos(angle), upwards));
  const cone_pose pose = cone_detector_pose_in_view(setup, index, change);
  double pixel[2];
  cone_detector_pose_project(setup, &pose, cone_step(setup->isocentre, 1, point), pixel);
  sample[0] = (pixel[setup->across] - level->across.first) / level->across.bin;
  sample[1] = (pixel[1 - setup->across] - level->along.first) / level->along.bin;
}

/* Follows the isocentre, and a point across the axis from it, through the views. */
static void find_shifts(cone_view_sequence *sequence) {
  const cone_level *level = &sequence->thumbnails;
  const cone_detector_pose *setup = &sequence->pass->setup;
  const cone_pose_change none = {0};
  const double width = (double)sequence->pass->columns;
  const double pixel = setup->detector.spacing[setup->across];
  const double bins[2] = {level->across.bin, level->along.bin};
  const double height = cone_detector_pose_source(setup, 0).z;
  const double radius = cone_length(cone_detector_pose_source(setup, 0));
  double centre[2], side[2];
  cone_view_sequence_project(sequence, 0, none, 0, 0, centre);
  cone_view_sequence_project(sequence, 0, none, pixel, 0, side);
  /* Turns a distortion at that point into a share of the width, at the detector's edge. */
  const double scale = 0.5 / fabs((side[0] - centre[0]) * bins[0]);
  sequence->is_steady = 1;
  for (int64_t k = 0; k < level->view_count; ++k) {
    const int64_t index = level->views[k].index;
    double own_centre[2], own_side[2];
    cone_view_sequence_project(sequence, index, none, 0, 0, own_centre);
    cone_view_sequence_project(sequence, index, none, pixel, 0, own_side);
    sequence->is_steady &=
        fabs(cone_detector_pose_source(setup, index).z - height) <= LARGEST_DISTORTION * radius;
    for (int axis = 0; axis < 2; ++axis) {
      const double shift = own_centre[axis] - centre[axis];
      const double distortion = own_side[axis] - side[axis] - shift;
      sequence->shifts[index][axis] = shift;
      sequence->largest_shift[axis] = fmax(sequence->largest_shift[axis], fabs(shift));
      sequence->is_steady &= fabs(shift) * bins[axis] <= LARGEST_SHIFT * width &&
                             fabs(distortion) * bins[axis] * scale <= LARGEST_DISTORTION;
    }
  }
}

cone_status cone_view_sequence_plan(cone_view_sequence *sequence, cone_view_pass *pass,
                                    const cone_level *fine, int reads_least, cone_error *error) {
  const int64_t count = cone_geometry_view_count(pass->setup.geometry);
  *sequence = (cone_view_sequence){.pass = pass};
  cone_level_view *all = NULL;
  char *chosen = NULL;
  if (!(all = cone_view_pass_allocate(pass, count, sizeof *all, error)) ||
      !(chosen = cone_view_pass_allocate(pass, count, sizeof *chosen, error)) ||
      !(sequence->shifts = cone_view_pass_allocate(pass, count, sizeof *sequence->shifts, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  order_views(sequence, all, count);
  for (int64_t k = 0; k < fine->view_count; ++k) {
    chosen[fine->views[k].index] = 1;
  }
  cone_level *level = &sequence->thumbnails;
  level->view_count =
      reads_least && count > MOST_VIEWS + 1 ? fine->view_count : fill_gaps(all, count, chosen);
  CONE_TRY(
      cone_level_allocate(pass, fine, CONE_THUMBNAIL_COLUMNS, CONE_THUMBNAIL_ROWS, level, error));
  for (int64_t k = 0, place = 0; k < count; ++k) {
    if (chosen[all[k].index]) {
      level->views[place].index = all[k].index;
      level->views[place++].angle = all[k].angle;
    }
  }
  find_shifts(sequence);
  return CONE_OK;
}

static double clamp(double place, int64_t size) {
  return place > 0 ? (place < (double)(size - 1) ? place : (double)(size - 1)) : 0;
}

float cone_view_sequence_sample(const cone_view_sequence *sequence, int64_t k, double x, double y) {
  const cone_level *level = &sequence->thumbnails;
  const int64_t columns = level->across.size, rows = level->along.size;
  const double *shift = sequence->shifts[level->views[k].index];
  x = clamp(x + shift[0], columns);
  y = clamp(y + shift[1], rows);
  const int64_t i = (int64_t)x, j = (int64_t)y, next = cone_min(i + 1, columns - 1);
  const float *top = level->views[k].pixels + j * columns;
  const float *bottom = j + 1 < rows ? top + columns : top;
  const float u = (float)(x - (double)i), v = (float)(y - (double)j);
  return (1 - v) * (top[i] + u * (top[next] - top[i])) +
         v * (bottom[i] + u * (bottom[next] - bottom[i]));
}
