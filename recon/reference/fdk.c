#include "recon/reference/fdk.h"

#include <string.h>

#include "hal/base.h"
#include "hal/correct.h"
#include "hal/os/memory.h"
#include "recon/geometry/redundancy.h"
#include "recon/geometry/weights.h"
#include "recon/reference/hierarchical.h"
#include "recon/reference/motion.h"
#include "recon/reference/orbits.h"
#include "recon/reference/pixel.h"

struct cone_reference {
  const cone_problem *problem;
  const int *cancelled;
  hal_counts counts;
  double *volume;     /* indexed (x, y, z) */
  double *row;        /* one weighted row, with its padding on both sides */
  double *redundancy; /* the weights along a view's middle row */
  double *ramped;     /* a view after the ramp */
  double *filtered;   /* and after the smoothing */
  double *scratch;    /* for the hierarchical method */
  double *corrected;  /* a stored view that is to be resampled */
  double *resampled;  /* and the result, or NULL if there is no resampling */
  float *readings;    /* a view as it was read */
  float *plane;       /* what a sink is handed */
};

static int64_t voxels_of(const cone_problem *problem) {
  return (int64_t)problem->volume.size[0] * problem->volume.size[1] * problem->volume.size[2];
}

static int64_t pixels_of(const cone_problem *problem) {
  return (int64_t)problem->columns * problem->acquisition.rows;
}

static int64_t stored_pixels_of(const cone_problem *problem) {
  return problem->acquisition.detector.size[0] * problem->acquisition.detector.size[1];
}

static int64_t resampling_of(const cone_problem *problem) {
  return problem->resampling.maps ? stored_pixels_of(problem) + pixels_of(problem) : 0;
}

static int64_t scratch_of(const cone_problem *problem) {
  return problem->hierarchy ? cone_reference_hierarchical_scratch(problem->hierarchy) : 0;
}

/* The room on each side of a row. */
static int64_t margin_of(const cone_problem *problem) {
  return cone_max(problem->columns, problem->ramp.padding);
}

int64_t cone_reference_bytes(const cone_problem *problem) {
  const int64_t doubles = voxels_of(problem) + 2 * (problem->columns + margin_of(problem)) +
                          2 * pixels_of(problem) + scratch_of(problem) + resampling_of(problem);
  const int64_t floats = stored_pixels_of(problem) + problem->grid.size[0] * problem->grid.size[1];
  return (int64_t)sizeof(cone_reference) + doubles * (int64_t)sizeof(double) +
         floats * (int64_t)sizeof(float);
}

cone_status cone_reference_create(const cone_problem *problem, const int *cancelled,
                                  cone_reference **reference, cone_error *error) {
  cone_reference *made =
      cone_hal_allocate(&problem->settings.allocator, (size_t)cone_reference_bytes(problem), error);
  *reference = made;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  *made = (cone_reference){.problem = problem, .cancelled = cancelled};
  made->volume = (double *)(made + 1);
  made->row = made->volume + voxels_of(problem);
  made->redundancy = made->row + problem->columns + 2 * margin_of(problem);
  made->ramped = made->redundancy + problem->columns;
  made->filtered = made->ramped + pixels_of(problem);
  made->scratch = made->filtered + pixels_of(problem);
  made->corrected = made->scratch + scratch_of(problem);
  made->resampled = problem->resampling.maps ? made->corrected + stored_pixels_of(problem) : NULL;
  made->readings = (float *)(made->corrected + resampling_of(problem));
  made->plane = made->readings + stored_pixels_of(problem);
  return CONE_OK;
}

void cone_reference_destroy(cone_reference *reference) {
  if (reference) {
    cone_hal_release(&reference->problem->settings.allocator, reference);
  }
}

void cone_reference_clear(cone_reference *reference) {
  reference->counts = (hal_counts){0, 0};
  memset(reference->volume, 0, (size_t)voxels_of(reference->problem) * sizeof(double));
}

hal_counts cone_reference_counts(const cone_reference *reference) {
  return reference->counts;
}

static cone_status check_cancelled(const cone_reference *reference, cone_error *error) {
  return __atomic_load_n(reference->cancelled, __ATOMIC_RELAXED)
             ? cone_error_set(error, CONE_CANCELLED, "cancelled")
             : CONE_OK;
}

/* Pixel (i, j) of the levelled view, as hal_view describes it. */
static double levelled_pixel(const cone_reference *reference, const hal_frame *frame, int32_t i,
                             int32_t j, hal_counts *counts) {
  const cone_acquisition *c = &reference->problem->acquisition;
  const hal_view *view = frame->view;
  const double wanted = j + view->level_slope * (i - (double)view->level_column);
  const double row = fmin(fmax(wanted, 0), c->rows - 1);
  const double column = fmin(fmax(i - view->axis_drift * (wanted - row), 0), c->columns - 1);
  double sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const int32_t a = (int32_t)column + corner % 2;
    const int32_t b = (int32_t)row + corner / 2;
    const double share = (1 - fabs(column - a)) * (1 - fabs(row - b));
    hal_counts uncounted = {0, 0};
    if (share > 0 && reference->resampled) {
      sum += share * reference->resampled[(int64_t)b * c->columns + a];
    } else if (share > 0) {
      sum += share *
             cone_reference_pixel(frame, a, b, corner == 0 && row == wanted ? counts : &uncounted);
    }
  }
  return sum;
}

static double redundancy_at(const cone_reference *reference, cone_column_map map, int32_t i,
                            int32_t j) {
  const cone_acquisition *acquisition = &reference->problem->acquisition;
  const double d = j - (acquisition->rows - 1) / 2.0;
  const double column =
      fmin(fmax((i - map.shear * d) / (1 - map.convergence * d), 0), acquisition->columns - 1);
  const double part = column - floor(column);
  return (1 - part) * reference->redundancy[(int32_t)floor(column)] +
         part * reference->redundancy[(int32_t)ceil(column)];
}

/* The row d pixels beyond its last pixel x, as the chords of the padding's object go on. */
static double continued(const hal_row_end *end, double x, double d) {
  const double length = sqrt(1 + end->growth[0] * d + end->growth[1] * d * d);
  const double near = end->distance[0], far = (near + end->distance[1] * d) / length;
  const double square = x * x - fmax(far * far - near * near, 0);
  return square > 0 ? copysign(sqrt(square), x) / fmax(length, 1) : 0;
}

/* Corrects, levels, weights, widens and pads row j. Returns its column 0. */
static const double *weighted_row(cone_reference *reference, const cone_exposure *exposure,
                                  const hal_frame *frame, int32_t j, hal_counts *counts) {
  const cone_problem *problem = reference->problem;
  const cone_acquisition *acquisition = &problem->acquisition;
  const cone_cosine_weight w = cone_cosine_weight_of(acquisition, &exposure->aligned);
  const cone_column_map map = cone_column_map_of(acquisition, &acquisition->views[exposure->index]);
  double *x = reference->row + margin_of(problem);
  memset(x, 0, (size_t)problem->columns * sizeof *x);
  for (int32_t i = 0; i < acquisition->columns; ++i) {
    const double a = w.across[0] + w.across[1] * i + w.across[2] * j;
    const double b = w.along[0] + w.along[1] * i + w.along[2] * j;
    x[problem->shift + i] = levelled_pixel(reference, frame, i, j, counts) *
                            (w.scale - w.slope * a) / sqrt(1 + a * a + b * b) *
                            redundancy_at(reference, map, i, j);
  }
  const int32_t last = problem->columns - 1;
  for (int32_t d = 1; d <= problem->ramp.padding; ++d) {
    const double taper = problem->ramp.taper[d - 1];
    if (problem->ramp.continues) {
      x[-d] = taper * continued(&frame->view->ends[0], x[0], d);
      x[last + d] = taper * continued(&frame->view->ends[1], x[last], d);
    } else {
      x[-d] = taper * (2 * x[problem->pivots[0]] - x[d]);
      x[last + d] = taper * (2 * x[problem->pivots[1]] - x[last - d]);
    }
  }
  return x;
}

static void convolve_row(const cone_problem *problem, const double *taps, const double *x,
                         hal_range columns, double *y) {
  const cone_ramp *ramp = &problem->ramp;
  for (int32_t i = columns.first; i < columns.first + columns.count; ++i) {
    double sum = 0;
    for (int32_t m = -ramp->padding; m < problem->columns + ramp->padding; ++m) {
      sum += taps[i > m ? i - m : m - i] * x[m];
    }
    y[i] = sum;
  }
}

static void smooth(cone_reference *reference, hal_range columns, hal_range rows) {
  const cone_problem *problem = reference->problem;
  const int64_t width = problem->columns;
  for (int32_t j = rows.first; j < rows.first + rows.count; ++j) {
    const hal_range near = cone_rows_near((hal_range){j, 1}, 0, problem->ramp.smoothing_radius,
                                          problem->acquisition.rows);
    for (int32_t i = columns.first; i < columns.first + columns.count; ++i) {
      double sum = 0;
      for (int32_t m = near.first; m < near.first + near.count; ++m) {
        sum += problem->ramp.smoothing[j > m ? j - m : m - j] * reference->ramped[m * width + i];
      }
      reference->filtered[j * width + i] = sum;
    }
  }
}

/* Bilinear interpolation, with zeros outside the detector. */
static double sample(const cone_reference *reference, double i, double j) {
  const int64_t width = reference->problem->columns;
  const int64_t height = reference->problem->acquisition.rows;
  if (!(i > -1 && i < (double)width && j > -1 && j < (double)height)) {
    return 0;
  }
  double sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const int64_t column = (int64_t)floor(i) + corner % 2;
    const int64_t row = (int64_t)floor(j) + corner / 2;
    if (column >= 0 && column < width && row >= 0 && row < height) {
      sum += (1 - fabs(i - (double)column)) * (1 - fabs(j - (double)row)) *
             reference->filtered[row * width + column];
    }
  }
  return sum;
}

static void backproject_slice(cone_reference *reference, const cone_exposure *exposure,
                              const hal_helix_layer *layer, int32_t z) {
  const cone_deformation *motion = &reference->problem->motion;
  const double *m = exposure->view.matrix;
  const int32_t *size = reference->problem->volume.size;
  double *voxel = reference->volume + (int64_t)z * size[0] * size[1];
  for (int32_t y = 0; y < size[1]; ++y) {
    for (int32_t x = 0; x < size[0]; ++x, ++voxel) {
      double p[3] = {x, y, z};
      if (motion->signal) {
        cone_reference_move(motion, exposure->index, p);
      }
      const double w = m[8] * p[0] + m[9] * p[1] + m[10] * p[2] + m[11];
      if (w != 0) {
        const double i = (m[0] * p[0] + m[1] * p[1] + m[2] * p[2] + m[3]) / w;
        const double j = (m[4] * p[0] + m[5] * p[1] + m[6] * p[2] + m[7]) / w;
        const double value = sample(reference, i, j) / (w * w);
        *voxel += layer && value != 0
                      ? value * cone_reference_helix_weight(reference->problem, layer, p)
                      : value;
      }
    }
  }
}

static cone_status backproject_blocks(cone_reference *reference, int64_t view, hal_range rows,
                                      cone_error *error) {
  const cone_hierarchy *hierarchy = reference->problem->hierarchy;
  cone_reference_rectify(hierarchy, view, reference->filtered, rows, reference->scratch);
  for (int32_t block = 0; block < hierarchy->hal.blocks[0] * hierarchy->hal.blocks[1]; ++block) {
    CONE_TRY(check_cancelled(reference, error));
    cone_reference_add_to_block(hierarchy, view, block, reference->scratch, reference->volume);
  }
  return CONE_OK;
}

/* Filters these pixels of a view with `taps`, into reference->filtered. */
static cone_status filter_view(cone_reference *reference, const cone_exposure *exposure,
                               const hal_frame *frame, const double *taps, hal_range columns,
                               hal_range rows, cone_error *error) {
  const cone_problem *problem = reference->problem;
  const hal_range ramped =
      cone_rows_near(rows, 0, problem->ramp.smoothing_radius, problem->acquisition.rows);
  for (int32_t j = ramped.first; j < ramped.first + ramped.count; ++j) {
    CONE_TRY(check_cancelled(reference, error));
    hal_counts uncounted = {0, 0};
    hal_counts *counts =
        j >= rows.first && j < rows.first + rows.count ? &reference->counts : &uncounted;
    convolve_row(problem, taps, weighted_row(reference, exposure, frame, j, counts), columns,
                 reference->ramped + (int64_t)j * problem->columns);
  }
  smooth(reference, columns, rows);
  return CONE_OK;
}

/* Adds the filtered view. For a helix, `layer` gives its weights; otherwise it is NULL. */
static cone_status backproject(cone_reference *reference, const cone_exposure *exposure,
                               const hal_helix_layer *layer, cone_error *error) {
  for (int32_t z = 0; z < reference->problem->volume.size[2]; ++z) {
    CONE_TRY(check_cancelled(reference, error));
    backproject_slice(reference, exposure, layer, z);
  }
  return CONE_OK;
}

/* Adds a helix's filtered view, and then its Hilbert layer if it has one. */
static cone_status backproject_layers(cone_reference *reference, const cone_exposure *exposure,
                                      const hal_frame *frame, hal_range rows, cone_error *error) {
  const cone_problem *problem = reference->problem;
  hal_helix_layer layer = cone_ramp_layer(problem, exposure->index);
  CONE_TRY(backproject(reference, exposure, &layer, error));
  if (!cone_hilbert_layer(problem, exposure->index, &layer)) {
    return CONE_OK;
  }
  CONE_TRY(filter_view(reference, exposure, frame, problem->resampling.logarithm,
                       (hal_range){0, problem->columns}, rows, error));
  cone_reference_differentiate(reference->filtered + (int64_t)rows.first * problem->columns,
                               problem->columns, rows.count);
  return backproject(reference, exposure, &layer, error);
}

cone_status cone_reference_add(cone_reference *reference, const cone_exposure *exposure,
                               const cone_source *source, int64_t source_view, cone_error *error) {
  const cone_problem *problem = reference->problem;
  const cone_corrector *corrector = &problem->corrector;
  /* Only the pixels that the volume touches are filtered, which makes a small sample cheap. */
  const hal_range slices = {0, problem->volume.size[2]};
  hal_range columns = {0, problem->columns}, rows = {0, problem->acquisition.rows};
  if (!problem->hierarchy) {
    columns = cone_problem_reach(problem, &exposure->view, 1, slices, 0);
    rows = cone_problem_reach(problem, &exposure->view, 1, slices, 1);
  }
  if (!rows.count) {
    return CONE_OK;
  }
  const int32_t halo =
      problem->ramp.smoothing_radius + cone_problem_halo(problem, &exposure->view, 1);
  const hal_range read = reference->resampled ? (hal_range){0, corrector->hal.rows}
                                              : cone_corrector_widen(corrector, rows, halo);
  const cone_region region = cone_corrector_region(corrector, source_view, read);
  CONE_TRY(source->read(source->user, &region, reference->readings, error));
  const hal_raw raw = cone_corrector_packed(corrector, reference->readings, source->type, read);
  const hal_frame frame = {&corrector->hal, &raw, &exposure->view, 0};
  if (reference->resampled) {
    cone_reference_resample(problem, exposure->index, &frame, &reference->counts,
                            reference->corrected, reference->resampled);
  }
  const cone_acquisition *acquisition = &problem->acquisition;
  for (int32_t i = 0; i < acquisition->columns; ++i) {
    reference->redundancy[i] =
        cone_redundancy_weight(acquisition, &acquisition->views[exposure->index], i);
  }

  CONE_TRY(filter_view(reference, exposure, &frame, problem->ramp.taps, columns, rows, error));
  if (problem->hierarchy) {
    return backproject_blocks(reference, exposure->index, rows, error);
  }
  return cone_is_helical(acquisition) ? backproject_layers(reference, exposure, &frame, rows, error)
                                      : backproject(reference, exposure, NULL, error);
}

static float voxel_at(const cone_reference *reference, const int64_t index[3]) {
  const cone_problem *problem = reference->problem;
  const int64_t x = index[problem->volume.axes[0]];
  const int64_t y = index[problem->volume.axes[1]];
  const int64_t z = index[problem->volume.axes[2]];
  if (problem->settings.mask_field_of_view &&
      !cone_hal_in_field(&problem->field, (int32_t)x, (int32_t)y, (int32_t)z)) {
    return problem->background;
  }
  const double attenuation =
      reference->volume[(z * problem->volume.size[1] + y) * problem->volume.size[0] + x];
  return (float)(problem->background + problem->gain * attenuation);
}

cone_status cone_reference_write(cone_reference *reference, int32_t slab_slices, int64_t number,
                                 const cone_sink *sink, cone_error *error) {
  const cone_volume_shape *volume = &reference->problem->volume;
  const cone_region slab = cone_slab_region(volume, cone_slab_slices(volume, slab_slices, number));
  cone_region piece = slab;
  piece.size[2] = 1;
  for (; piece.first[2] < slab.first[2] + slab.size[2]; ++piece.first[2]) {
    CONE_TRY(check_cancelled(reference, error));
    float *voxel = reference->plane;
    for (int64_t b = slab.first[1]; b < slab.first[1] + slab.size[1]; ++b) {
      for (int64_t a = slab.first[0]; a < slab.first[0] + slab.size[0]; ++a) {
        *voxel++ = voxel_at(reference, (int64_t[]){a, b, piece.first[2]});
      }
    }
    CONE_TRY(sink->write(sink->user, &piece, reference->plane, error));
  }
  return sink->slab_done ? sink->slab_done(sink->user, number, error) : CONE_OK;
}

cone_status cone_reference_run(cone_reference *reference, const cone_source *source,
                               const cone_sink *sink, int32_t slab_slices, cone_error *error) {
  const cone_problem *problem = reference->problem;
  const cone_progress *progress = &problem->settings.progress;
  const int64_t views = problem->acquisition.view_count;
  for (int64_t view = 0; view < views; ++view) {
    cone_exposure exposure;
    CONE_TRY(cone_report_progress(progress, (double)view / (double)views, error));
    CONE_TRY(cone_problem_expose(problem, view, NULL, &exposure, error));
    CONE_TRY(cone_reference_add(reference, &exposure, source, view, error));
  }
  const int64_t slabs = cone_divide_up(problem->volume.size[2], slab_slices);
  int64_t slab = -1;
  CONE_TRY(cone_next_slab(sink, slab, slabs, &slab, error));
  while (slab >= 0) {
    CONE_TRY(cone_reference_write(reference, slab_slices, slab, sink, error));
    CONE_TRY(cone_next_slab(sink, slab, slabs, &slab, error));
  }
  return cone_report_progress(progress, 1, error);
}
