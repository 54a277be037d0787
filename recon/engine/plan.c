#include "recon/engine/plan.h"

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/geometry/weights.h"

#define MEBIBYTE ((int64_t)1 << 20)
#define PIECE_BYTES (4 * MEBIBYTE)
/* Pinned memory is slow to allocate and scarce, so wide views get fewer threads. */
#define MOST_STAGING_BYTES (256 * MEBIBYTE)
#define MOST_BATCH_BYTES (2048 * MEBIBYTE)
/* Stacks, fences and small structs. */
#define HOST_OVERHEAD (MEBIBYTE / 4)

/* Rough rates of a GPU job, which only serve to choose the number of slabs. */
#define COPIED_BYTES_PER_SECOND 25e9
#define FILTERED_PIXELS_PER_SECOND 60e9
#define SECONDS_PER_CALL 0.04
#define SECONDS_PER_SLAB 1e-3

enum {
  BUFFER_ALIGNMENT = 256,
  MOST_WRITERS = 16,
  FEWEST_COPIERS = 4,
  MOST_SLABS_FOR_OVERLAP = 16,
  BATCHES_FOR_OVERLAP = 8,
  SMALL_BATCH = 32, /* below this, rewriting the slab for each batch begins to cost */
  TINY_BATCH = 8
};

int64_t cone_host_budget(const cone_fdk_settings *settings) {
  return settings->host_memory ? settings->host_memory : cone_hal_free_memory() / 2;
}

hal_range cone_slab_slices(const cone_problem *problem, int32_t slab_slices, int64_t slab) {
  const int64_t first = slab * slab_slices;
  return (hal_range){(int32_t)first, (int32_t)cone_min(slab_slices, problem->size[2] - first)};
}

hal_range cone_plan_band(const cone_plan *plan, const cone_problem *problem, int64_t slab) {
  if (problem->settings.streaming) {
    /* A frame's measured geometry may need any row. */
    return (hal_range){0, problem->acquisition.rows};
  }
  return cone_problem_reach(problem, problem->views, problem->acquisition.view_count,
                            cone_slab_slices(problem, plan->slab_slices, slab), 1);
}

static int32_t halo_of(const cone_problem *problem) {
  return problem->ramp.smoothing_radius + problem->corrector.halo;
}

hal_range cone_raw_band(const cone_problem *problem, hal_range band) {
  return cone_corrector_widen(&problem->corrector, band, halo_of(problem));
}

hal_filter_setup cone_plan_filter(const cone_plan *plan, const cone_problem *problem) {
  return (hal_filter_setup){.corrections = problem->corrector.hal,
                            .columns = problem->columns,
                            .shift = problem->shift,
                            .padding = problem->ramp.padding,
                            .pivots = {problem->pivots[0], problem->pivots[1]},
                            .smoothing_radius = problem->ramp.smoothing_radius,
                            .taper = problem->ramp.taper,
                            .taps = problem->ramp.taps,
                            .smoothing = problem->ramp.smoothing,
                            .max_views = plan->batch_views,
                            .max_rows = plan->band_rows};
}

hal_backprojector_setup cone_plan_backprojector(const cone_plan *plan,
                                                const cone_problem *problem) {
  return (hal_backprojector_setup){.columns = problem->columns,
                                   .rows = problem->acquisition.rows,
                                   .size = {problem->size[0], problem->size[1], problem->size[2]},
                                   .precision = problem->settings.precision,
                                   .kernel = problem->settings.kernel,
                                   .views = problem->views,
                                   .view_count = (int32_t)problem->acquisition.view_count,
                                   .max_views = plan->batch_views,
                                   .max_rows = plan->band_rows};
}

static int64_t slice_voxels(const cone_problem *problem) {
  return (int64_t)problem->size[0] * problem->size[1];
}

static int64_t slab_bytes(const cone_problem *problem, int64_t slices) {
  return slice_voxels(problem) * slices * (int64_t)sizeof(float);
}

/* One view's band as it is read, in the larger of the two pixel types. */
static int64_t raw_bytes(const cone_plan *plan, const cone_problem *problem) {
  const int64_t rows = cone_min(plan->band_rows + 2 * halo_of(problem), problem->acquisition.rows);
  return rows * problem->acquisition.columns * (int64_t)sizeof(float);
}

/* Returns the rows of all bands together. */
static int64_t set_slabs(cone_plan *plan, const cone_problem *problem, int64_t slices) {
  plan->slab_slices = (int32_t)cone_min(slices, problem->size[2]);
  plan->slab_count = (int32_t)cone_divide_up(problem->size[2], plan->slab_slices);
  plan->band_rows = 1;
  int64_t rows = 0;
  for (int32_t slab = 0; slab < plan->slab_count; ++slab) {
    const hal_range band = cone_plan_band(plan, problem, slab);
    plan->band_rows = (int32_t)cone_max(plan->band_rows, band.count);
    rows += cone_raw_band(problem, band).count;
  }
  return rows;
}

/* Only the last slab's download is not hidden behind other work, so more slabs shorten the job
 * until the rows that their bands share cost more than that saves. */
static int64_t slices_for_overlap(cone_plan *plan, const cone_problem *problem) {
  const double views = (double)problem->acquisition.view_count;
  const double projecting = (double)slice_voxels(problem) * problem->size[2] * views /
                            plan->advice.updates_per_call * SECONDS_PER_CALL;
  int64_t best = problem->size[2];
  double shortest = INFINITY;
  for (int count = 1; count <= MOST_SLABS_FOR_OVERLAP; count *= 2) {
    const int64_t slices =
        cone_round_up(cone_divide_up(problem->size[2], count), plan->advice.slab_alignment);
    const double pixels = (double)set_slabs(plan, problem, slices) * problem->columns * views;
    const double seconds =
        fmax(pixels * sizeof(float) / COPIED_BYTES_PER_SECOND,
             projecting + pixels / FILTERED_PIXELS_PER_SECOND) +
        (double)slab_bytes(problem, plan->slab_slices) / COPIED_BYTES_PER_SECOND +
        plan->slab_count * SECONDS_PER_SLAB;
    if (seconds < shortest) {
      shortest = seconds;
      best = plan->slab_slices;
    }
  }
  return best;
}

static int64_t thinner(const cone_plan *plan, int64_t slices) {
  const int64_t alignment = plan->advice.slab_alignment;
  const int64_t fewer = slices * 3 / 4;
  return slices > alignment ? cone_max(fewer / alignment, 1) * alignment : cone_max(fewer, 1);
}

/* Batches of at most `limit` views, as equal as can be. */
static void set_batch(cone_plan *plan, const cone_problem *problem, int64_t limit) {
  const int64_t views = problem->acquisition.view_count;
  plan->batch_views = (int32_t)cone_divide_up(views, cone_divide_up(views, cone_max(limit, 1)));
}

static int64_t best_batch(const cone_plan *plan, const cone_problem *problem) {
  const cone_fdk_settings *settings = &problem->settings;
  const hal_device *device = plan->devices[CONE_PROJECTING];
  int64_t views = settings->batch_views ? settings->batch_views : plan->advice.batch_views;
  views = cone_min(cone_min(views, plan->advice.batch_views),
                   MOST_BATCH_BYTES / raw_bytes(plan, problem));
  if (settings->streaming) {
    views = cone_min(views, SMALL_BATCH);
  }
  if (cone_is_remote(device)) {
    /* Nothing overlaps the first batch's upload. */
    const int64_t all = problem->acquisition.view_count * plan->slab_count;
    views = cone_min(views, cone_max(all / BATCHES_FOR_OVERLAP, SMALL_BATCH));
    /* A launch cannot be interrupted, by a cancel or for a display. */
    const int64_t slices = cone_min(plan->advice.slab_alignment, plan->slab_slices);
    const double in_one_call =
        plan->advice.updates_per_call / (double)(slice_voxels(problem) * slices);
    views = (int64_t)fmin((double)views, fmax(in_one_call, device->info.watchdog ? 1 : TINY_BATCH));
  }
  return views;
}

static void list_buffers(cone_plan *plan, const cone_problem *problem) {
  const int filters_remotely = cone_is_remote(plan->devices[CONE_FILTERING]);
  const int projects_remotely = cone_is_remote(plan->devices[CONE_PROJECTING]);
  const int mixed = filters_remotely != projects_remotely;
  const cone_stage gpu = filters_remotely ? CONE_FILTERING : CONE_PROJECTING;
  const hal_corrections *c = &problem->corrector.hal;
  const int64_t word = sizeof(float);
  const int64_t image = filters_remotely ? word * c->columns * c->rows : 0;
  const int64_t views = plan->batch_views * (int64_t)sizeof(hal_view);
  const int64_t raw = raw_bytes(plan, problem);
  const int64_t plain = word * plan->batch_views * plan->band_rows * problem->columns;
  const cone_region slab = cone_problem_region(problem, (hal_range){0, plan->slab_slices});
  const int64_t plane = word * slab.size[0] * slab.size[1];
  plan->piece_planes = (int32_t)cone_min(cone_max(PIECE_BYTES / plane, 1), slab.size[2]);

  cone_buffer *b = plan->buffers;
  b[CONE_RAW] = (cone_buffer){CONE_FILTERING, HAL_DEVICE, 2, plan->batch_views * raw};
  b[CONE_HOST_VIEWS] = (cone_buffer){gpu, HAL_STAGING, 2, views};
  b[CONE_DEVICE_VIEWS] =
      (cone_buffer){gpu, HAL_DEVICE, filters_remotely || projects_remotely ? 2 : 0, views};
  b[CONE_UPLOAD] =
      (cone_buffer){CONE_FILTERING, HAL_STAGING, filters_remotely ? 2 * plan->readers : 0, raw};
  b[CONE_DOWNLOAD] =
      (cone_buffer){CONE_PROJECTING, HAL_STAGING, projects_remotely ? plan->writers : 0,
                    plan->piece_planes * plane};
  b[CONE_SLABS] = (cone_buffer){CONE_PROJECTING, HAL_DEVICE, cone_min(plan->slab_count, 2),
                                slab_bytes(problem, plan->slab_slices)};
  b[CONE_PLAIN_HOST] = (cone_buffer){gpu, HAL_STAGING, mixed, plain};
  b[CONE_PLAIN_DEVICE] = (cone_buffer){gpu, HAL_DEVICE, mixed, plain};
  b[CONE_COUNTS] = (cone_buffer){CONE_FILTERING, HAL_DEVICE, 1, sizeof(hal_counts)};
  b[CONE_HOST_COUNTS] = (cone_buffer){CONE_FILTERING, HAL_STAGING, 1, sizeof(hal_counts)};
  b[CONE_REDUNDANCY] =
      (cone_buffer){CONE_FILTERING, HAL_DEVICE, cone_has_redundancy(&problem->acquisition),
                    word * c->columns * problem->acquisition.view_count};
  b[CONE_DARK] = (cone_buffer){CONE_FILTERING, HAL_DEVICE, image && c->dark, image};
  b[CONE_FLATS] =
      (cone_buffer){CONE_FILTERING, HAL_DEVICE, image && c->flats, image * c->flat_count};
  b[CONE_REPAIRS] = (cone_buffer){CONE_FILTERING, HAL_DEVICE, image && c->repairs, image};
  b[CONE_RINGS] = (cone_buffer){CONE_FILTERING, HAL_DEVICE, image && c->rings, image};
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    b[name].part_bytes = cone_round_up(b[name].part_bytes, BUFFER_ALIGNMENT);
  }
}

static void add_needs(hal_needs *sum, hal_needs more) {
  sum->host += more.host;
  sum->device += more.device;
}

static hal_needs needs_of(const cone_plan *plan, cone_buffer_name name) {
  const cone_buffer *buffer = &plan->buffers[name];
  const int64_t bytes = buffer->parts * buffer->part_bytes;
  return buffer->space == HAL_DEVICE && cone_is_remote(plan->devices[buffer->stage])
             ? (hal_needs){0, bytes}
             : (hal_needs){bytes, 0};
}

static void count_needs(cone_plan *plan, const cone_problem *problem) {
  list_buffers(plan, problem);
  plan->needs = (hal_needs){cone_problem_bytes(problem) + HOST_OVERHEAD, 0};
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    add_needs(&plan->needs, needs_of(plan, (cone_buffer_name)name));
  }
  const hal_device *filtering = plan->devices[CONE_FILTERING];
  const hal_device *projecting = plan->devices[CONE_PROJECTING];
  const hal_filter_setup filter = cone_plan_filter(plan, problem);
  const hal_backprojector_setup backprojector = cone_plan_backprojector(plan, problem);
  add_needs(&plan->needs, filtering->backend->filter->needs(filtering, &filter));
  add_needs(&plan->needs,
            projecting->backend->backproject->needs(projecting, &backprojector, &plan->advice));
}

static int32_t copiers(int64_t most, int64_t bytes_each) {
  return (int32_t)cone_min(most, cone_max(MOST_STAGING_BYTES / bytes_each, FEWEST_COPIERS));
}

static void set_threads(cone_plan *plan, const cone_problem *problem) {
  plan->readers = (int32_t)cone_min(problem->settings.threads, plan->batch_views);
  plan->writers = (int32_t)cone_min(problem->settings.threads, MOST_WRITERS);
  list_buffers(plan, problem);
  if (plan->buffers[CONE_UPLOAD].parts) {
    plan->readers = copiers(plan->readers, 2 * plan->buffers[CONE_UPLOAD].part_bytes);
  }
  if (plan->buffers[CONE_DOWNLOAD].parts) {
    plan->writers = copiers(plan->writers, plan->buffers[CONE_DOWNLOAD].part_bytes);
  }
}

static int64_t in(hal_needs needs, int on_device) {
  return on_device ? needs.device : needs.host;
}

static int slabs_are_fixed(const cone_problem *problem) {
  return problem->settings.streaming || problem->settings.slab_slices;
}

/* Takes one step towards less memory of one kind, where it costs least. Returns 0 if none is left.
 */
static int shrink(cone_plan *plan, const cone_problem *problem, int on_device) {
  const int64_t all = in(plan->needs, on_device);
  const int64_t slabs = in(needs_of(plan, CONE_SLABS), on_device);
  const int64_t staging =
      in(needs_of(plan, CONE_UPLOAD), on_device) + in(needs_of(plan, CONE_DOWNLOAD), on_device);
  const int has_copiers = staging && plan->readers + plan->writers > 2;
  if (has_copiers && 2 * staging > all) {
    plan->readers = (plan->readers + 1) / 2;
    plan->writers = (plan->writers + 1) / 2;
    return 1;
  }
  /* Each slab filters its band again, so small batches are cheaper than thin slabs. */
  const int batch_first = plan->batch_views > SMALL_BATCH ? 4 * slabs < 3 * all : 2 * slabs < all;
  const int can_thin = plan->slab_slices > 1 && !slabs_are_fixed(problem);
  if (can_thin && !(batch_first && plan->batch_views > TINY_BATCH)) {
    set_slabs(plan, problem, thinner(plan, plan->slab_slices));
  } else if (plan->batch_views > 1) {
    set_batch(plan, problem, plan->batch_views / 2);
  } else if (has_copiers) {
    plan->readers = plan->writers = 1;
  } else {
    return 0;
  }
  return 1;
}

static cone_status does_not_fit(const cone_plan *plan, const cone_problem *problem, int on_device,
                                int64_t budget, cone_error *error) {
  const char *why = problem->settings.slab_slices ? "with slabs of the given thickness"
                                                  : "even one slice and one view at a time";
  return cone_error_set(
      error, on_device ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY,
      "the job needs %.1f MiB of %s memory %s, but the budget is %.1f MiB",
      (double)in(plan->needs, on_device) / MEBIBYTE, on_device ? "device" : "host",
      problem->settings.streaming ? "to hold the whole volume for pushed frames" : why,
      (double)budget / MEBIBYTE);
}

static hal_needs budgets_of(const cone_plan *plan, const cone_fdk_settings *settings) {
  hal_needs budgets = {cone_host_budget(settings), INT64_MAX};
  for (int stage = 0; stage < CONE_STAGE_COUNT; ++stage) {
    if (cone_is_remote(plan->devices[stage])) {
      const int64_t free = plan->devices[stage]->info.free_memory;
      budgets.device =
          settings->device_memory ? cone_min(settings->device_memory, free) : free / 10 * 9;
    }
  }
  return budgets;
}

static int64_t first_slices(cone_plan *plan, const cone_problem *problem, hal_needs budgets) {
  const cone_fdk_settings *settings = &problem->settings;
  if (slabs_are_fixed(problem)) {
    return settings->streaming ? problem->size[2] : settings->slab_slices;
  }
  const int remote = cone_is_remote(plan->devices[CONE_PROJECTING]);
  int64_t slices =
      remote && !settings->whole_views ? slices_for_overlap(plan, problem) : problem->size[2];
  /* Finding bands takes a pass over the views for each slab, so skip what cannot fit anyway. */
  while (slices > 1 && slab_bytes(problem, slices) > in(budgets, remote)) {
    slices = thinner(plan, slices);
  }
  return slices;
}

cone_status cone_plan_make(cone_plan *plan, const cone_problem *problem, cone_error *error) {
  const hal_device *projecting = plan->devices[CONE_PROJECTING];
  const hal_backprojector_setup setup = cone_plan_backprojector(plan, problem);
  CONE_TRY(projecting->backend->backproject->advise(projecting, &setup, &plan->advice, error));

  const hal_needs budgets = budgets_of(plan, &problem->settings);
  const int remote = cone_is_remote(projecting);
  if (slab_bytes(problem, 1) > in(budgets, remote) && !slabs_are_fixed(problem)) {
    plan->needs = (hal_needs){slab_bytes(problem, 1), slab_bytes(problem, 1)};
    return does_not_fit(plan, problem, remote, in(budgets, remote), error);
  }
  set_slabs(plan, problem, first_slices(plan, problem, budgets));
  set_batch(plan, problem, best_batch(plan, problem));
  set_threads(plan, problem);
  for (;;) {
    count_needs(plan, problem);
    const int on_device = plan->needs.device > budgets.device;
    if (!on_device && plan->needs.host <= budgets.host) {
      return CONE_OK;
    }
    if (!shrink(plan, problem, on_device)) {
      return does_not_fit(plan, problem, on_device, in(budgets, on_device), error);
    }
  }
}
