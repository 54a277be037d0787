#include "recon/io/corrections/trials/trial.h"

#include <inttypes.h>
#include <math.h>

#include "conebeam/projector.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/checks/view_check.h"

enum {
  LEAST_WIDTH = 48, /* a smaller budget does not bin further, but fails */
  SIDE_SAMPLES = 8,
  FEW_ROWS = 3,
  LARGE_FACTOR = 4, /* from this binning on, a trial is cheap beside the job itself */
  BUDGET_SHARE = 2  /* the trial's arrays take at most this part of the budget */
};

#define SMALL_WORK 1e9 /* voxels times views, which a processor does in about a second */
#define THINNED_STEP (CONE_PI / 180)

/* The object is truncated if the outer quarter of the mean row stays above this share of the rows'
 * peaks. The measured cylinder, which has no flats, has 0.1 there. */
#define TRUNCATED_SHARE 0.15
#define TRUNCATED_PADDING 0.5

float *cone_trial_allocate(cone_trial *trial, int64_t count, cone_error *error) {
  const int64_t bytes = count * (int64_t)sizeof(float);
  if (bytes >= trial->room) {
    cone_error_set(error, CONE_OUT_OF_MEMORY,
                   "the memory budget is too small by at least %" PRId64 " bytes",
                   bytes + 1 - trial->room);
    return NULL;
  }
  float *array = cone_io_scan_allocate(&trial->scan->data, count, sizeof *array, error);
  trial->room -= bytes;
  trial->arrays[trial->array_count++] = array;
  return array;
}

void cone_trial_keep(cone_trial *trial, const void *array) {
  for (int index = 0; index < trial->array_count; ++index) {
    trial->arrays[index] = trial->arrays[index] == array ? NULL : trial->arrays[index];
  }
}

void cone_trial_drop_views(cone_trial *trial) {
  cone_trial_keep(trial, trial->views);
  cone_io_scan_release(&trial->scan->data, trial->views);
  trial->views = NULL;
  trial->room += trial->view_count * trial->view_pixels * (int64_t)sizeof(float);
}

void cone_trial_close(cone_trial *trial) {
  if (trial->scan) {
    while (trial->array_count > 0) {
      cone_io_scan_release(&trial->scan->data, trial->arrays[--trial->array_count]);
    }
    cone_geometry_destroy(trial->geometry);
    cone_cache_destroy(trial->settings.cache);
    cone_io_stage_end(&trial->stage, CONE_OK);
  }
  trial->scan = NULL;
}

static int show_progress(void *user, double fraction) {
  const cone_trial *trial = user;
  const double done = fmin((trial->steps_done + fraction) / trial->steps, 1);
  return cone_io_stage_update(&trial->stage, done, NULL) != CONE_OK;
}

/* The host's own reason replaces the core's message for a cancel. */
static cone_status end_step(cone_trial *trial, cone_status status, cone_error *error) {
  trial->steps_done++;
  if (status == CONE_CANCELLED) {
    cone_io_check_cancel(&trial->scan->host, error);
  }
  return status;
}

/* The scan's ramp, weights and hardware, and nothing that concerns the job's own volume. */
static cone_status choose_settings(cone_trial *trial, cone_error *error) {
  const cone_fdk_settings *given = &trial->scan->settings;
  cone_fdk_settings *settings = &trial->settings;
  cone_fdk_default_settings(settings);
  settings->window = CONE_WINDOW_HANN;
  settings->displaced_detector = given->displaced_detector && !trial->scan->half_fan_is_needless;
  settings->short_scan_gap = given->short_scan_gap;
  settings->hardware = given->hardware;
  settings->device = given->device;
  settings->precision = CONE_PRECISION_SINGLE;
  settings->threads = given->threads;
  settings->device_memory = given->device_memory;
  settings->allocator = given->allocator;
  settings->progress = (cone_progress){trial, show_progress};
  trial->room = given->host_memory > 0 ? given->host_memory : cone_hal_free_memory() / 2;
  return cone_cache_create(0, &settings->cache, error);
}

/* Lists the views to use in `views`, which has room for all. */
static cone_status choose_views(cone_trial *trial, const cone_detector_pose *pose, int thins,
                                int64_t *views, cone_error *error) {
  const int64_t all = cone_geometry_view_count(pose->geometry);
  double turn = 0;
  for (int64_t view = 1; thins && view < all; ++view) {
    turn += fabs(
        remainder(cone_detector_pose_angle(pose, view) - cone_detector_pose_angle(pose, view - 1),
                  2 * CONE_PI));
  }
  const int64_t stride = turn > 1 ? cone_max((int64_t)(THINNED_STEP * (double)all / turn), 1) : 1;
  for (int64_t view = 0; view < all; view += stride) {
    views[trial->view_count++] = view;
  }
  return cone_geometry_select(pose->geometry, views, trial->view_count, &trial->geometry, error);
}

/* Binned pixels are about square. Those that are left over at the far ends are dropped. */
static void bin_detector(cone_trial *trial, int64_t factor, int merges_rows) {
  const cone_detector *own = &trial->scan->data.stack.detector;
  cone_detector *binned = &trial->detector;
  *binned = *own;
  for (int axis = 0; axis < 2; ++axis) {
    const int from = axis ^ trial->turned;
    const double wanted = round((double)factor * own->spacing[trial->turned] / own->spacing[from]);
    const int64_t all = own->size[from], square = (int64_t)fmin(fmax(wanted, 1), (double)all);
    const int64_t count = trial->factors[axis] =
        axis == 1 && merges_rows && all / square <= FEW_ROWS ? all : square;
    binned->size[axis] = own->size[from] / count;
    binned->spacing[axis] = own->spacing[from] * (double)count;
    for (int k = 0; k < 2; ++k) {
      binned->direction[2 * k + axis] = own->direction[2 * k + from];
      binned->origin[k] +=
          own->direction[2 * k + from] * own->spacing[from] * (double)(count - 1) / 2;
    }
  }
  trial->view_pixels = binned->size[0] * binned->size[1];
}

static cone_status place_grid(cone_trial *trial, int64_t most_slices, cone_error *error) {
  cone_grid *grid = &trial->grid;
  CONE_TRY(cone_geometry_get_orbit(trial->geometry, &trial->detector, &trial->orbit, error));
  CONE_TRY(cone_default_grid(&trial->orbit, CONE_GRID_ALONG_AXIS, grid, error));
  const int64_t all = grid->size[2], most = trial->detector.size[1] == 1 ? 1 : most_slices;
  const int64_t stride = most > 0 ? cone_divide_up(all, most) : 1;
  grid->size[2] = cone_divide_up(all, stride);
  const double skipped = (double)(all - 1 - (grid->size[2] - 1) * stride) / 2;
  cone_vector_store(cone_step(cone_vector_load(grid->origin), skipped, cone_grid_step(grid, 2)),
                    grid->origin);
  grid->spacing[2] *= grid->size[2] > 1 ? (double)stride : 1;
  trial->voxel_count = grid->size[0] * grid->size[1] * grid->size[2];
  return CONE_OK;
}

static cone_status choose_binning(cone_trial *trial, const cone_trial_request *request,
                                  cone_error *error) {
  const int64_t columns = trial->scan->data.stack.detector.size[trial->turned];
  for (int64_t factor = 1;; ++factor) {
    bin_detector(trial, factor, request->merges_rows);
    CONE_TRY(place_grid(trial, request->most_slices, error));
    const int64_t numbers = (1 + request->stacks) * trial->view_count * trial->view_pixels +
                            request->volumes * trial->voxel_count;
    const int is_cheap = (double)trial->voxel_count * (double)trial->view_count <= SMALL_WORK ||
                         (factor >= LARGE_FACTOR && columns / factor <= request->width);
    if ((is_cheap && numbers * (int64_t)sizeof(float) <= trial->room / BUDGET_SHARE) ||
        columns / (factor + 1) < LEAST_WIDTH) {
      return CONE_OK;
    }
  }
}

typedef struct binning {
  const cone_trial *trial;
  const cone_view_batch *batch;
} binning;

static void bin_view(void *user, int64_t index, int32_t worker) {
  (void)worker;
  const binning *work = user;
  const cone_trial *trial = work->trial;
  const int64_t *size = trial->detector.size, *factors = trial->factors;
  const int64_t columns = work->batch->pass->columns;
  const float *view = work->batch->pixels + index * columns * work->batch->pass->rows;
  float *binned = trial->views + (work->batch->first + index) * trial->view_pixels;
  const float share = 1 / (float)(factors[0] * factors[1]);
  for (int64_t row = 0; row < size[1] * factors[1]; ++row) {
    for (int64_t column = 0; column < size[0]; ++column) {
      float sum = 0;
      for (int64_t part = 0; part < factors[0]; ++part) {
        sum += view[row * columns + column * factors[0] + part];
      }
      binned[row / factors[1] * size[0] + column] += share * sum;
    }
  }
}

static void bin_batch(void *user, const cone_view_batch *batch) {
  cone_view_pass_run_tasks(batch->pass, batch->count, bin_view, &(binning){user, batch});
}

static cone_status read_views(cone_trial *trial, const cone_corrections *corrections,
                              const int64_t *views, cone_error *error) {
  const cone_io_scan *data = &trial->scan->data;
  if (!(trial->views = cone_trial_allocate(trial, trial->view_count * trial->view_pixels, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  cone_view_pass_settings settings = cone_pass_settings_of(&trial->settings);
  settings.corrections = corrections;
  settings.host_memory = trial->room;
  cone_view_pass pass;
  cone_status status = cone_view_pass_open(&pass, data->geometry, &data->stack.detector,
                                           &data->stack.source, &settings, error);
  if (status == CONE_OK) {
    status = cone_view_pass_read(&pass, views, trial->view_count, 1, bin_batch, trial, error);
  }
  cone_view_pass_close(&pass);
  return end_step(trial, status, error);
}

/* In a half-fan scan the object always passes one end of the rows, so only the other one counts. */
static cone_status measure_views(cone_trial *trial, cone_error *error) {
  const int64_t columns = trial->detector.size[0];
  double sides[2][SIDE_SAMPLES] = {{0}}, ends[2] = {INFINITY, INFINITY}, peaks = 0;
  for (int64_t row = 0; row < trial->view_count * trial->detector.size[1]; ++row) {
    const float *pixels = trial->views + row * columns;
    float peak = 0;
    for (int64_t column = 0; column < columns; ++column) {
      peak = pixels[column] > peak ? pixels[column] : peak;
    }
    trial->highest = fmaxf(trial->highest, peak);
    peaks += peak;
    for (int64_t k = 0; k < SIDE_SAMPLES; ++k) {
      sides[0][k] += pixels[k * columns / 4 / SIDE_SAMPLES];
      sides[1][k] += pixels[columns - 1 - k * columns / 4 / SIDE_SAMPLES];
    }
  }
  for (int k = 0; k < 2 * SIDE_SAMPLES; ++k) {
    ends[k % 2] = fmin(ends[k % 2], sides[k % 2][k / 2]);
  }
  cone_fdk_report plan;
  CONE_TRY(cone_fdk_plan(trial->geometry, &trial->detector, &trial->grid, &trial->settings, &plan,
                         error));
  trial->is_half_fan = plan.displaced_detector;
  trial->is_truncated =
      (plan.displaced_detector ? fmin : fmax)(ends[0], ends[1]) > TRUNCATED_SHARE * peaks;
  trial->settings.padding = trial->is_truncated ? TRUNCATED_PADDING : 0;
  return CONE_OK;
}

cone_status cone_trial_open(cone_trial *trial, cone_scan *scan, const cone_trial_request *request,
                            cone_error *error) {
  const cone_io_scan *data = &scan->data;
  *trial = (cone_trial){
      .scan = scan, .stage = {&scan->host, request->stage}, .steps = request->steps + 1};
  CONE_TRY(choose_settings(trial, error));
  cone_detector_pose pose;
  CONE_TRY(cone_detector_pose_find(data->geometry, &data->stack.detector, &data->allocator, &pose,
                                   error));
  if (pose.leans) {
    return cone_error_set(error, CONE_UNSUPPORTED,
                          "it needs a volume with true values, which laminography does not give");
  }
  if (pose.is_helical && request->needs_circle) {
    return cone_error_set(error, CONE_UNSUPPORTED, "it does not work for a helical scan");
  }
  trial->turned = pose.across;
  int64_t *views = cone_io_scan_allocate(data, data->stack.view_count, sizeof *views, error);
  cone_status status =
      views ? choose_views(trial, &pose, request->thins_views, views, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK && (status = choose_binning(trial, request, error)) == CONE_OK) {
    status = read_views(trial, request->corrections, views, error);
  }
  cone_io_scan_release(data, views);
  return status == CONE_OK ? measure_views(trial, error) : status;
}

static cone_status run_filter(cone_trial *trial, const cone_detector *detector,
                              const cone_grid *grid, cone_fdk_settings settings,
                              const cone_source *source, const cone_sink *sink, cone_error *error) {
  settings.host_memory = trial->room;
  cone_fdk *filter;
  cone_status status = cone_fdk_create(trial->geometry, detector, grid, &settings, &filter, error);
  if (status == CONE_OK) {
    status = cone_fdk_run(filter, source, sink, error);
  }
  cone_fdk_destroy(filter);
  return end_step(trial, status, error);
}

static cone_image volume_image(const cone_trial *trial, const float *volume) {
  const int64_t *size = trial->grid.size;
  return cone_image_packed((void *)volume, CONE_FLOAT32, size[0], size[1], size[2]);
}

double cone_trial_depth(const cone_trial *trial, int64_t index) {
  const int64_t *size = trial->grid.size;
  const double a = (double)(2 * (index % size[0]) + 1 - size[0]) / 2;
  const double b = (double)(2 * (index / size[0] % size[1]) + 1 - size[1]) / 2;
  return trial->orbit.field_radius / trial->grid.spacing[0] - sqrt(a * a + b * b);
}

/* FDK's own mask would also cut the ends of the field, and shrink as the views move. */
cone_status cone_trial_reconstruct(cone_trial *trial, float *volume, cone_error *error) {
  const int64_t *size = trial->detector.size;
  const cone_image views =
      cone_image_packed(trial->views, CONE_FLOAT32, size[0], size[1], trial->view_count);
  const cone_image voxels = volume_image(trial, volume);
  const cone_source source = cone_image_source(&views);
  const cone_sink sink = cone_image_sink(&voxels);
  CONE_TRY(
      run_filter(trial, &trial->detector, &trial->grid, trial->settings, &source, &sink, error));
  for (int64_t index = 0; index < trial->voxel_count; ++index) {
    volume[index] = cone_trial_depth(trial, index) >= 0 ? volume[index] : 0;
  }
  return CONE_OK;
}

cone_status cone_trial_reconstruct_scan(cone_trial *trial, const cone_grid *grid,
                                        const cone_sink *sink, cone_error *error) {
  const cone_fdk_settings *given = &trial->scan->settings;
  const cone_io_scan *data = &trial->scan->data;
  cone_fdk_settings settings = trial->settings;
  settings.corrections = &data->corrections;
  settings.mask_field_of_view = given->mask_field_of_view;
  settings.window = given->window;
  settings.cutoff = given->cutoff;
  settings.axial_hann = given->axial_hann;
  settings.whole_views = data->stack.whole_views;
  return run_filter(trial, &data->stack.detector, grid, settings, &data->stack.source, sink, error);
}

typedef struct projecting {
  cone_trial_use *use;
  void *user;
} projecting;

static cone_status use_views(void *user, const cone_region *region, const float *pixels,
                             cone_error *error) {
  (void)error;
  const projecting *work = user;
  for (int64_t view = 0; view < region->size[2]; ++view) {
    work->use(work->user, region->first[2] + view,
              pixels + view * region->size[0] * region->size[1]);
  }
  return CONE_OK;
}

cone_status cone_trial_project(cone_trial *trial, const float *volume, cone_trial_use *use,
                               void *user, cone_error *error) {
  const cone_fdk_settings *own = &trial->settings;
  cone_projector_settings settings;
  cone_projector_default_settings(&settings);
  settings.operators = CONE_OPERATOR_BIT(CONE_OPERATOR_FORWARD);
  settings.hardware = own->hardware;
  settings.device = own->device;
  settings.precision = own->precision;
  settings.threads = own->threads;
  settings.host_memory = trial->room;
  settings.device_memory = own->device_memory;
  settings.allocator = own->allocator;
  settings.progress = own->progress;
  settings.cache = own->cache;
  const cone_image voxels = volume_image(trial, volume);
  const cone_source source = cone_image_source(&voxels);
  projecting work = {use, user};
  const cone_sink sink = {.struct_size = sizeof sink, .user = &work, .write = use_views};
  cone_projector *projector;
  cone_status status = cone_projector_create(trial->geometry, &trial->detector, &trial->grid,
                                             &settings, &projector, error);
  if (status == CONE_OK) {
    status = cone_projector_run(projector, CONE_OPERATOR_FORWARD, NULL, &source, &sink, error);
  }
  cone_projector_destroy(projector);
  return end_step(trial, status, error);
}
