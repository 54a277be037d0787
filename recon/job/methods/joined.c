#include "recon/job/methods/joined.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "hal/os/system.h"

/* One part's contribution to a grid. */
typedef struct summand {
  const cone_runner *runner;
  const cone_scan *part;
  const cone_grid *grid;
  float *voxels;
  int64_t first[3];          /* of the box of the grid that the part has a share in */
  double done, share_of_run; /* for the progress */
} summand;

static double rise_along(const cone_grid *grid, int index) {
  return grid->direction[6 + index] * grid->spacing[index];
}

static cone_grid box_of(const cone_grid *grid, int index, int64_t first, int64_t count) {
  cone_grid box = *grid;
  box.size[index] = count;
  for (int axis = 0; axis < 3; ++axis) {
    box.origin[axis] += grid->direction[3 * axis + index] * grid->spacing[index] * (double)first;
  }
  return box;
}

/* Whether the part has a share in any voxel of the grid. */
static int reaches(const cone_scan *part, const cone_grid *grid) {
  double lowest = grid->origin[2], highest = lowest;
  for (int index = 0; index < 3; ++index) {
    const double rise = rise_along(grid, index) * (double)(grid->size[index] - 1);
    lowest += fmin(rise, 0);
    highest += fmax(rise, 0);
  }
  const cone_seam *seams = part->place.seams;
  return highest > seams[0].height - seams[0].width / 2 &&
         lowest < seams[1].height + seams[1].width / 2;
}

/* The slices of the grid that the part has a share in. Returns their number. */
static int64_t trim(summand *sum, cone_grid *box) {
  const cone_grid *grid = sum->grid;
  int up = 0;
  for (int index = 1; index < 3; ++index) {
    up = fabs(grid->direction[6 + index]) > fabs(grid->direction[6 + up]) ? index : up;
  }
  int64_t count = 0;
  for (int64_t slice = 0; slice < grid->size[up]; ++slice) {
    const cone_grid one = box_of(grid, up, slice, 1);
    if (reaches(sum->part, &one) && count++ == 0) {
      sum->first[up] = slice;
    }
  }
  *box = box_of(grid, up, sum->first[up], count);
  return count;
}

static cone_status add_piece(void *user, const cone_region *region, const float *voxels,
                             cone_error *error) {
  (void)error;
  const summand *sum = user;
  const cone_grid *grid = sum->grid;
  const double rise = rise_along(grid, 0);
  const int64_t first = sum->first[0] + region->first[0];
  for (int64_t line = 0; line < region->size[1] * region->size[2]; ++line) {
    const int64_t b = sum->first[1] + region->first[1] + line % region->size[1];
    const int64_t c = sum->first[2] + region->first[2] + line / region->size[1];
    const double z = grid->origin[2] + rise * (double)first + rise_along(grid, 1) * (double)b +
                     rise_along(grid, 2) * (double)c;
    const double level_share = cone_part_share(sum->part, z);
    float *out = sum->voxels + (c * grid->size[1] + b) * grid->size[0] + first;
    for (int64_t a = 0; a < region->size[0]; ++a) {
      const double share =
          rise == 0 ? level_share : cone_part_share(sum->part, z + rise * (double)a);
      out[a] += (float)share * *voxels++;
    }
  }
  return CONE_OK;
}

static cone_status read_part(void *user, const cone_region *region, void *pixels,
                             cone_error *error) {
  const summand *sum = user;
  const cone_source *source = &sum->part->data.stack.source;
  return sum->runner->read ? sum->runner->read(sum->runner->user, source, region, pixels, error)
                           : source->read(source->user, region, pixels, error);
}

static int show_progress(void *user, double fraction) {
  const summand *sum = user;
  const cone_progress *progress = &sum->runner->settings.progress;
  return progress->update &&
         progress->update(progress->user, sum->done + fraction * sum->share_of_run);
}

static void add_counts(cone_fdk_report *total, const cone_fdk_report *run) {
  total->replaced_pixels += run->replaced_pixels;
  total->clamped_pixels += run->clamped_pixels;
  total->read_seconds += run->read_seconds;
  total->filter_seconds += run->filter_seconds;
  total->backprojection_seconds += run->backprojection_seconds;
  total->total_seconds += run->total_seconds;
}

static cone_fdk_settings settings_of(const cone_runner *runner, const cone_scan *part) {
  cone_fdk_settings settings = cone_part_settings(part, runner->settings);
  settings.host_memory = cone_divide_up(settings.host_memory, 2);
  settings.slab_slices = 0;
  return settings;
}

static cone_status add_part(summand *sum, const cone_grid *box, cone_fdk_report *total,
                            cone_error *error) {
  const cone_io_scan *data = &sum->part->data;
  const cone_grid own = cone_part_grid(sum->part, box);
  cone_fdk_settings settings = settings_of(sum->runner, sum->part);
  settings.progress = (cone_progress){sum, show_progress};
  const cone_source source = {.struct_size = sizeof source,
                              .user = sum,
                              .type = data->stack.source.type,
                              .read = read_part};
  const cone_sink sink = {.struct_size = sizeof sink, .user = sum, .write = add_piece};
  cone_fdk *fdk;
  cone_fdk_report run;
  CONE_TRY(cone_fdk_create(data->geometry, &data->stack.detector, &own, &settings, &fdk, error));
  cone_status status = cone_fdk_run(fdk, &source, &sink, error);
  if (status == CONE_OK && (status = cone_fdk_get_report(fdk, &run, error)) == CONE_OK) {
    add_counts(total, &run);
  }
  cone_fdk_destroy(fdk);
  return status;
}

/* The progress goes from `done` to `done` + `share`. */
static cone_status add_parts(const cone_runner *runner, const cone_grid *grid, float *voxels,
                             double done, double share, cone_fdk_report *total, cone_error *error) {
  const int64_t count = cone_scan_part_count(runner->scan);
  summand sums[CONE_MAX_PARTS];
  cone_grid boxes[CONE_MAX_PARTS];
  int64_t slices[CONE_MAX_PARTS], all_slices = 0;
  for (int64_t k = 0; k < count; ++k) {
    sums[k] = (summand){
        .runner = runner, .part = cone_scan_part(runner->scan, k), .grid = grid, .voxels = voxels};
    all_slices += slices[k] = trim(&sums[k], &boxes[k]);
  }
  memset(voxels, 0, grid->size[0] * grid->size[1] * grid->size[2] * sizeof *voxels);
  for (int64_t k = 0; k < count; ++k) {
    if (slices[k] > 0) {
      sums[k].done = done;
      done += sums[k].share_of_run = share * (double)slices[k] / (double)all_slices;
      CONE_TRY(add_part(&sums[k], &boxes[k], total, error));
    }
  }
  return CONE_OK;
}

cone_status cone_joined_fill(const cone_runner *runner, float *voxels, cone_error *error) {
  return add_parts(runner, runner->grid, voxels, 0, 1, &(cone_fdk_report){0}, error);
}

static int64_t slice_bytes(const cone_grid *grid, int slab_axis) {
  return grid->size[0] * grid->size[1] * grid->size[2] / grid->size[slab_axis] *
         (int64_t)sizeof(float);
}

/* Half of the memory holds the slab that is being summed. */
static cone_status plan_slabs(const cone_runner *runner, cone_fdk_report *plan, cone_error *error) {
  const cone_scan *scan = runner->scan;
  cone_fdk_settings settings;
  for (int64_t k = scan->later_count; k >= 0; --k) { /* each part's orbit may give warnings */
    const cone_scan *part = cone_scan_part(scan, k);
    const cone_grid own = cone_part_grid(part, &scan->grid);
    settings = settings_of(runner, part);
    CONE_TRY(cone_fdk_plan(part->data.geometry, &part->data.stack.detector, &own, &settings, plan,
                           error));
  }
  const int64_t slices = scan->grid.size[plan->slab_axis];
  const int64_t bytes = slice_bytes(&scan->grid, plan->slab_axis);
  const int64_t fitting = cone_min(cone_max(settings.host_memory / bytes, 1), plan->slab_slices);
  const int64_t asked = runner->settings.slab_slices;
  plan->slab_slices = cone_min(asked > 0 ? asked : fitting, slices);
  plan->slab_count = cone_divide_up(slices, plan->slab_slices);
  plan->host_memory += plan->slab_slices * bytes;
  return CONE_OK;
}

static cone_status make_slab(const cone_runner *runner, const cone_sink *sink, int64_t slab,
                             float *voxels, double *done, cone_fdk_report *plan,
                             cone_error *error) {
  const cone_grid *whole = &runner->scan->grid;
  const int axis = plan->slab_axis;
  const int64_t first = slab * plan->slab_slices;
  const cone_grid grid =
      box_of(whole, axis, first, cone_min(plan->slab_slices, whole->size[axis] - first));
  const double share = (double)grid.size[axis] / (double)whole->size[axis];
  CONE_TRY(add_parts(runner, &grid, voxels, *done, share, plan, error));
  *done += share;
  const double start = cone_hal_now();
  cone_region region = {.size = {grid.size[0], grid.size[1], 1}};
  region.first[axis] = first;
  for (int64_t c = 0; c < grid.size[2]; ++c, ++region.first[2]) {
    CONE_TRY(sink->write(sink->user, &region, voxels + c * grid.size[0] * grid.size[1], error));
  }
  const double seconds = cone_hal_now() - start;
  plan->write_seconds += seconds;
  plan->total_seconds += seconds;
  return sink->slab_done(sink->user, slab, error);
}

static cone_status run(cone_runner *runner, const cone_sink *sink, cone_fdk_report *plan,
                       cone_error *error) {
  const cone_allocator *allocator = &runner->settings.allocator;
  const int64_t bytes = plan->slab_slices * slice_bytes(&runner->scan->grid, plan->slab_axis);
  float *voxels = cone_hal_allocate(allocator, bytes, error);
  cone_status status = voxels ? CONE_OK : CONE_OUT_OF_MEMORY;
  double done = 0;
  for (int64_t slab = 0; status == CONE_OK && (slab = sink->next_slab(sink->user)) >= 0;) {
    status = make_slab(runner, sink, slab, voxels, &done, plan, error);
  }
  cone_hal_release(allocator, voxels);
  return status;
}

/* A filter is made for each piece of a slab, so there is no state. */
static cone_status create(cone_runner *runner, cone_fdk_report *plan, cone_error *error) {
  return plan_slabs(runner, plan, error);
}

static void destroy(void *state) {
  (void)state;
}

const cone_job_method cone_joined_job = {"reconstructing", plan_slabs, create, run, destroy, NULL};
