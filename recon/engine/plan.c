/* Decides, in this order: the slab thickness that best hides a GPU's copies, the batch that the
 * device advises, and the number of reading and writing threads. Then it adds up the buffers. While
 * they exceed a budget it shrinks whichever of the copying threads, the slab and the batch costs
 * the least time. The device's budget is met first, and then the host's.
 */
#include "recon/engine/plan.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/system.h"

#define MEBIBYTE ((int64_t)1 << 20)
#define PIECE_BYTES (4 * MEBIBYTE)
/* Pinned memory is slow to allocate and scarce, so wide views get fewer threads. */
#define MOST_STAGING_BYTES (256 * MEBIBYTE)
/* Pinning a byte takes longer than copying it, so a small job copies through fewer and smaller
 * buffers: the volume comes down in this many pieces or more, and each thread has this much work.
 */
#define PIECES_OF_A_VOLUME 128
#define LEAST_PIECE_BYTES (MEBIBYTE / 2)
#define BYTES_PER_COPIER (2 * MEBIBYTE)
#define MOST_BATCH_BYTES (2048 * MEBIBYTE)
/* Fences and small structs. */
#define HOST_OVERHEAD (MEBIBYTE / 16)
/* The pages that a thread touches of its stack and its thread-local storage. */
#define BYTES_PER_THREAD (MEBIBYTE / 32)

/* Rough rates of FDK on an H100, which only serve to choose the number of slabs. */
#define COPIED_BYTES_PER_SECOND 25e9
#define PREPARED_PIXELS_PER_SECOND 60e9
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

int64_t cone_host_budget(int64_t host_memory) {
  return host_memory ? host_memory : cone_hal_free_memory() / 2;
}

hal_range cone_plan_band(const cone_plan *plan, const cone_workload *workload, int64_t slab) {
  if (workload->limits.streaming) {
    /* A frame's measured geometry may need any row. */
    const int32_t rows = workload->prepared_rows;
    return (hal_range){0, rows ? rows : workload->corrector->hal.rows};
  }
  return workload->calls->band(workload->self,
                               cone_slab_slices(&workload->volume, plan->slab_slices, slab));
}

hal_range cone_raw_band(const cone_workload *workload, hal_range band) {
  return workload->prepared_rows ? cone_rows_near(band, workload->prepared_offset, workload->halo,
                                                  workload->corrector->hal.rows)
                                 : cone_corrector_widen(workload->corrector, band, workload->halo);
}

static int64_t slice_voxels(const cone_workload *workload) {
  return (int64_t)workload->volume.size[0] * workload->volume.size[1];
}

static int64_t slab_bytes(const cone_workload *workload, int64_t slices) {
  return slice_voxels(workload) * slices * (int64_t)sizeof(float);
}

/* One view's band as it is read, in the larger of the two pixel types. */
static int64_t raw_bytes(const cone_plan *plan, const cone_workload *workload) {
  const int64_t rows =
      cone_min(plan->band_rows + 2 * workload->halo, workload->corrector->hal.rows);
  return rows * workload->corrector->hal.columns * (int64_t)sizeof(float);
}

/* Cuts the volume into slabs of `slices`. Returns the sum of the rows that they read. */
static int64_t set_slabs(cone_plan *plan, const cone_workload *workload, int64_t slices) {
  plan->slab_slices = (int32_t)cone_min(slices, workload->volume.size[2]);
  plan->slab_count = (int32_t)cone_divide_up(workload->volume.size[2], plan->slab_slices);
  plan->band_rows = 1;
  int64_t rows = 0;
  for (int32_t slab = 0; slab < plan->slab_count; ++slab) {
    const hal_range band = cone_plan_band(plan, workload, slab);
    plan->band_rows = (int32_t)cone_max(plan->band_rows, band.count);
    rows += cone_raw_band(workload, band).count;
  }
  return rows;
}

/* Only the last slab's download is not hidden behind other work, so more slabs shorten the job
 * until the rows that their bands share cost more than that saves. */
static int64_t slices_for_overlap(cone_plan *plan, const cone_workload *workload) {
  const double views = (double)workload->view_count;
  const double accumulating = (double)slice_voxels(workload) * workload->volume.size[2] * views /
                              plan->advice.updates_per_call * SECONDS_PER_CALL;
  int64_t best = workload->volume.size[2];
  double shortest = INFINITY;
  for (int count = 1; count <= MOST_SLABS_FOR_OVERLAP; count *= 2) {
    const int64_t slices =
        cone_round_up(cone_divide_up(workload->volume.size[2], count), plan->advice.slab_alignment);
    const double pixels =
        (double)set_slabs(plan, workload, slices) * workload->prepared_columns * views;
    const double seconds =
        fmax(pixels * sizeof(float) / COPIED_BYTES_PER_SECOND,
             accumulating + pixels / PREPARED_PIXELS_PER_SECOND) +
        (double)slab_bytes(workload, plan->slab_slices) / COPIED_BYTES_PER_SECOND +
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
static void set_batch(cone_plan *plan, const cone_workload *workload, int64_t limit) {
  const int64_t views = workload->view_count;
  plan->batch_views = (int32_t)cone_divide_up(views, cone_divide_up(views, cone_max(limit, 1)));
}

static int64_t best_batch(const cone_plan *plan, const cone_workload *workload) {
  const cone_limits *limits = &workload->limits;
  const hal_device *device = plan->devices[CONE_VOLUME_STAGE];
  int64_t views = limits->batch_views ? limits->batch_views : plan->advice.batch_views;
  views = cone_min(cone_min(views, plan->advice.batch_views),
                   MOST_BATCH_BYTES / raw_bytes(plan, workload));
  if (limits->streaming) {
    views = cone_min(views, SMALL_BATCH);
  }
  if (cone_is_remote(device)) {
    /* No computing hides the upload of the first batch, so keep it a small share of the job. */
    const int64_t all = workload->view_count * plan->slab_count;
    views = cone_min(views, cone_max(all / BATCHES_FOR_OVERLAP, SMALL_BATCH));
    /* A launch cannot be interrupted, so keep it short for a cancel and a display's watchdog. */
    const int64_t slices = cone_min(plan->advice.slab_alignment, plan->slab_slices);
    const double in_one_call =
        plan->advice.updates_per_call / (double)(slice_voxels(workload) * slices);
    views = (int64_t)fmin((double)views, fmax(in_one_call, device->info.watchdog ? 1 : TINY_BATCH));
  }
  return views;
}

static void list_buffers(cone_plan *plan, const cone_workload *workload) {
  const int uploads = cone_is_remote(plan->devices[CONE_VIEW_STAGE]);
  const int downloads = cone_is_remote(plan->devices[CONE_VOLUME_STAGE]);
  const cone_stage gpu = cone_plan_gpu_stage(plan);
  const int64_t word = sizeof(float);
  const int64_t views = plan->batch_views * (int64_t)sizeof(hal_view);
  const int64_t raw = raw_bytes(plan, workload);
  const cone_region slab = cone_slab_region(&workload->volume, (hal_range){0, plan->slab_slices});
  const int64_t plane = word * slab.size[0] * slab.size[1];
  const int64_t share = slab_bytes(workload, workload->volume.size[2]) / PIECES_OF_A_VOLUME;
  const int64_t piece =
      downloads ? cone_min(cone_max(share, LEAST_PIECE_BYTES), PIECE_BYTES) : PIECE_BYTES;
  plan->piece_planes = (int32_t)cone_min(cone_max(piece / plane, 1), slab.size[2]);

  cone_buffer *b = plan->buffers;
  b[CONE_RAW] = (cone_buffer){CONE_VIEW_STAGE, HAL_DEVICE, 2, plan->batch_views * raw};
  b[CONE_HOST_VIEWS] = (cone_buffer){gpu, HAL_STAGING, 2, views};
  b[CONE_DEVICE_VIEWS] = (cone_buffer){gpu, HAL_DEVICE, uploads || downloads ? 2 : 0, views};
  b[CONE_UPLOAD] =
      (cone_buffer){CONE_VIEW_STAGE, HAL_STAGING, uploads ? 2 * plan->readers : 0, raw};
  b[CONE_DOWNLOAD] = (cone_buffer){CONE_VOLUME_STAGE, HAL_STAGING, downloads ? plan->writers : 0,
                                   plan->piece_planes * plane};
  b[CONE_SLABS] = (cone_buffer){CONE_VOLUME_STAGE, HAL_DEVICE, cone_min(plan->slab_count, 2),
                                slab_bytes(workload, plan->slab_slices)};
  memset(b + CONE_WORKLOAD_BUFFERS, 0, CONE_MOST_WORKLOAD_BUFFERS * sizeof *b);
  workload->calls->list_buffers(workload->self, plan, b + CONE_WORKLOAD_BUFFERS);
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    b[name].part_bytes = cone_round_up(b[name].part_bytes, BUFFER_ALIGNMENT);
  }
}

static void add_needs(hal_needs *sum, hal_needs more) {
  sum->host += more.host;
  sum->device += more.device;
}

static hal_needs needs_of(const cone_plan *plan, int name) {
  const cone_buffer *buffer = &plan->buffers[name];
  const int64_t bytes = buffer->parts * buffer->part_bytes;
  return buffer->space == HAL_DEVICE && cone_is_remote(plan->devices[buffer->stage])
             ? (hal_needs){0, bytes}
             : (hal_needs){bytes, 0};
}

static void count_needs(cone_plan *plan, const cone_workload *workload) {
  list_buffers(plan, workload);
  plan->needs = workload->calls->needs(workload->self, plan);
  const int computes_on_host = !cone_is_remote(plan->devices[CONE_VIEW_STAGE]) ||
                               !cone_is_remote(plan->devices[CONE_VOLUME_STAGE]);
  const int64_t threads = plan->readers + plan->writers + cone_plan_has_backlog(plan, workload) +
                          (computes_on_host ? workload->limits.threads : 0);
  plan->needs.host += HOST_OVERHEAD + threads * BYTES_PER_THREAD;
  for (int name = 0; name < CONE_BUFFER_COUNT; ++name) {
    add_needs(&plan->needs, needs_of(plan, name));
  }
}

static int32_t copiers(int64_t most, int64_t pinned_each, int64_t copied) {
  const int64_t useful = cone_min(MOST_STAGING_BYTES / pinned_each, copied / BYTES_PER_COPIER);
  return (int32_t)cone_min(most, cone_max(useful, FEWEST_COPIERS));
}

static void set_threads(cone_plan *plan, const cone_workload *workload) {
  plan->readers = (int32_t)cone_min(workload->limits.threads, plan->batch_views);
  plan->writers = (int32_t)cone_min(workload->limits.threads, MOST_WRITERS);
  list_buffers(plan, workload);
  if (plan->buffers[CONE_UPLOAD].parts) {
    plan->readers = copiers(plan->readers, 2 * plan->buffers[CONE_UPLOAD].part_bytes,
                            raw_bytes(plan, workload) * workload->view_count * plan->slab_count);
  }
  if (plan->buffers[CONE_DOWNLOAD].parts) {
    plan->writers = copiers(plan->writers, plan->buffers[CONE_DOWNLOAD].part_bytes,
                            slab_bytes(workload, workload->volume.size[2]));
  }
}

static int64_t bytes_in(hal_needs needs, int on_device) {
  return on_device ? needs.device : needs.host;
}

static int slabs_are_fixed(const cone_workload *workload) {
  return workload->limits.streaming || workload->limits.slab_slices;
}

/* Takes one step towards less memory of one kind, where it costs least. Returns 0 if none is left.
 */
static int shrink(cone_plan *plan, const cone_workload *workload, int on_device) {
  const int64_t all = bytes_in(plan->needs, on_device);
  const int64_t slabs = bytes_in(needs_of(plan, CONE_SLABS), on_device);
  const int64_t staging = bytes_in(needs_of(plan, CONE_UPLOAD), on_device) +
                          bytes_in(needs_of(plan, CONE_DOWNLOAD), on_device);
  const int has_copiers = staging && plan->readers + plan->writers > 2;
  if (has_copiers && 2 * staging > all) {
    plan->readers = (plan->readers + 1) / 2;
    plan->writers = (plan->writers + 1) / 2;
    return 1;
  }
  /* Each slab prepares its band again, so small batches are cheaper than thin slabs. */
  const int batch_first = plan->batch_views > SMALL_BATCH ? 4 * slabs < 3 * all : 2 * slabs < all;
  const int can_thin = plan->slab_slices > 1 && !slabs_are_fixed(workload);
  if (can_thin && !(batch_first && plan->batch_views > TINY_BATCH)) {
    set_slabs(plan, workload, thinner(plan, plan->slab_slices));
  } else if (plan->batch_views > 1) {
    set_batch(plan, workload, plan->batch_views / 2);
  } else if (has_copiers) {
    plan->readers = plan->writers = 1;
  } else {
    return 0;
  }
  return 1;
}

static cone_status does_not_fit(const cone_plan *plan, const cone_workload *workload, int on_device,
                                int64_t budget, cone_error *error) {
  const char *why = workload->limits.slab_slices ? "with slabs of the given thickness"
                                                 : "even one slice and one view at a time";
  return cone_error_set(
      error, on_device ? CONE_OUT_OF_DEVICE_MEMORY : CONE_OUT_OF_MEMORY,
      "the job needs %.1f MiB of %s memory %s, but the budget is %.1f MiB",
      (double)bytes_in(plan->needs, on_device) / MEBIBYTE, on_device ? "device" : "host",
      workload->limits.streaming ? "to hold the whole volume for pushed frames" : why,
      (double)budget / MEBIBYTE);
}

hal_needs cone_plan_budgets(const cone_plan *plan, const cone_limits *limits) {
  hal_needs budgets = {cone_host_budget(limits->host_memory), INT64_MAX};
  for (int stage = 0; stage < CONE_STAGE_COUNT; ++stage) {
    if (cone_is_remote(plan->devices[stage])) {
      const int64_t free = plan->devices[stage]->info.free_memory;
      budgets.device =
          limits->device_memory ? cone_min(limits->device_memory, free) : free / 10 * 9;
    }
  }
  return budgets;
}

static int64_t first_slices(cone_plan *plan, const cone_workload *workload, hal_needs budgets) {
  const cone_limits *limits = &workload->limits;
  if (slabs_are_fixed(workload)) {
    return limits->streaming ? workload->volume.size[2] : limits->slab_slices;
  }
  const int remote = cone_is_remote(plan->devices[CONE_VOLUME_STAGE]);
  int64_t slices = remote && !limits->whole_views ? slices_for_overlap(plan, workload)
                                                  : workload->volume.size[2];
  slices = workload->most_slab_slices ? cone_min(slices, workload->most_slab_slices) : slices;
  /* Finding bands takes a pass over the views for each slab, so skip what cannot fit anyway. */
  while (slices > 1 && slab_bytes(workload, slices) > bytes_in(budgets, remote)) {
    slices = thinner(plan, slices);
  }
  return slices;
}

cone_status cone_plan_make(cone_plan *plan, const cone_workload *workload, cone_error *error) {
  CONE_TRY(workload->calls->advise(workload->self, plan, &plan->advice, error));

  const hal_needs budgets = cone_plan_budgets(plan, &workload->limits);
  const int remote = cone_is_remote(plan->devices[CONE_VOLUME_STAGE]);
  if (slab_bytes(workload, 1) > bytes_in(budgets, remote) && !slabs_are_fixed(workload)) {
    plan->needs = (hal_needs){slab_bytes(workload, 1), slab_bytes(workload, 1)};
    return does_not_fit(plan, workload, remote, bytes_in(budgets, remote), error);
  }
  set_slabs(plan, workload, first_slices(plan, workload, budgets));
  set_batch(plan, workload, best_batch(plan, workload));
  set_threads(plan, workload);
  for (;;) {
    count_needs(plan, workload);
    const int on_device = plan->needs.device > budgets.device;
    if (!on_device && plan->needs.host <= budgets.host) {
      return CONE_OK;
    }
    if (!shrink(plan, workload, on_device)) {
      return does_not_fit(plan, workload, on_device, bytes_in(budgets, on_device), error);
    }
  }
}
