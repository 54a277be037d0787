#include "recon/calibration/pyramid.h"

#include <stdlib.h>
#include <string.h>

#include "hal/base.h"

/* Views that are closer than this, in radians, repeat one another. */
#define SAME_ANGLE 1e-5

enum { LEAST_SMOOTHED = 16, WIDE_COLUMNS = 512, WIDE_ROWS = 32 };

/* The largest size of each level. The offset needs many samples across the axis, while a few dozen
 * along it are enough for the tilt. */
static const struct limits {
  int64_t columns, rows, views;
  int smooth; /* along the axis; across it, the derivative's filter smooths */
} thorough[CONE_LEVELS] = {{CONE_LEVEL_COLUMNS, CONE_LEVEL_ROWS, 720, 1},
                           {256, 32, 360, 0},
                           {64, 16, 120, 0}},
  quick[CONE_LEVELS] = {{320, 24, 360, 1}, {160, 12, 180, 0}, {64, 12, 90, 0}};

static int by_angle(const void *left, const void *right) {
  const cone_level_view *a = left, *b = right;
  if (a->angle != b->angle) {
    return a->angle < b->angle ? -1 : 1;
  }
  return (a->index > b->index) - (a->index < b->index);
}

/* Orders the views by angle, from the end of the largest gap on, and drops repeats. */
static void order_views(cone_level *all) {
  cone_level_view *views = all->views;
  const int64_t count = all->view_count;
  qsort(views, (size_t)count, sizeof *views, by_angle);
  double start = views[0].angle, largest = start + 2 * CONE_PI - views[count - 1].angle;
  for (int64_t k = 1; k < count; ++k) {
    if (views[k].angle - views[k - 1].angle > largest + SAME_ANGLE) {
      largest = views[k].angle - views[k - 1].angle;
      start = views[k].angle;
    }
  }
  for (int64_t k = 0; k < count; ++k) {
    views[k].angle += views[k].angle < start ? 2 * CONE_PI : 0;
  }
  qsort(views, (size_t)count, sizeof *views, by_angle);
  all->view_count = 1;
  for (int64_t k = 1; k < count; ++k) {
    if (views[k].angle - views[all->view_count - 1].angle > SAME_ANGLE) {
      views[all->view_count++] = views[k];
    }
  }
  all->angle_step = (2 * CONE_PI - largest) / (double)cone_max(all->view_count - 1, 1);
  all->full_turn = largest <= CONE_WIDEST_STEP * all->angle_step;
}

/* The angle that the detector's width spans at the source, if the central ray meets its middle. */
static double fan_angle(const cone_view_pass *pass) {
  const cone_detector_pose *setup = &pass->setup;
  if (cone_geometry_beam(setup->geometry) == CONE_BEAM_PARALLEL) {
    return 0;
  }
  const cone_pose pose = cone_detector_pose_in_view(setup, 0, (cone_pose_change){0});
  const cone_vector normal = cone_unit(cone_cross(pose.across, pose.along));
  const double pitch = cone_length(setup->across ? pose.along : pose.across);
  return 2 * atan2(pitch * (double)pass->columns / 2,
                   fabs(cone_dot(normal, cone_minus(pose.origin, pose.source))));
}

/* Drops the views in the middle of a short scan, whose rays have no opposites. */
static void drop_unpaired_views(cone_level *all, double fan) {
  const double first = all->views[0].angle, last = all->views[all->view_count - 1].angle;
  const double reach = last - first - CONE_PI + fan + CONE_WIDEST_STEP * all->angle_step;
  int64_t kept = 0;
  for (int64_t k = 0; k < all->view_count; ++k) {
    if (fmin(all->views[k].angle - first, last - all->views[k].angle) <= reach) {
      all->views[kept++] = all->views[k];
    }
  }
  all->view_count = kept;
}

/* A box would alias sharp edges, which moves them, so the weights are a tent. A `smooth` tent is
 * twice as wide. Then the noise between two samples is that on one, and does not attract the fit.
 */
static cone_level_axis shrink_axis(cone_level_axis finer, int64_t limit, int smooth) {
  const int64_t bin = cone_divide_up(finer.size, limit);
  const int64_t reach = smooth && finer.size >= LEAST_SMOOTHED ? 2 * bin : bin;
  return (cone_level_axis){.size = (finer.size + 1 - 2 * reach) / bin + 1,
                           .first = finer.first + (double)(reach - 1) * finer.bin,
                           .bin = (double)bin * finer.bin,
                           .reach = reach,
                           .variance = finer.variance +
                                       (double)(reach * reach - 1) * finer.bin * finer.bin / 6};
}

static cone_status allocate_views(cone_view_pass *pass, cone_level *level, cone_error *error) {
  const int64_t count = level->view_count, size = level->across.size * level->along.size;
  float *pixels = NULL; /* and one more, which ray_sums.c reads and does not use */
  if (!(level->views = cone_view_pass_allocate(pass, count, sizeof *level->views, error)) ||
      !(pixels = cone_view_pass_allocate(pass, count * size + 1, sizeof *pixels, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < count; ++k) {
    level->views[k].pixels = pixels + k * size;
  }
  return CONE_OK;
}

cone_status cone_level_allocate(cone_view_pass *pass, const cone_level *finer, int64_t columns,
                                int64_t rows, cone_level *level, cone_error *error) {
  level->across = shrink_axis(finer->across, columns, 0);
  level->along = shrink_axis(finer->along, rows, 0);
  return allocate_views(pass, level, error);
}

static cone_status plan_level(cone_view_pass *pass, const cone_level *finer, struct limits most,
                              cone_level *level, cone_error *error) {
  const int64_t stride = cone_max(cone_divide_up(finer->view_count, most.views), 1);
  *level = (cone_level){.across = shrink_axis(finer->across, most.columns, 0),
                        .along = shrink_axis(finer->along, most.rows, most.smooth),
                        .angle_step = finer->angle_step * (double)stride,
                        .full_turn = finer->full_turn};
  /* The last view always stays, since the ends of a short scan matter most. */
  level->view_count = finer->view_count ? cone_divide_up(finer->view_count - 1, stride) + 1 : 0;
  CONE_TRY(allocate_views(pass, level, error));
  for (int64_t k = 0; k < level->view_count; ++k) {
    const cone_level_view *view = &finer->views[cone_min(k * stride, finer->view_count - 1)];
    level->views[k].index = view->index;
    level->views[k].angle = view->angle;
  }
  return CONE_OK;
}

cone_status cone_pyramid_plan(cone_view_pass *pass, int is_quick, cone_level levels[CONE_LEVELS],
                              cone_error *error) {
  cone_level all = {.across = {.size = pass->columns, .bin = 1},
                    .along = {.size = pass->rows, .bin = 1},
                    .view_count = cone_geometry_view_count(pass->setup.geometry)};
  if (!(all.views = cone_view_pass_allocate(pass, all.view_count, sizeof *all.views, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < all.view_count; ++k) {
    all.views[k] =
        (cone_level_view){.index = k, .angle = cone_detector_pose_angle(&pass->setup, k)};
  }
  order_views(&all);
  drop_unpaired_views(&all, fan_angle(pass));
  const struct limits *limits = is_quick ? quick : thorough;
  for (int k = 0; k < CONE_LEVELS; ++k) {
    struct limits most = limits[k];
    /* A wide detector has pairs of rays to spare, and its fine level takes most of the time. */
    most.rows = pass->columns > WIDE_COLUMNS ? cone_min(most.rows, WIDE_ROWS) : most.rows;
    CONE_TRY(plan_level(pass, k ? &levels[k - 1] : &all, most, &levels[k], error));
  }
  return CONE_OK;
}

static float tent(int64_t k, int64_t reach) {
  return (float)(reach - llabs(k - (reach - 1))) / (float)(reach * reach);
}

/* The tent-weighted mean of 2 * reach - 1 rows. Adding four at a time saves loads and stores. */
static void blend_rows(const float *restrict rows, int64_t columns, int64_t reach,
                       float *restrict line) {
  memset(line, 0, (size_t)columns * sizeof *line);
  int64_t k = 0;
  for (; k + 4 < 2 * reach; k += 4, rows += 4 * columns) {
    const float w[4] = {tent(k, reach), tent(k + 1, reach), tent(k + 2, reach), tent(k + 3, reach)};
    for (int64_t i = 0; i < columns; ++i) {
      line[i] = line[i] + w[0] * rows[i] + w[1] * rows[columns + i] + w[2] * rows[2 * columns + i] +
                w[3] * rows[3 * columns + i];
    }
  }
  for (; k < 2 * reach - 1; ++k, rows += columns) {
    const float weight = tent(k, reach);
    for (int64_t i = 0; i < columns; ++i) {
      line[i] += weight * rows[i];
    }
  }
}

/* Shrinks a finer image to the size of a level, into `sample`. `line` holds a row of the image. */
static void shrink_view(const float *image, cone_level_axis across, cone_level_axis along,
                        float *line, const cone_level *level, float *sample) {
  const int64_t column_bin = llround(level->across.bin / across.bin);
  const int64_t row_bin = llround(level->along.bin / along.bin);
  const int64_t columns = level->across.size;
  for (int64_t row = 0; row < level->along.size; ++row, sample += columns) {
    blend_rows(image + row * row_bin * across.size, across.size, level->along.reach, line);
    memset(sample, 0, (size_t)columns * sizeof *sample);
    for (int64_t k = 0; k < 2 * level->across.reach - 1; ++k) {
      const float weight = tent(k, level->across.reach);
      for (int64_t column = 0; column < columns; ++column) {
        sample[column] += weight * line[column * column_bin + k];
      }
    }
  }
}

/* What becomes of one view of the geometry. */
typedef struct destination {
  float *fine, *thumbnail; /* its pixels on those levels, or NULL */
  int is_damaged;
} destination;

typedef struct filling {
  const cone_level *fine, *thumbnails;
  cone_view_observer observer;
  const int64_t *indices;    /* of the views that are read; NULL for all */
  destination *destinations; /* by index */
  float *spare;              /* a view of the fine level's size for each worker */
  const cone_view_batch *batch;
} filling;

static void take_view(void *user, const cone_view_batch *view, int32_t worker) {
  const filling *f = user;
  const cone_view_pass *pass = view->pass;
  const int64_t index = f->indices ? f->indices[view->first] : view->first;
  destination *to = &f->destinations[index];
  if (f->observer.see) {
    const cone_seen_view seen = {index,      view->scratch,      view->pixels, pass->columns,
                                 pass->rows, pass->setup.across, worker};
    to->is_damaged = f->observer.see(f->observer.user, &seen);
  }
  if (!to->thumbnail) {
    return;
  }
  const cone_level *fine = f->fine;
  float *shrunk = to->fine ? to->fine : f->spare + worker * fine->across.size * fine->along.size;
  shrink_view(view->pixels, (cone_level_axis){.size = pass->columns, .bin = 1},
              (cone_level_axis){.size = pass->rows, .bin = 1}, view->scratch, fine, shrunk);
  shrink_view(shrunk, fine->across, fine->along, view->scratch, f->thumbnails, to->thumbnail);
}

static void take_view_of_batch(void *user, int64_t place, int32_t worker) {
  const cone_view_batch *batch = ((const filling *)user)->batch;
  const int64_t start = place * batch->pass->columns * batch->pass->rows;
  take_view(user,
            &(cone_view_batch){batch->pass, batch->first + place, 1, batch->pixels + start,
                               batch->scratch + start},
            worker);
}

static void take_batch(void *user, const cone_view_batch *batch) {
  filling *f = user;
  f->observer.of_all.take(f->observer.of_all.user, batch);
  f->batch = batch;
  cone_view_pass_run_tasks(batch->pass, batch->count, take_view_of_batch, f);
}

static cone_status read_views(cone_view_pass *pass, filling *f, double share, cone_error *error) {
  if (f->observer.of_all.take) {
    f->indices = NULL;
    return cone_view_pass_read(pass, NULL, cone_geometry_view_count(pass->setup.geometry), share,
                               take_batch, f, error);
  }
  return cone_view_pass_read_each(pass, f->indices, f->thumbnails->view_count, share, take_view, f,
                                  error);
}

/* `user` is the finer level, which the coarser one follows in memory. */
static void shrink_to_next_level(void *user, int64_t k, int32_t worker) {
  (void)worker;
  const cone_level *finer = user, *level = finer + 1;
  float line[CONE_LEVEL_COLUMNS];
  const cone_level_view *from = finer->views;
  while (from->index != level->views[k].index) {
    ++from;
  }
  shrink_view(from->pixels, finer->across, finer->along, line, level, level->views[k].pixels);
}

static void drop_damaged_views(cone_level *level, const destination *destinations) {
  int64_t kept = 0;
  for (int64_t k = 0; k < level->view_count; ++k) {
    if (!destinations[level->views[k].index].is_damaged) {
      level->views[kept++] = level->views[k];
    }
  }
  level->view_count = kept;
}

cone_status cone_pyramid_fill(cone_view_pass *pass, cone_level levels[CONE_LEVELS],
                              cone_level *thumbnails, cone_view_observer observer, double share,
                              cone_error *error) {
  const cone_level *fine = &levels[CONE_FINE];
  const int64_t spare = pass->settings.threads * fine->across.size * fine->along.size;
  filling f = {.fine = fine, .thumbnails = thumbnails, .observer = observer};
  int64_t *indices = NULL;
  if (!(f.indices = indices =
            cone_view_pass_allocate(pass, thumbnails->view_count, sizeof *indices, error)) ||
      !(f.destinations = cone_view_pass_allocate(
            pass, cone_geometry_view_count(pass->setup.geometry), sizeof(destination), error)) ||
      !(f.spare = cone_view_pass_allocate(pass, spare, sizeof *f.spare, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  for (int64_t k = 0; k < thumbnails->view_count; ++k) {
    indices[k] = thumbnails->views[k].index;
    f.destinations[indices[k]].thumbnail = thumbnails->views[k].pixels;
  }
  for (int64_t k = 0; k < fine->view_count; ++k) {
    f.destinations[fine->views[k].index].fine = fine->views[k].pixels;
  }
  CONE_TRY(read_views(pass, &f, share, error));
  for (int k = 1; k < CONE_LEVELS; ++k) {
    cone_view_pass_run_tasks(pass, levels[k].view_count, shrink_to_next_level, &levels[k - 1]);
  }
  drop_damaged_views(thumbnails, f.destinations);
  for (int k = 0; k < CONE_LEVELS; ++k) {
    drop_damaged_views(&levels[k], f.destinations);
  }
  return CONE_OK;
}
