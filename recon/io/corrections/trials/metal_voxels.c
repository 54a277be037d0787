/* Projecting the metal back into the views would be simpler, but its sharp edges then cast streaks
 * between the views that are as large as the ones that were removed. */
#include "recon/io/corrections/trials/metal_voxels.h"

#include <math.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"

enum { BUDGET_SHARE = 4 }; /* the bricks are coarser if they would take more of what is left */

#define HOUNSFIELD_SCALE 1000

static int64_t product(const int64_t size[3]) {
  return size[0] * size[1] * size[2];
}

/* The place of a fine voxel among the floats, or -1 if it is in no brick. */
static int64_t place_of(const cone_metal_voxels *metal, const int64_t at[3]) {
  int64_t brick = 0, within = 0;
  for (int axis = 2; axis >= 0; --axis) {
    if (at[axis] < 0 || at[axis] >= metal->grid.size[axis]) {
      return -1;
    }
    brick = brick * metal->box[axis] + at[axis] / metal->brick[axis];
    within = within * metal->brick[axis] + at[axis] % metal->brick[axis];
  }
  const int64_t number = metal->numbers[brick];
  return number ? (number - 1) * product(metal->brick) + within : -1;
}

static float *floats_of(const cone_metal_voxels *metal) {
  return (float *)(metal->numbers + product(metal->box));
}

/* Returns the number of the mask's positive voxels. */
static int64_t find_box(const cone_grid *grid, const float *mask, cone_region *box) {
  int64_t first[3] = {INT64_MAX, INT64_MAX, INT64_MAX}, last[3] = {0}, count = 0;
  for (int64_t index = 0; index < product(grid->size); ++index) {
    count += mask[index] > 0;
    for (int64_t axis = 0, rest = index; mask[index] > 0 && axis < 3; rest /= grid->size[axis++]) {
      first[axis] = cone_min(first[axis], rest % grid->size[axis]);
      last[axis] = cone_max(last[axis], rest % grid->size[axis]);
    }
  }
  for (int axis = 0; axis < 3; ++axis) {
    box->first[axis] = first[axis];
    box->size[axis] = last[axis] + 1 - first[axis];
  }
  return count;
}

static cone_metal_voxels lay_out(const cone_grid *coarse, const cone_region *box, int64_t bricks,
                                 int64_t side) {
  cone_metal_voxels layout = {.grid = *coarse};
  cone_vector origin = cone_vector_load(coarse->origin);
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t parts = layout.brick[axis] = coarse->size[axis] > 1 ? side : 1;
    layout.box[axis] = box->size[axis];
    layout.grid.size[axis] = box->size[axis] * parts;
    layout.grid.spacing[axis] /= (double)parts;
    origin = cone_step(origin, (double)box->first[axis] - 0.5 + 0.5 / (double)parts,
                       cone_grid_step(coarse, axis));
  }
  cone_vector_store(origin, layout.grid.origin);
  layout.bytes = (int64_t)sizeof layout +
                 (product(layout.box) + bricks * product(layout.brick)) * (int64_t)sizeof(float);
  return layout;
}

static void number_bricks(const cone_grid *grid, const float *mask, const cone_region *box,
                          int32_t *numbers) {
  int32_t count = 0;
  for (int64_t c = box->first[2]; c < box->first[2] + box->size[2]; ++c) {
    for (int64_t b = box->first[1]; b < box->first[1] + box->size[1]; ++b) {
      const float *row = mask + (c * grid->size[1] + b) * grid->size[0] + box->first[0];
      for (int64_t a = 0; a < box->size[0]; ++a) {
        *numbers++ = row[a] > 0 ? ++count : 0;
      }
    }
  }
}

typedef struct filling {
  cone_metal_voxels *metal;
  double threshold;
} filling;

static cone_status fill_bricks(void *user, const cone_region *region, const float *voxels,
                               cone_error *error) {
  (void)error;
  const filling *work = user;
  const int64_t *first = region->first, *size = region->size;
  for (int64_t index = 0; index < product(size); ++index) {
    if (voxels[index] >= work->threshold) {
      const int64_t at[3] = {first[0] + index % size[0], first[1] + index / size[0] % size[1],
                             first[2] + index / size[0] / size[1]};
      const int64_t place = place_of(work->metal, at);
      if (place >= 0) {
        floats_of(work->metal)[place] = voxels[index];
      }
    }
  }
  return CONE_OK;
}

cone_status cone_find_metal_voxels(cone_trial *trial, const float *mask, double threshold,
                                   cone_metal_voxels **metal, cone_error *error) {
  cone_region box;
  const int64_t bricks = find_box(&trial->grid, mask, &box);
  int64_t side = trial->factors[0];
  while (side > 1 && lay_out(&trial->grid, &box, bricks, side).bytes > trial->room / BUDGET_SHARE) {
    --side;
  }
  const cone_metal_voxels layout = lay_out(&trial->grid, &box, bricks, side);
  *metal = (void *)cone_trial_allocate(trial, layout.bytes / (int64_t)sizeof(float), error);
  if (!*metal) {
    return CONE_OUT_OF_MEMORY;
  }
  **metal = layout;
  number_bricks(&trial->grid, mask, &box, (*metal)->numbers);
  filling work = {*metal, threshold};
  const cone_sink sink = {.struct_size = sizeof sink, .user = &work, .write = fill_bricks};
  return cone_trial_reconstruct_scan(trial, &layout.grid, &sink, error);
}

/* From the indices of one grid to those of another: origin + a * steps.x + b * steps.y + ... */
typedef struct index_map {
  cone_vector origin;
  cone_basis steps;
} index_map;

static index_map map_indices(const cone_grid *from, const cone_grid *to) {
  const cone_basis dual =
      cone_dual(&(cone_basis){cone_grid_step(to, 0), cone_grid_step(to, 1), cone_grid_step(to, 2)});
  return (index_map){
      cone_into(&dual, cone_minus(cone_vector_load(from->origin), cone_vector_load(to->origin))),
      {cone_into(&dual, cone_grid_step(from, 0)), cone_into(&dual, cone_grid_step(from, 1)),
       cone_into(&dual, cone_grid_step(from, 2))}};
}

static void apply_map(const index_map *map, int64_t a, int64_t b, int64_t c, double mapped[3]) {
  const cone_vector index = {(double)a, (double)b, (double)c};
  cone_vector_store(cone_step(map->origin, 1, cone_out_of(&map->steps, index)), mapped);
}

/* Narrows a region of `grid` to what the metal's box may touch. Returns 0 if nothing is left. */
static int clip_to_metal(const cone_metal_voxels *metal, const cone_grid *grid,
                         cone_region *region) {
  const index_map map = map_indices(&metal->grid, grid);
  const int64_t *size = metal->grid.size;
  double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  for (int corner = 0; corner < 8; ++corner) {
    double at[3];
    apply_map(&map, corner & 1 ? size[0] : -1, corner & 2 ? size[1] : -1, corner & 4 ? size[2] : -1,
              at);
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = fmin(low[axis], at[axis]);
      high[axis] = fmax(high[axis], at[axis]);
    }
  }
  for (int axis = 0; axis < 3; ++axis) {
    const double first = fmax(ceil(low[axis]), (double)region->first[axis]);
    const double last =
        fmin(floor(high[axis]), (double)(region->first[axis] + region->size[axis] - 1));
    if (!(first <= last)) {
      return 0;
    }
    region->first[axis] = (int64_t)first;
    region->size[axis] = (int64_t)(last - first) + 1;
  }
  return 1;
}

/* Interpolates between the eight voxels about `at`, with `own` standing in for those without metal.
 */
static float blend(const cone_metal_voxels *metal, double at[3], double water, float own) {
  at[2] = metal->grid.size[2] == 1 ? round(at[2]) : at[2]; /* a fan beam's slice has a thickness */
  const double low[3] = {floor(at[0]), floor(at[1]), floor(at[2])};
  double change = 0;
  for (int corner = 0; corner < 8; ++corner) {
    int64_t near[3];
    double weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      near[axis] = (int64_t)low[axis] + (corner >> axis & 1);
      weight *= 1 - fabs(at[axis] - (double)near[axis]);
    }
    const int64_t place = place_of(metal, near);
    const double value = place >= 0 ? floats_of(metal)[place] : 0;
    if (value > 0) {
      change += weight * ((water > 0 ? HOUNSFIELD_SCALE * (value / water - 1) : value) - own);
    }
  }
  return (float)(own + change);
}

/* The mask reaches beyond the metal, so a point that is in no brick needs no blending. */
static int is_in_brick(const cone_metal_voxels *metal, const double at[3]) {
  return place_of(metal, (const int64_t[3]){llround(at[0]), llround(at[1]), llround(at[2])}) >= 0;
}

cone_status cone_scan_restore_metal(const cone_scan *scan, const cone_region *region,
                                    const float *voxels, float **restored, cone_error *error) {
  *restored = NULL;
  cone_region part = *region;
  if (!scan->metal || !clip_to_metal(scan->metal, &scan->grid, &part)) {
    return CONE_OK;
  }
  const size_t bytes = (size_t)product(region->size) * sizeof *voxels;
  if (!(*restored = cone_hal_allocate(&scan->data.allocator, bytes, error))) {
    return CONE_OUT_OF_MEMORY;
  }
  memcpy(*restored, voxels, bytes);
  const index_map map = map_indices(&scan->grid, &scan->metal->grid);
  const int64_t *first = region->first, *size = region->size;
  for (int64_t c = part.first[2]; c < part.first[2] + part.size[2]; ++c) {
    for (int64_t b = part.first[1]; b < part.first[1] + part.size[1]; ++b) {
      float *row = *restored + ((c - first[2]) * size[1] + b - first[1]) * size[0];
      for (int64_t a = part.first[0]; a < part.first[0] + part.size[0]; ++a) {
        double at[3];
        apply_map(&map, a, b, c, at);
        if (is_in_brick(scan->metal, at)) {
          row[a - first[0]] = blend(scan->metal, at, scan->settings.water, row[a - first[0]]);
        }
      }
    }
  }
  return CONE_OK;
}
