/* What a scan is and what its job would need, without running it. */
#include <math.h>

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "recon/base/vector.h"
#include "recon/calibration/detector_pose.h"
#include "recon/io/scan/methods/free_orbit.h"
#include "recon/io/scan/parts/parts.h"
#include "recon/io/text/json.h"
#include "recon/job/methods/method.h"
#include "recon/job/records/report.h"
#include "recon/job/workers/resources.h"

#define INFO_VERSION 1
#define DEGREES (180 / CONE_PI)

typedef struct facts {
  const cone_scan *scan;
  int has_free_orbit; /* nonzero if the next six do not apply */
  cone_orbit orbit;
  double source_to_axis, source_to_detector; /* of the first view; 0 in a parallel beam */
  double angle_step;                         /* the mean, in degrees; positive about the axis */
  double turns, feed;                        /* of a helix, with the mean feed in a turn; else 0 */
  cone_fdk_report plan;
  cone_io_output_plan output;
  int64_t volume_bytes, host_memory;
} facts;

static cone_status measure_helix(facts *all, double turns, cone_error *error) {
  const cone_io_scan *scan = &all->scan->data;
  cone_detector_pose pose;
  CONE_TRY(cone_detector_pose_find(scan->geometry, &scan->stack.detector, NULL, &pose, error));
  if (pose.is_helical) {
    const double last = cone_detector_pose_source(&pose, scan->stack.view_count - 1).z;
    all->turns = turns;
    all->feed = fabs(last - cone_detector_pose_source(&pose, 0).z) / turns;
  }
  return CONE_OK;
}

static cone_status measure_geometry(facts *all, cone_error *error) {
  const cone_io_scan *scan = &all->scan->data;
  const cone_orbit *orbit = &all->orbit;
  CONE_TRY(cone_geometry_get_orbit(scan->geometry, &scan->stack.detector, &all->orbit, error));
  /* "Above" is towards higher coordinates. */
  const double up = copysign(1, orbit->axis[0] + orbit->axis[1] + orbit->axis[2]);
  for (int k = 0; k < 3; ++k) {
    all->orbit.axis[k] = up * orbit->axis[k] + 0.0;
  }
  const int is_cone = cone_geometry_beam(scan->geometry) == CONE_BEAM_CONE;
  const cone_vector first_ray = cone_vector_load(orbit->first_ray);
  const cone_vector side = cone_cross(cone_vector_load(orbit->axis), first_ray);
  double last = 0, turned = 0;
  for (int64_t index = 0; index < scan->stack.view_count; ++index) {
    cone_view_vectors view;
    CONE_TRY(cone_geometry_get_vectors(scan->geometry, index, &scan->stack.detector, &view, error));
    const cone_vector source = cone_vector_load(view.source);
    const cone_vector ray =
        is_cone ? cone_minus(source, cone_vector_load(orbit->isocentre)) : source;
    const double angle = atan2(cone_dot(ray, side), cone_dot(ray, first_ray));
    turned += index > 0 ? remainder(angle - last, 2 * CONE_PI) : 0;
    last = angle;
    if (index == 0 && is_cone) {
      const cone_vector beam = cone_minus(cone_vector_load(view.centre), source);
      const cone_vector normal =
          cone_cross(cone_vector_load(view.column_step), cone_vector_load(view.row_step));
      all->source_to_axis = hypot(cone_dot(ray, side), cone_dot(ray, first_ray));
      all->source_to_detector = fabs(cone_dot(beam, normal)) / cone_length(normal);
    }
  }
  all->angle_step = turned * DEGREES / (double)cone_max(scan->stack.view_count - 1, 1);
  return measure_helix(all, fabs(turned) / (2 * CONE_PI), error);
}

/* Without `output`, the disk is that of a MetaImage file. */
static cone_status plan_run(facts *all, cone_error *error) {
  const cone_scan *scan = all->scan;
  const int64_t budget = cone_memory_budget(scan);
  cone_io_output output = cone_options_output(scan->options, &scan->grid);
  output.path = output.path ? output.path : output.format ? "volume" : "volume.mha";
  output.memory = budget;
  output.slab_axis = 2;
  CONE_TRY(cone_io_output_get_plan(&output, &all->output, error));
  cone_resources resources;
  CONE_TRY(cone_share_resources(scan, scan->settings.hardware, budget, all->output.write_memory,
                                &resources, error));
  const cone_runner runner = {.scan = scan, .grid = &scan->grid, .settings = resources.settings[0]};
  CONE_TRY(cone_job_method_of(scan)->plan(&runner, &all->plan, error));
  const int64_t *size = scan->grid.size;
  all->volume_bytes = size[0] * size[1] * size[2] * cone_pixel_size(all->output.type);
  all->host_memory = cone_max(resources.worker_count * all->plan.host_memory +
                                  resources.readers * scan->data.stack.read_memory +
                                  resources.writers * all->output.write_memory,
                              all->output.commit_memory);
  return CONE_OK;
}

static json_t *geometry_json(const facts *all) {
  const cone_io_scan *scan = &all->scan->data;
  const cone_orbit *orbit = &all->orbit;
  const int is_cone = cone_geometry_beam(scan->geometry) == CONE_BEAM_CONE;
  if (all->has_free_orbit) {
    return json_pack("{ss}", "beam", is_cone ? "cone" : "parallel");
  }
  /* clang-format off */
  return json_pack("{ss so so sf sf sb sb sb so so sf sf sf so}",
      "beam", is_cone ? "cone" : "parallel",
      "source_to_axis", is_cone ? json_real(all->source_to_axis) : json_null(),
      "source_to_detector", is_cone ? json_real(all->source_to_detector) : json_null(),
      "arc", orbit->arc * DEGREES,
      "angle_step", all->angle_step,
      "short_scan", all->plan.short_scan,
      "displaced_detector", all->plan.displaced_detector,
      "centre_known", scan->centre_known,
      "isocentre", cone_json_reals(orbit->isocentre, 3),
      "axis", cone_json_reals(orbit->axis, 3),
      "field_diameter", 2 * orbit->field_radius,
      "field_height", orbit->field_top - orbit->field_bottom,
      "detector_radius", cone_geometry_detector_radius(scan->geometry),
      "helix", all->turns ? json_pack("{sf sf}", "turns", all->turns, "feed", all->feed)
                          : json_null());
  /* clang-format on */
}

static json_t *scan_json(const facts *all) {
  const cone_scan *scan = all->scan;
  const cone_io_stack *stack = &scan->data.stack;
  /* clang-format off */
  return json_pack(
      "{si so so s{sI sI so so ss so so} so so s{so so so so sI} s{ss so sI sI sI sI ss} sO sO}",
      "version", INFO_VERSION,
      "format", cone_json_text(scan->data.format),
      "metadata_files", cone_json_texts((const char *const *)scan->data.metadata_files.paths,
                                       scan->data.metadata_files.count),
      "projections",
        "parts", (json_int_t)cone_scan_part_count(scan),
        "views", (json_int_t)stack->view_count,
        "size", cone_json_integers(stack->detector.size, 2),
        "spacing", cone_json_reals(stack->detector.spacing, 2),
        "type", cone_io_type_name(stack->stored_type),
        "first_file", cone_json_text(stack->file_count > 0 ? stack->files[0] : NULL),
        "last_file", cone_json_text(stack->file_count > 0 ? stack->files[stack->file_count - 1] : NULL),
      "geometry", geometry_json(all),
      "corrections", cone_report_corrections(&scan->data.corrections),
      "volume",
        "size", cone_json_integers(scan->grid.size, 3),
        "spacing", cone_json_reals(scan->grid.spacing, 3),
        "origin", cone_json_reals(scan->grid.origin, 3),
        "direction", cone_json_reals(scan->grid.direction, 9),
        "bytes", (json_int_t)all->volume_bytes,
      "run",
        "hardware", cone_option_word("hardware", all->plan.backprojection).text,
        "device", cone_json_text(all->plan.device < 0 ? NULL : all->plan.device_name),
        "slabs", (json_int_t)all->plan.slab_count,
        "host_memory", (json_int_t)all->host_memory,
        "device_memory", (json_int_t)all->plan.device_memory,
        "disk", (json_int_t)all->output.disk,
        "output_format", all->output.format,
      "warnings", scan->host.warnings,
      "findings", scan->host.findings);
  /* clang-format on */
}

cone_status cone_scan_describe(cone_scan *scan, char **json, cone_error *error) {
  if (!scan || !json) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT, "the scan or the place for text is NULL");
  }
  facts all = {.scan = scan, .has_free_orbit = cone_scan_has_free_orbit(scan)};
  CONE_TRY(all.has_free_orbit ? CONE_OK : measure_geometry(&all, error));
  CONE_TRY(plan_run(&all, error));
  return cone_json_dump(scan_json(&all), CONE_JSON_TO_PRINT, json, error);
}
