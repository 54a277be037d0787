#include "recon/io/corrections/trials/shift_fit.h"

#include <math.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/base/least_squares.h"

enum {
  MARGIN = 2,  /* columns that are left out at each end, besides the shift */
  UNKNOWNS = 4 /* the two shifts, an offset and a gain */
};

/* These were set on the phantoms of tests/corrections. */
#define DAMPING 0.005   /* holds back a shift along which the view has few edges */
#define ECHO_SHARE 0.15 /* three times that of the noise, with as many views as columns */
#define GREATEST_STEP 3 /* of one round */

typedef struct fitting {
  const cone_trial *trial;
  cone_shift_fit fit;
  double row_share;  /* of the rows, whose rays stay inside the field of view */
  double row_spread; /* of the shifts, by which the ends of the field are seen in only some views */
} fitting;

/* Where a view of the trial's geometry sees a point. */
static void project_point(const cone_trial *trial, int64_t view, cone_vector point,
                          double pixel[2]) {
  const cone_detector_pose setup = {.geometry = trial->geometry, .detector = trial->detector};
  const cone_pose pose = cone_detector_pose_in_view(&setup, view, (cone_pose_change){0});
  cone_detector_pose_project(&setup, &pose, point, pixel);
}

/* The ends of the field of view draw in towards its rim, by the ratio of the depths there. */
static cone_status find_row_share(fitting *work, cone_error *error) {
  const cone_trial *trial = work->trial;
  cone_view_vectors view;
  CONE_TRY(cone_geometry_get_vectors(trial->geometry, 0, &trial->detector, &view, error));
  const double radius = trial->orbit.field_radius;
  const double distance = cone_length(
      cone_minus(cone_vector_load(view.source), cone_vector_load(trial->orbit.isocentre)));
  work->row_share = cone_geometry_beam(trial->geometry) == CONE_BEAM_CONE
                        ? (distance - radius) / (distance + radius)
                        : 1;
  return CONE_OK;
}

/* The first and the last row to compare. It is the middle one alone if there are too few. */
static void choose_rows(const fitting *work, int64_t view, int64_t rows[2]) {
  const cone_trial *trial = work->trial;
  const double last = (double)trial->detector.size[1] - 1;
  double centre[2];
  project_point(trial, view, cone_vector_load(trial->orbit.isocentre), centre);
  const double middle = fmin(fmax(centre[1], 0), last);
  const double margin = 1 + fabs(work->fit.shifts[view][1]) + work->row_spread;
  rows[0] = (int64_t)ceil(middle * (1 - work->row_share) + margin);
  rows[1] = (int64_t)floor(middle + (last - middle) * work->row_share - margin);
  if (rows[1] < rows[0]) {
    rows[0] = rows[1] = (int64_t)(last / 2);
  }
}

typedef struct sums {
  cone_least_squares system;
  double energies[2], noises[2]; /* of each shift's weights, and of its equation */
  double variance;               /* of the noise, summed over the object's pixels */
} sums;

/* Adds one row to the equations of measured - model = -shift . gradient + offset + gain * model.
 * They are weighted by the model's gradient, which has little noise, and hold the measured one,
 * which is not blurred. `down` is the step to the next row, or 0. */
static void add_row(const cone_trial *trial, const float *model, const float *measured,
                    int64_t margin, int64_t down, sums *all) {
  const int64_t columns = trial->detector.size[0];
  for (int64_t i = margin; i < columns - margin; ++i) {
    const float *m = model + i, *p = measured + i;
    /* What lies outside the field of view spoils the model of a truncated row towards its ends. */
    const double place = (double)(i - margin) / (double)(columns - 2 * margin);
    const double fade = trial->is_truncated ? 4 * place * (1 - place) : 1;
    const double slopes[2] = {(m[-1] - m[1]) / 2, (m[-down] - m[down]) / 2};
    const double weights[UNKNOWNS] = {fade * slopes[0], fade * slopes[1], fade, fade * *m};
    const double factors[UNKNOWNS + 1] = {(p[-1] - p[1]) / 2, (p[-down] - p[down]) / 2, 1, *m,
                                          *p - *m};
    for (int row = 0; row < UNKNOWNS; ++row) {
      for (int column = 0; column <= UNKNOWNS; ++column) {
        all->system.normal[row][column] += weights[row] * factors[column];
      }
    }
    /* A second difference of white noise has six times its variance. */
    const double bend = p[-1] - 2 * p[0] + p[1] - (m[-1] - 2 * m[0] + m[1]);
    all->variance += *m > 0 ? fade * bend * bend / 6 : 0;
    for (int axis = 0; axis < 2; ++axis) {
      all->energies[axis] += weights[axis] * slopes[axis];
      all->noises[axis] += weights[axis] * weights[axis] * bend * bend / 6;
    }
  }
}

static void fit_view(void *user, int64_t view, const float *model) {
  fitting *work = user;
  const cone_trial *trial = work->trial;
  const int64_t columns = trial->detector.size[0];
  const int64_t margin = MARGIN + (int64_t)ceil(fabs(work->fit.shifts[view][0]));
  int64_t rows[2];
  choose_rows(work, view, rows);
  sums all = {.system.unknowns = UNKNOWNS};
  for (int64_t row = rows[0]; row <= rows[1]; ++row) {
    add_row(trial, model + row * columns, trial->views + view * trial->view_pixels + row * columns,
            margin, rows[1] > rows[0] ? columns : 0, &all);
  }
  work->fit.evidence[view][0] = all.system.normal[1][1];
  work->fit.evidence[view][1] = all.variance;
  for (int axis = 0; axis < 2; ++axis) {
    double *diagonal = &all.system.normal[axis][axis];
    *diagonal = fmax(*diagonal, all.energies[axis]) + DAMPING * (all.energies[0] + all.energies[1]);
  }
  double step[UNKNOWNS] = {0};
  const int is_solved = cone_least_squares_solve(&all.system, step);
  for (int axis = 0; axis < 2; ++axis) {
    const double variance =
        is_solved ? all.noises[axis] / pow(all.system.normal[axis][axis], 2) : 0;
    work->fit.variances[view][axis] = variance;
    work->fit.steps[view][axis] =
        fmin(fmax(step[axis] / (1 + variance), -GREATEST_STEP), GREATEST_STEP);
  }
}

/* How a view's image moves when the object moves by one voxel along each of the grid's indices. */
static void find_rates(const cone_trial *trial, int64_t view, double rates[2][3]) {
  const cone_vector centre = cone_vector_load(trial->orbit.field_centre);
  double before[2], after[2];
  project_point(trial, view, centre, before);
  for (int index = 0; index < 3; ++index) {
    project_point(trial, view, cone_step(centre, 1, cone_grid_step(&trial->grid, index)), after);
    rates[0][index] = after[0] - before[0];
    rates[1][index] = trial->detector.size[1] > 1 ? after[1] - before[1] : 0;
  }
}

static void remove_object_shift(const cone_trial *trial, cone_shift *shifts) {
  cone_least_squares fit = {.unknowns = 3};
  for (int index = 0; index < 3; ++index) {
    fit.normal[index][index] = 1e-6; /* which settles the index that a fan beam does not see */
  }
  double rates[2][3], move[3] = {0};
  for (int64_t view = 0; view < trial->view_count; ++view) {
    find_rates(trial, view, rates);
    cone_least_squares_add(&fit, rates[0], shifts[view][0]);
    cone_least_squares_add(&fit, rates[1], shifts[view][1]);
  }
  (void)cone_least_squares_solve(&fit, move);
  for (int64_t view = 0; view < trial->view_count; ++view) {
    find_rates(trial, view, rates);
    for (int axis = 0; axis < 2; ++axis) {
      shifts[view][axis] -= cone_dot(cone_vector_load(rates[axis]), cone_vector_load(move));
    }
  }
}

/* The model repeats some of each view's own noise, the more so the fewer views there are. Slopes
 * along the axis that are no more than that tell nothing. */
static int has_axial_detail(const fitting *work) {
  const cone_trial *trial = work->trial;
  double slopes = 0, noise = 0;
  for (int64_t view = 0; view < trial->view_count; ++view) {
    slopes += work->fit.evidence[view][0];
    noise += work->fit.evidence[view][1];
  }
  return slopes > ECHO_SHARE * (double)trial->detector.size[0] / (double)trial->view_count * noise;
}

cone_status cone_fit_shifts(cone_trial *trial, const float *volume, const cone_shift_fit *fit,
                            cone_error *error) {
  fitting work = {trial, *fit, 0, cone_shifts_rms(fit->shifts, trial->view_count, 1)};
  CONE_TRY(find_row_share(&work, error));
  CONE_TRY(cone_trial_project(trial, volume, fit_view, &work, error));
  if (!has_axial_detail(&work)) {
    for (int64_t view = 0; view < trial->view_count; ++view) {
      fit->steps[view][1] = 0;
    }
  }
  remove_object_shift(trial, fit->steps);
  return CONE_OK;
}
