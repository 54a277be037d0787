/* A solver starts from one of two sets of defaults, which each given setting then overrides. Files
 * that are named as for RTK's programs get RTK's, so that a script may swap the program's name. A
 * scan folder gets those that come from the data. */
#include "recon/job/methods/solver_request.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/options/methods.h"
#include "recon/io/scan/methods/named_images.h"
#include "recon/io/text/json.h"

#define MEBIBYTE (INT64_C(1) << 20)

static int follows_rtk(const cone_scan *scan) {
  const cone_setting *defaults = &scan->options->defaults;
  return defaults->given ? defaults->value == CONE_DEFAULTS_RTK
                         : !scan->folder && cone_options_task(scan->options) != CONE_TASK_TV;
}

static void take_defaults(const cone_scan *scan, cone_solver_settings *settings) {
  static const cone_algorithm algorithms[] = {[CONE_TASK_SART] = CONE_ALGORITHM_SART,
                                              [CONE_TASK_SIRT] = CONE_ALGORITHM_SIRT,
                                              [CONE_TASK_CG] = CONE_ALGORITHM_CG,
                                              [CONE_TASK_TV] = CONE_ALGORITHM_TV};
  (follows_rtk(scan) ? cone_solver_rtk_settings : cone_solver_default_settings)(
      settings, algorithms[cone_options_task(scan->options)]);
}

static int32_t choose(const cone_setting *on, const cone_setting *off, int32_t otherwise) {
  return on->given || (otherwise && !off->given);
}

static void take_problem(const cone_options *given, cone_solver_settings *settings) {
  settings->weighting = given->weights.given         ? CONE_WEIGHTING_GIVEN
                        : given->count_weights.given ? CONE_WEIGHTING_COUNTS
                                                     : settings->weighting;
  settings->masked = given->mask.given;
  if (settings->algorithm != CONE_ALGORITHM_CG) {
    settings->positivity = choose(&given->positivity, &given->no_positivity, settings->positivity);
  }
  settings->rtk_weights |= given->rtk_weights.given;
  settings->tikhonov = cone_item_or(&given->tikhonov, 0, settings->tikhonov);
  settings->gamma = cone_item_or(&given->gamma, 0, settings->gamma);
  settings->strength = cone_item_or(&given->strength, 0, settings->strength);
  settings->beta = cone_item_or(&given->beta, 0, settings->beta);
  settings->delta = cone_item_or(&given->delta, 0, settings->delta);
  /* Padding widens what the grid is grown to. */
  const int is_padded = given->pad.is_auto || given->pad.value > 0;
  settings->grow = choose(&given->grow, &given->no_grow, settings->grow || is_padded);
}

static void take_steps(const cone_options *given, cone_solver_settings *settings) {
  settings->passes = (int64_t)cone_item_or(&given->niterations, 0, (double)settings->passes);
  settings->tolerance = cone_item_or(&given->tolerance, 0, settings->tolerance);
  if (given->nsubsets.given || given->nprojpersubset.given) {
    settings->subsets = (int64_t)given->nsubsets.value;
    settings->subset_views = (int64_t)given->nprojpersubset.value;
  }
  settings->start = given->input.given
                        ? CONE_START_GIVEN
                        : (cone_start)cone_item_or(&given->start, 0, settings->start);
  settings->relaxation = cone_item_or(&given->lambda, 0, settings->relaxation);
  settings->backprojector = cone_options_backprojector(given, settings->backprojector);
}

static void take_shared(const cone_fdk_settings *shared, cone_solver_settings *settings) {
  settings->corrections = shared->corrections;
  settings->displaced_detector = shared->displaced_detector;
  settings->mask_field_of_view = shared->mask_field_of_view;
  settings->padding = shared->padding;
  settings->water = shared->water;
  settings->hardware = shared->hardware;
  settings->device = shared->device;
  settings->precision = shared->precision;
  settings->kernel = shared->kernel;
  settings->slab_slices = shared->slab_slices;
  settings->threads = shared->threads;
  settings->host_memory = shared->host_memory;
  settings->device_memory = shared->device_memory;
  settings->allocator = shared->allocator;
  settings->logger = shared->logger;
  settings->progress = shared->progress;
}

static int64_t count_bytes(const int64_t size[3]) {
  return size[0] * size[1] * size[2] * (int64_t)sizeof(float);
}

/* Weights have no place of their own, so only its size counts. */
static cone_grid grid_of_views(const cone_scan *scan) {
  const cone_io_stack *stack = &scan->data.stack;
  return cone_grid_centred(stack->detector.size[0], stack->detector.size[1], stack->view_count, 1);
}

cone_status cone_solver_request_init(cone_solver_request *request, const cone_runner *runner,
                                     cone_error *error) {
  const cone_scan *scan = runner->scan;
  const cone_options *given = scan->options;
  *request =
      (cone_solver_request){.grid = *runner->grid, .inputs.struct_size = sizeof request->inputs};
  cone_solver_settings *settings = &request->settings;
  take_defaults(scan, settings);
  take_problem(given, settings);
  take_steps(given, settings);
  take_shared(&runner->settings, settings);
  /* A part can be solved alone only if the solver grows it, and needs no image of the rest. */
  if (!settings->grow || given->input.given || given->mask.given) {
    request->grid = scan->volume_grid;
    request->first[0] = (int64_t)given->region.values[0];
    request->first[1] = (int64_t)given->region.values[2];
    request->first[2] = (int64_t)given->slices.value;
  }
  const int64_t images =
      (given->input.given + given->mask.given) * count_bytes(request->grid.size) +
      given->weights.given * count_bytes(grid_of_views(scan).size);
  settings->host_memory -= images;
  return settings->host_memory > 0
             ? CONE_OK
             : cone_error_set(error, CONE_OUT_OF_MEMORY,
                              "`memory` is too small: `input`, `mask` and `weights` alone take "
                              "%lld MiB",
                              (long long)cone_divide_up(images, MEBIBYTE));
}

/* `slices` lists the file's slice for each of the image's, or is NULL if they are the same. */
static cone_status read_image(const cone_named_image *file, const int64_t *slices,
                              const cone_allocator *allocator, const int64_t size[3],
                              cone_image *image, cone_error *error) {
  float *values = cone_hal_allocate(allocator, count_bytes(size), error);
  if (!values) {
    return CONE_OUT_OF_MEMORY;
  }
  *image = cone_image_packed(values, CONE_FLOAT32, size[0], size[1], size[2]);
  for (int64_t slice = 0; slice < size[2]; slice++) {
    const cone_region region = {{0, 0, slices ? slices[slice] : slice}, {size[0], size[1], 1}};
    CONE_TRY(cone_named_image_read(file, &region, values + slice * size[0] * size[1], error));
  }
  return CONE_OK;
}

static cone_status load_volume(cone_solver_request *request, const cone_scan *scan,
                               const char *setting, cone_image *image, cone_error *error) {
  cone_named_image file;
  cone_status status = cone_named_image_open(scan, setting, &file, error);
  if (status == CONE_OK &&
      (status = cone_named_image_match(&file, &request->grid, error)) == CONE_OK) {
    status =
        read_image(&file, NULL, &request->settings.allocator, request->grid.size, image, error);
  }
  cone_named_image_close(&file);
  return status;
}

/* The file may still have the views that the scan has left out. */
static cone_status load_weights(cone_solver_request *request, const cone_scan *scan,
                                cone_error *error) {
  const cone_grid kept = grid_of_views(scan);
  cone_grid stored = kept;
  cone_named_image file;
  cone_status status = cone_named_image_open(scan, "weights", &file, error);
  const int has_all = file.grid.size[2] == scan->numbered_views;
  stored.size[2] = has_all ? file.grid.size[2] : kept.size[2];
  file.has_place = 0;
  if (status == CONE_OK && (status = cone_named_image_match(&file, &stored, error)) == CONE_OK) {
    status = read_image(&file, has_all ? scan->view_numbers : NULL, &request->settings.allocator,
                        kept.size, &request->weights, error);
  }
  cone_named_image_close(&file);
  return status;
}

cone_status cone_solver_request_load(cone_solver_request *request, const cone_scan *scan,
                                     cone_error *error) {
  const cone_options *given = scan->options;
  if (given->input.given) {
    CONE_TRY(load_volume(request, scan, "input", &request->start, error));
    request->inputs.start = &request->start;
  }
  if (given->mask.given) {
    CONE_TRY(load_volume(request, scan, "mask", &request->mask, error));
    request->inputs.mask = &request->mask;
  }
  if (given->weights.given) {
    CONE_TRY(load_weights(request, scan, error));
    request->inputs.weights = &request->weights;
  }
  return CONE_OK;
}

void cone_solver_request_close(cone_solver_request *request) {
  cone_hal_release(&request->settings.allocator, request->start.data);
  cone_hal_release(&request->settings.allocator, request->mask.data);
  cone_hal_release(&request->settings.allocator, request->weights.data);
}

cone_status cone_solver_request_reword(cone_status status, cone_error *error) {
  static const char *const names[][2] = {
      {"`passes`", "`niterations`"},    {"`relaxation`", "`lambda`"},
      {"`subsets`", "`nsubsets`"},      {"`subset_views`", "`nprojpersubset`"},
      {"`backprojector`", "`bp`"},      {"`host_memory`", "`memory`"},
      {"`mask_field_of_view`", "`fov`"}};
  for (size_t index = 0; status != CONE_OK && error && index < sizeof names / sizeof *names;
       index++) {
    const char *found = strstr(error->message, names[index][0]);
    if (found) {
      (void)cone_error_set(error, status, "%.*s%s%s", (int)(found - error->message), error->message,
                           names[index][1], found + strlen(names[index][0]));
    }
  }
  return status;
}

static json_t *describe_passes(const cone_solver_report *report) {
  json_t *passes = json_array();
  for (int64_t index = 0; report->history && index < report->passes; index++) {
    const cone_pass *pass = &report->history[index];
    json_array_append_new(
        passes, json_pack("{s:o, s:o, s:o}", "residual", cone_json_real(pass->residual), "change",
                          cone_json_real(pass->change), "seconds", cone_json_real(pass->seconds)));
  }
  return passes;
}

/* The values that only some of the algorithms have. */
static json_t *describe_algorithm(const cone_solver_settings *settings,
                                  const cone_solver_report *report) {
  if (settings->algorithm == CONE_ALGORITHM_CG) {
    return json_pack("{s:f, s:f}", "tikhonov", settings->tikhonov, "gamma", settings->gamma);
  }
  json_t *own = settings->algorithm == CONE_ALGORITHM_TV
                    ? json_pack("{s:o, s:o}", "beta", cone_json_real(report->beta), "delta",
                                cone_json_real(report->delta))
                    : json_pack("{s:f}", "lambda", settings->relaxation);
  json_object_update_new(own, json_pack("{s:I, s:s, s:b}", "nsubsets", (json_int_t)report->subsets,
                                        "order",
                                        settings->order == CONE_ORDER_RTK ? "rtk" : "interleaved",
                                        "positivity", settings->positivity));
  return own;
}

json_t *cone_solver_request_describe(const cone_solver_request *request, const cone_scan *scan,
                                     const cone_solver_report *report) {
  static const char *const weightings[] = {[CONE_WEIGHTING_NONE] = "none",
                                           [CONE_WEIGHTING_COUNTS] = "counts",
                                           [CONE_WEIGHTING_GIVEN] = "given"};
  const cone_solver_settings *settings = &request->settings;
  const cone_word start = cone_option_word("start", report->start);
  /* clang-format off */
  json_t *solver = json_pack("{ss sI sf ss ss ss sb sb so ss sb sI s{sf sf}}",
      "defaults", cone_option_word("defaults", follows_rtk(scan)).text,
      "niterations", (json_int_t)settings->passes,
      "tolerance", settings->tolerance,
      "start", report->start == CONE_START_GIVEN ? "input" : start.text,
      "backprojector", cone_operator_name(settings->backprojector),
      "weighting", weightings[settings->weighting],
      "mask", settings->masked,
      "grow", settings->grow,
      "solved_size", cone_json_integers(report->solved_grid.size, 3),
      "arrays", report->memory == CONE_MEMORY_HOST ? "host" : "device",
      "converged", report->converged,
      "resumed_passes", (json_int_t)report->resumed_passes,
      "seconds", "forward", report->forward_seconds, "back", report->back_seconds);
  /* clang-format on */
  json_object_update_new(solver, describe_algorithm(settings, report));
  json_object_set_new(solver, "passes", describe_passes(report));
  return solver;
}
