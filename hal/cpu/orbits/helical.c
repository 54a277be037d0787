/* The CPU's helical stage. The direct method's kernels add one layer to an empty tile, which is
 * then multiplied by the layer's weights and added to the tile's sums. */
#include <string.h>

#include "hal/base.h"
#include "hal/cpu/backprojector.h"
#include "hal/os/memory.h"

/* A batch is held several times over, and a smaller one needs fewer rows. */
enum { BATCH_VIEWS = 32 };

/* Weights along z, for one column of a tile. */
typedef float weights[CPU_TILE_Z];

typedef struct workspace {
  float layer[CPU_TILE_VOXELS];
  weights knots[CPU_TILE_Y + 1][CPU_TILE_X + 1];
  weights line[CPU_TILE_X + 1]; /* the knots along x, carried to one y */
} workspace;

typedef struct cpu_helical {
  cpu_device *device;
  hal_helix helix;
  hal_backprojector *direct; /* holds the layers as its views */
  workspace *workspaces;     /* one for each worker */
  hal_helical_batch batch;
  hal_helix_span spans[2 * HAL_HELIX_MOST_VIEWS];
} cpu_helical;

/* The tiles of a thin volume have another layout, so no volume counts as thin. */
static hal_backprojector_setup direct_setup(const hal_helical_setup *setup) {
  hal_backprojector_setup direct = setup->views;
  direct.size[2] = (int32_t)cone_max(direct.size[2], CPU_THIN_SLICES + 1);
  direct.max_views = setup->max_layers;
  return direct;
}

static cone_status advise(const hal_device *device, const hal_helical_setup *setup,
                          hal_advice *advice, cone_error *error) {
  CONE_TRY(cone_hal_cpu_backproject.advise(device, &setup->views, advice, error));
  advice->batch_views = BATCH_VIEWS;
  advice->shares = 0;
  return CONE_OK;
}

static size_t own_bytes(const hal_helical_setup *setup) {
  return sizeof(cpu_helical) + (size_t)setup->helix.station_count * sizeof(hal_helix_station);
}

static size_t workspaces_bytes(const hal_device *device) {
  return (size_t)device->options.threads * sizeof(workspace);
}

static hal_needs helical_needs(const hal_device *device, const hal_helical_setup *setup,
                               const hal_advice *advice) {
  const hal_backprojector_setup direct = direct_setup(setup);
  hal_needs needs = cone_hal_cpu_backproject.needs(device, &direct, advice);
  needs.host += (int64_t)(own_bytes(setup) + workspaces_bytes(device));
  return needs;
}

static void destroy_helical(hal_helical *stage) {
  cpu_helical *self = (cpu_helical *)stage;
  if (self) {
    const cone_allocator *allocator = &self->device->base.options.allocator;
    cone_hal_cpu_backproject.destroy(self->direct);
    cone_hal_release(allocator, self->workspaces);
    cone_hal_release(allocator, self);
  }
}

static cone_status create_helical(hal_device *device, const hal_helical_setup *setup,
                                  const hal_advice *advice, hal_helical **stage,
                                  cone_error *error) {
  const cone_allocator *allocator = &device->options.allocator;
  cpu_helical *made = cone_hal_allocate_zeros(allocator, own_bytes(setup), error);
  *stage = NULL;
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  made->device = (cpu_device *)device;
  made->helix = setup->helix;
  made->helix.stations = memcpy(made + 1, setup->helix.stations, own_bytes(setup) - sizeof *made);
  made->workspaces = cone_hal_allocate_zeros(allocator, workspaces_bytes(device), error);
  const hal_backprojector_setup direct = direct_setup(setup);
  const cone_status status =
      made->workspaces
          ? cone_hal_cpu_backproject.create(device, &direct, advice, &made->direct, error)
          : CONE_OUT_OF_MEMORY;
  if (status != CONE_OK) {
    destroy_helical((hal_helical *)made);
    return status;
  }
  *stage = (hal_helical *)made;
  return CONE_OK;
}

/* Turns a later layer into its Hilbert transform, in place. */
static cone_status differentiate(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const cpu_helical *self = user;
  const hal_helical_batch *batch = &self->batch;
  const int32_t columns = ((const cpu_backprojector *)self->direct)->store.layout.columns;
  float *row = batch->plain + (batch->view_count + index) * batch->rows.count * columns;
  for (int32_t j = 0; j < batch->rows.count; ++j, row += columns) {
    float held = cone_hal_row_slope(row, columns, 0);
    for (int32_t i = 1; i < columns; ++i) {
      const float slope = cone_hal_row_slope(row, columns, i);
      row[i - 1] = held;
      held = slope;
    }
    row[columns - 1] = held;
  }
  return cone_hal_cpu_poll(self->device, error);
}

static cone_status load_batch(hal_helical *stage, const hal_helical_batch *batch,
                              cone_error *error) {
  cpu_helical *self = (cpu_helical *)stage;
  self->batch = *batch;
  for (int32_t layer = 0; layer < batch->layer_count; ++layer) {
    self->spans[layer] = cone_hal_helix_span(&batch->layers[layer]);
  }
  CONE_TRY(cone_hal_pool_run(self->device->pool, batch->layer_count - batch->view_count,
                             differentiate, self, error));
  const hal_batch layers = {.view_count = batch->layer_count, .rows = batch->rows};
  return cone_hal_cpu_backproject.load(self->direct, &layers, batch->plain, error);
}

/* Fills the tile's slices of one column of knots. Returns 0 if all their weights are zero. */
static int weigh_column(const hal_helix *helix, const hal_helix_span *span, const cpu_tile *tile,
                        int32_t x, int32_t y, float *column) {
  const int32_t spacing = helix->knots[1], end = tile->slices.first + tile->slices.count;
  const int32_t first = tile->slices.first / spacing, last = (end - 1) / spacing + 1;
  const int32_t together = helix->is_square ? HAL_HELIX_MOST_POINTS : 1;
  float knots[CPU_TILE_Z + 1];
  /* The groups do not move with the slab, so neither does their rounding. */
  for (int32_t k = first / together * together; k <= last; k += together) {
    const int32_t z = tile->first[2] + k * spacing;
    const int32_t count = (int32_t)cone_min(together, last + 1 - k);
    cone_hal_helix_weights(helix, span, cone_hal_helix_points(helix, x, y, z, spacing, count),
                           knots + k);
  }
  int any = knots[first] != 0;
  for (int32_t k = first; k < last; ++k) {
    const float step = (knots[k + 1] - knots[k]) / (float)spacing;
    for (int32_t z = 0; z < spacing; ++z) {
      column[k * spacing + z] = knots[k] + step * (float)z;
    }
    any |= knots[k + 1] != 0;
  }
  return any;
}

static int32_t count_knots(const hal_helix *helix, int32_t voxels) {
  return (voxels - 1) / helix->knots[0] + 2;
}

static int weigh_tile(const hal_helix *helix, const hal_helix_span *span, const cpu_tile *tile,
                      workspace *space) {
  const int32_t spacing = helix->knots[0];
  int any = 0;
  for (int32_t b = 0; b < count_knots(helix, tile->size[1]); ++b) {
    for (int32_t a = 0; a < count_knots(helix, tile->size[0]); ++a) {
      any |= weigh_column(helix, span, tile, tile->first[0] + a * spacing,
                          tile->first[1] + b * spacing, space->knots[b][a]);
    }
  }
  return any;
}

/* These two loops have a fixed length, so that the compiler makes vectors of them. */
static void mix(const float *restrict from, const float *restrict to, float part,
                float *restrict mixed) {
  for (int32_t z = 0; z < CPU_TILE_Z; ++z) {
    mixed[z] = from[z] + part * (to[z] - from[z]);
  }
}

static void move_column(const float *restrict from, const float *restrict to, float part,
                        float *restrict layer, float *restrict sums) {
  for (int32_t z = 0; z < CPU_TILE_Z; ++z) {
    sums[z] += (from[z] + part * (to[z] - from[z])) * layer[z];
    layer[z] = 0;
  }
}

/* Adds the workspace's layer, times its weights, to the tile's sums, and leaves the layer empty. */
static void move_layer(const hal_helix *helix, const cpu_tile *tile, workspace *space) {
  const int32_t spacing = helix->knots[0];
  const float step = 1 / (float)spacing;
  for (int32_t y = 0; y < tile->size[1]; ++y) {
    const int32_t b = y / spacing;
    for (int32_t a = 0; a < count_knots(helix, tile->size[0]); ++a) {
      mix(space->knots[b][a], space->knots[b + 1][a], step * (float)(y - b * spacing),
          space->line[a]);
    }
    for (int32_t a = 0, x = 0; x < tile->size[0]; ++a) {
      for (int32_t k = 0; k < spacing && x < tile->size[0]; ++k, ++x) {
        const int64_t column = ((int64_t)y * CPU_TILE_X + x) * CPU_TILE_Z;
        move_column(space->line[a], space->line[a + 1], step * (float)k, space->layer + column,
                    tile->sums + column);
      }
    }
  }
}

typedef struct slab_job {
  const cpu_helical *stage;
  const hal_view *views;
  const hal_slab *slab;
} slab_job;

static cone_status backproject_tile(void *user, int64_t index, int32_t worker, cone_error *error) {
  const slab_job *job = user;
  const cpu_helical *self = job->stage;
  const cpu_backprojector *direct = (const cpu_backprojector *)self->direct;
  const cpu_store *store = &direct->store;
  workspace *space = &self->workspaces[worker];
  const cpu_tile tile = cone_hal_cpu_find_tile(direct, job->slab, index, worker);
  cpu_tile layer_tile = tile;
  layer_tile.sums = space->layer;
  memset(tile.sums, 0, CPU_TILE_VOXELS * sizeof *tile.sums);
  memset(space->layer, 0, sizeof space->layer);
  for (int32_t layer = 0; layer < self->batch.layer_count; ++layer) {
    CONE_TRY(cone_hal_cpu_poll(self->device, error));
    cpu_footprint footprint;
    cone_hal_cpu_footprint(&tile, &job->views[self->batch.layers[layer].view], &store->layout,
                           direct->kernels->lanes, direct->fastest, &footprint);
    if (footprint.path != CPU_MISSED &&
        weigh_tile(&self->helix, &self->spans[layer], &tile, space)) {
      const int32_t next = (int32_t)cone_min(layer + 1, self->batch.layer_count - 1);
      direct->kernels->add_view(
          &layer_tile, &store->layout, &footprint, cone_hal_cpu_view(store, layer),
          cone_hal_cpu_window(store, next, footprint.columns, footprint.rows));
      move_layer(&self->helix, &tile, space);
    }
  }
  direct->kernels->write_tile(&tile, job->slab);
  return CONE_OK;
}

static cone_status backproject_batch(hal_helical *stage, const hal_batch *batch,
                                     const hal_slab *slab, cone_error *error) {
  slab_job job = {(const cpu_helical *)stage, batch->views, slab};
  return cone_hal_pool_run(job.stage->device->pool, cone_hal_cpu_count_tiles(slab),
                           backproject_tile, &job, error);
}

const hal_helical_stage cone_hal_cpu_helical = {.advise = advise,
                                                .needs = helical_needs,
                                                .create = create_helical,
                                                .destroy = destroy_helical,
                                                .load = load_batch,
                                                .run = backproject_batch};
