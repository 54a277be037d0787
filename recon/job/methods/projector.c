/* The projector as a job's method: from `input` to projections, or from the scan's views back. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/corrector.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/options/methods.h"
#include "recon/io/scan/methods/named_images.h"
#include "recon/io/scan/methods/projections.h"
#include "recon/job/methods/method.h"

#define HOUNSFIELD_SCALE 1000

typedef struct projection {
  cone_operator operation;
  cone_geometry *geometry;
  cone_detector detector;
  cone_grid volume;
  cone_projector_settings settings;
  cone_projector *projector;

  cone_named_image input; /* to project */
  float water;            /* its attenuation if the input is in Hounsfield units, or 0 */

  cone_corrector corrector; /* to backproject */
  cone_runner_source readings;
  atomic_llong replaced_pixels, clamped_pixels; /* a row counts for each slab that reads it */
} projection;

static cone_status open_input(const cone_runner *runner, projection *self, cone_error *error) {
  const cone_scan *scan = runner->scan;
  const cone_named_image *input = &self->input;
  CONE_TRY(cone_named_image_open(scan, "input", &self->input, error));
  const int is_placed_by_scan = !cone_scan_has_no_views(scan);
  self->volume = is_placed_by_scan ? scan->volume_grid : input->grid;
  self->water = (float)runner->settings.water;
  if (!is_placed_by_scan && !input->has_place) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING,
             "`input`: %s does not say where its voxels are, so the first is at the origin",
             input->name);
  }
  const cone_pixel_type type = input->stack.stored_type;
  if (type != CONE_FLOAT32 && type != CONE_FLOAT64 && self->water == 0) {
    cone_log(&scan->host.logger, CONE_LOG_WARNING,
             "`input`: the %s voxels of %s are taken as attenuation in 1/mm; give `hounsfield` if "
             "they are Hounsfield units",
             cone_io_type_name(type), input->name);
  }
  return cone_named_image_match(input, &self->volume, error);
}

/* What one read holds besides the projector's buffers: a slice as it is stored, or a view both as
 * readings and as line integrals. */
static int64_t count_read_bytes(const projection *self) {
  const int64_t *size = self->input.name ? self->volume.size : self->detector.size;
  return self->input.stack.read_memory + 2 * size[0] * size[1] * (int64_t)sizeof(float);
}

static void choose_settings(const cone_fdk_settings *given, projection *self) {
  cone_projector_settings *settings = &self->settings;
  cone_projector_default_settings(settings);
  settings->operators = CONE_OPERATOR_BIT(self->operation);
  settings->hardware = given->hardware;
  settings->device = given->device;
  settings->precision = given->precision;
  settings->kernel = given->kernel;
  /* The slices of a stack of projections are its views. */
  *(self->operation == CONE_OPERATOR_FORWARD ? &settings->batch_views : &settings->slab_slices) =
      given->slab_slices;
  const int64_t room = given->host_memory / 2, each = count_read_bytes(self);
  settings->threads = (int32_t)cone_max(cone_min(given->threads, room / each), 1);
  settings->host_memory =
      cone_max(given->host_memory - settings->threads * each - self->corrector.bytes, 1);
  settings->device_memory = given->device_memory;
  settings->allocator = given->allocator;
  settings->logger = given->logger;
  settings->progress = given->progress;
}

static cone_status set_up(const cone_runner *runner, projection *self, cone_error *error) {
  const cone_scan *scan = runner->scan;
  const cone_io_scan *data = &scan->data;
  if (cone_options_task(scan->options) == CONE_TASK_PROJECT) {
    self->operation = CONE_OPERATOR_FORWARD;
    self->detector = cone_io_detector_of(runner->grid);
    CONE_TRY(cone_scan_projected_geometry(scan, &self->geometry, error));
    CONE_TRY(open_input(runner, self, error));
  } else {
    self->operation = cone_options_backprojector(scan->options, CONE_OPERATOR_VOXEL_UNWEIGHTED);
    self->detector = data->stack.detector;
    self->volume = *runner->grid;
    CONE_TRY(cone_geometry_copy(data->geometry, &self->geometry, error));
    CONE_TRY(cone_corrector_open(&self->corrector, &data->corrections, &self->detector,
                                 data->stack.view_count, 0, &runner->settings.allocator, error));
  }
  choose_settings(&runner->settings, self);
  return CONE_OK;
}

static void destroy(void *state) {
  projection *self = state;
  if (self) {
    cone_projector_destroy(self->projector);
    cone_geometry_destroy(self->geometry);
    cone_named_image_close(&self->input);
    cone_corrector_close(&self->corrector);
    free(self);
  }
}

static void translate(const cone_runner *runner, const cone_projector_report *own,
                      cone_fdk_report *report) {
  *report = (cone_fdk_report){.filtering = own->hardware,
                              .backprojection = own->hardware,
                              .precision = own->precision,
                              .device = own->device,
                              .threads = own->threads,
                              .slab_axis = own->slab_axis,
                              .slab_slices = own->slab_size,
                              .slab_count = own->slab_count,
                              .host_memory = own->host_memory,
                              .device_memory = own->device_memory,
                              .read_seconds = own->read_seconds,
                              .backprojection_seconds = own->compute_seconds,
                              .write_seconds = own->write_seconds,
                              .total_seconds = own->total_seconds,
                              .method = (cone_method)cone_options_task(runner->scan->options)};
  memcpy(report->device_name, own->device_name, sizeof report->device_name);
  memcpy(report->kernel, own->kernel, sizeof report->kernel);
  memcpy(report->fallback, own->fallback, sizeof report->fallback);
}

static cone_status plan(const cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  projection *self = calloc(1, sizeof *self);
  cone_projector_report own = {0};
  cone_status status = self ? set_up(runner, self, error) : cone_io_out_of_memory(error);
  if (status == CONE_OK) {
    status = cone_projector_plan(self->geometry, &self->detector, &self->volume, &self->settings,
                                 self->operation, &own, error);
  }
  translate(runner, &own, report);
  destroy(self);
  return status;
}

static cone_status get_report(const cone_runner *runner, cone_fdk_report *report,
                              cone_error *error) {
  const projection *self = runner->state;
  cone_projector_report own;
  CONE_TRY(cone_projector_get_report(self->projector, self->operation, &own, error));
  translate(runner, &own, report);
  return CONE_OK;
}

static cone_status create(cone_runner *runner, cone_fdk_report *report, cone_error *error) {
  projection *self = runner->state = calloc(1, sizeof *self);
  CONE_TRY(self ? set_up(runner, self, error) : cone_io_out_of_memory(error));
  CONE_TRY(cone_projector_create(self->geometry, &self->detector, &self->volume, &self->settings,
                                 &self->projector, error));
  return get_report(runner, report, error);
}

static cone_status read_attenuation(void *user, const cone_region *region, void *pixels,
                                    cone_error *error) {
  const projection *self = user;
  float *voxels = pixels;
  CONE_TRY(cone_named_image_read(&self->input, region, voxels, error));
  for (int64_t index = 0; self->water > 0 && index < region->size[0] * region->size[1]; index++) {
    voxels[index] = self->water * (1 + voxels[index] / HOUNSFIELD_SCALE);
  }
  return CONE_OK;
}

/* The corrections work on whole rows, from which the region's columns are then cut. */
static cone_status read_line_integrals(void *user, const cone_region *region, void *pixels,
                                       cone_error *error) {
  projection *self = user;
  const cone_corrector *corrector = &self->corrector;
  const hal_range rows = {(int32_t)region->first[1], (int32_t)region->size[1]};
  const int64_t columns = self->detector.size[0];
  const hal_range read = cone_corrector_widen(corrector, rows, corrector->halo);
  const cone_region band = cone_corrector_region(corrector, region->first[2], read);
  const int64_t count = columns * read.count;
  const cone_source *source = &self->readings.source;
  float *whole = cone_hal_allocate(&corrector->allocator, 2 * count * sizeof *whole, error);
  const cone_status status =
      whole ? source->read(source->user, &band, whole + count, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    const hal_raw raw = cone_corrector_packed(corrector, whole + count, source->type, read);
    const hal_counts counts = cone_corrector_apply(corrector, &raw, region->first[2], rows, whole);
    self->replaced_pixels += (long long)counts.replaced;
    self->clamped_pixels += (long long)counts.clamped;
  }
  for (int64_t row = 0; status == CONE_OK && row < rows.count; row++) {
    memcpy((float *)pixels + row * region->size[0], whole + row * columns + region->first[0],
           region->size[0] * sizeof *whole);
  }
  cone_hal_release(&corrector->allocator, whole);
  return status;
}

static cone_status run(cone_runner *runner, const cone_sink *sink, cone_fdk_report *report,
                       cone_error *error) {
  projection *self = runner->state;
  const cone_source source = {.struct_size = sizeof source,
                              .user = self,
                              .type = CONE_FLOAT32,
                              .read = self->input.name ? read_attenuation : read_line_integrals};
  cone_runner_source_init(&self->readings, runner, &runner->scan->data.stack.source);
  const cone_status status =
      cone_projector_run(self->projector, self->operation, NULL, &source, sink, error);
  get_report(runner, report, NULL);
  report->replaced_pixels = self->replaced_pixels;
  report->clamped_pixels = self->clamped_pixels;
  return status;
}

static json_t *describe(const cone_runner *runner) {
  const projection *self = runner->state;
  return json_pack("{s:{s:s}}", "projector", "operator", cone_operator_name(self->operation));
}

const cone_job_method cone_project_job = {"projecting", plan, create, run, destroy, describe};
const cone_job_method cone_backproject_job = {"backprojecting", plan,    create, run,
                                              destroy,          describe};
