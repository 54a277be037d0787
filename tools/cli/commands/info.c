/* `conebeam info`: what a job is and what it needs, without running it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "recon/base/vector.h"
#include "recon/io/files/files.h"
#include "recon/io/text/json.h"
#include "recon/job/report.h"
#include "recon/job/resources.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/filter_flags.h"
#include "tools/cli/format_flags.h"

#define INFO_VERSION 1
#define DEGREES (180 / CONE_PI)

static const cli_usage usage = {
    .name = "conebeam info",
    .arguments = "[SCAN_FOLDER]",
    .summary =
        "Says what was understood of a scan, and the memory and disk that its reconstruction "
        "needs. It takes the flags of 'conebeam fdk', reads only a few views, does not "
        "calibrate and writes no file.",
    .example = "conebeam info scan_folder\nconebeam info scan_folder --bin 2 -o volume.zarr --json",
    .most_words = 1,
};

static const cli_flag flags[] = {
    {"json", 0, NULL, cli_switch, 0, "print JSON, with sizes in bytes"},
    {0},
};

static const cli_group listing_group = {"The listing", flags, sizeof(int), {0}, NULL};

typedef struct facts {
  const cli_job *job;
  cone_orbit orbit;
  double source_to_axis, source_to_detector; /* of the first view; 0 in a parallel beam */
  double angle_step;                         /* the mean, in degrees; positive about the axis */
  cone_fdk_report plan;
  cone_io_output_plan output;
  int64_t volume_bytes, host_memory;
} facts;

static cone_status measure_geometry(facts *all, cone_error *error) {
  const cone_io_scan *scan = &all->job->scan;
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
  return CONE_OK;
}

/* Without --output, the disk is that of a MetaImage file. */
static cone_status plan_run(facts *all, cone_error *error) {
  const cli_job *job = all->job;
  const cli_place alone = {.count = 1, .node_count = 1};
  const int64_t budget = cli_memory_budget(job, &alone);
  cone_io_output output = cli_job_output(job);
  output.path = output.path ? output.path : output.format ? "volume" : "volume.mha";
  output.memory = budget;
  output.slab_axis = 2;
  CONE_TRY(cone_io_output_get_plan(&output, &all->output, error));
  cli_resources resources;
  CONE_TRY(cli_share_resources(job, &alone, job->settings.hardware, budget,
                               all->output.write_memory, &resources, error));
  CONE_TRY(cone_fdk_plan(job->scan.geometry, &job->scan.stack.detector, &job->grid,
                         &resources.settings[0], &all->plan, error));
  const int64_t *size = job->grid.size;
  all->volume_bytes = size[0] * size[1] * size[2] * cone_pixel_size(all->output.type);
  all->host_memory = cone_max(resources.filter_count * all->plan.host_memory +
                                  resources.readers * job->scan.stack.read_memory +
                                  resources.writers * all->output.write_memory,
                              all->output.commit_memory);
  return CONE_OK;
}

static json_t *geometry_json(const facts *all) {
  const cone_io_scan *scan = &all->job->scan;
  const cone_orbit *orbit = &all->orbit;
  const int is_cone = cone_geometry_beam(scan->geometry) == CONE_BEAM_CONE;
  /* clang-format off */
  return json_pack("{ss so so sf sf sb sb sb so so sf sf}",
      "beam", is_cone ? "cone" : "parallel",
      "source_to_axis", is_cone ? json_real(all->source_to_axis) : json_null(),
      "source_to_detector", is_cone ? json_real(all->source_to_detector) : json_null(),
      "arc", orbit->arc * DEGREES,
      "angle_step", all->angle_step,
      "short_scan", all->plan.short_scan,
      "displaced_detector", all->plan.displaced_detector,
      "centre_known", scan->centre_known,
      "isocentre", cli_json_reals(orbit->isocentre, 3),
      "axis", cli_json_reals(orbit->axis, 3),
      "field_diameter", 2 * orbit->field_radius,
      "field_height", orbit->field_top - orbit->field_bottom);
  /* clang-format on */
}

static cone_status print_json(const facts *all, cone_error *error) {
  const cli_job *job = all->job;
  const cone_io_stack *stack = &job->scan.stack;
  /* clang-format off */
  json_t *json = json_pack(
      "{si so so s{sI so so ss so so} so so s{so so so so sI} s{ss so sI sI sI sI ss} so}",
      "version", INFO_VERSION,
      "format", cli_json_text(job->scan.format),
      "metadata_files", cli_json_texts((const char *const *)job->scan.metadata_files.paths,
                                       job->scan.metadata_files.count),
      "projections",
        "views", (json_int_t)stack->view_count,
        "size", cli_json_integers(stack->detector.size, 2),
        "spacing", cli_json_reals(stack->detector.spacing, 2),
        "type", cone_io_type_name(stack->stored_type),
        "first_file", cli_json_text(stack->files[0]),
        "last_file", cli_json_text(stack->files[stack->file_count - 1]),
      "geometry", geometry_json(all),
      "corrections", cli_report_corrections(&job->scan.corrections),
      "volume",
        "size", cli_json_integers(job->grid.size, 3),
        "spacing", cli_json_reals(job->grid.spacing, 3),
        "origin", cli_json_reals(job->grid.origin, 3),
        "direction", cli_json_reals(job->grid.direction, 9),
        "bytes", (json_int_t)all->volume_bytes,
      "run",
        "hardware", cli_hardware_name(all->plan.backprojection).text,
        "device", cli_json_text(all->plan.device < 0 ? NULL : all->plan.device_name),
        "slabs", (json_int_t)all->plan.slab_count,
        "host_memory", (json_int_t)all->host_memory,
        "device_memory", (json_int_t)all->plan.device_memory,
        "disk", (json_int_t)all->output.disk,
        "output_format", all->output.format,
      "warnings", cli_json_texts((const char *const *)job->log.warnings, job->log.warning_count));
  /* clang-format on */
  return cli_json_print(json, error);
}

static void print_bytes(const char *before, int64_t bytes, const char *after) {
  const int is_large = bytes >= INT64_C(1) << 30;
  printf("%s%.1f %s%s", before, ldexp((double)bytes, is_large ? -30 : -20),
         is_large ? "GiB" : "MiB", after);
}

static void print_scan(const facts *all) {
  const cone_io_scan *scan = &all->job->scan;
  const cone_io_stack *stack = &scan->stack;
  printf("Format       %s\n", scan->format);
  printf("Views        %lld of %lld x %lld %s pixels of %.6g x %.6g mm\n",
         (long long)stack->view_count, (long long)stack->detector.size[0],
         (long long)stack->detector.size[1], cone_io_type_name(stack->stored_type),
         stack->detector.spacing[0], stack->detector.spacing[1]);
  cli_print_text("             ", stack->files[0], "");
  if (stack->file_count > 1) {
    cli_print_text(" to ", cone_io_base_name(stack->files[stack->file_count - 1]), "");
  }
  if (all->source_to_axis > 0) {
    printf("\nBeam         cone; %.6g mm to the axis, %.6g mm to the detector\n",
           all->source_to_axis, all->source_to_detector);
  } else {
    printf("\nBeam         parallel\n");
  }
  printf("Angles       steps of %.4g degrees over %.5g; the object turns %sclockwise%s\n",
         fabs(all->angle_step), all->orbit.arc * DEGREES, all->angle_step < 0 ? "counter" : "",
         all->plan.short_scan ? "; a short scan" : "");
  printf("Axis         %s%s\n",
         scan->centre_known ? "its offset is given"
                            : "its offset is not given, and will be measured",
         all->plan.displaced_detector ? "; a half-fan scan" : "");
  printf("Field        %.5g mm across, %.5g mm along the axis\n", 2 * all->orbit.field_radius,
         all->orbit.field_top - all->orbit.field_bottom);
}

static void print_corrections(const cone_corrections *corrections) {
  if (!corrections->logarithm) {
    printf("Open beam    none: the views are line integrals");
  } else if (corrections->flats) {
    printf("Open beam    %lld flat%s", (long long)corrections->flat_count,
           corrections->flat_count > 1 ? "s" : "");
  } else {
    printf("Open beam    %.6g", corrections->open_beam);
  }
  printf("%s%s%s\n", corrections->open_beams ? ", scaled in each view" : "",
         corrections->dark ? "; a dark image" : "", corrections->defects ? "; a defect map" : "");
  for (int64_t term = 0; term < corrections->polynomial_terms; ++term) {
    printf("%s%.6g%s", term ? ", " : "Polynomial   ", corrections->polynomial[term],
           term + 1 == corrections->polynomial_terms ? "\n" : "");
  }
}

static void print_needs(const facts *all) {
  const cone_grid *grid = &all->job->grid;
  printf("Volume       %lld x %lld x %lld voxels of %.5g x %.5g x %.5g mm",
         (long long)grid->size[0], (long long)grid->size[1], (long long)grid->size[2],
         grid->spacing[0], grid->spacing[1], grid->spacing[2]);
  print_bytes(", ", all->volume_bytes, "\n");
  cli_print_text("Runs on      ", all->plan.device < 0 ? "the CPU" : all->plan.device_name, "");
  printf(", in %lld slab%s\n", (long long)all->plan.slab_count,
         all->plan.slab_count > 1 ? "s" : "");
  print_bytes("Memory       ", all->host_memory, all->plan.device < 0 ? "\n" : "");
  if (all->plan.device >= 0) {
    print_bytes(", and ", all->plan.device_memory, " on the GPU\n");
  }
  print_bytes("Disk         ", all->output.disk, "");
  printf(" (%s)\n", all->output.format);
}

static cone_status describe(cli_job *job, cone_error *error) {
  facts all = {.job = job};
  CONE_TRY(cli_job_load_until(job, CLI_STAGE_GRID, error));
  CONE_TRY(measure_geometry(&all, error));
  CONE_TRY(plan_run(&all, error));
  if (*(const int *)cli_job_options(job, &listing_group)) {
    return print_json(&all, error);
  }
  print_scan(&all);
  print_corrections(&job->scan.corrections);
  print_needs(&all);
  return CONE_OK;
}

int cli_info_command(int argc, char **argv) {
  return cli_job_command(&usage, &listing_group, describe, argc, argv);
}
