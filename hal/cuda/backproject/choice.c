#include "hal/cuda/backproject/choice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "hal/base.h"

/* The most that a kernel may neglect at the end of a tile: in pixels, or as a share of a weight. */
#define SINGLE_NEGLECT 1e-5
#define MIXED_NEGLECT 5e-4
/* The range of w in which the distance weight suits binary16. */
#define NEAREST_MIXED 0.25
#define FARTHEST_MIXED 8.0
/* A frame's origin goes no further than this. */
#define REMOTEST_PIXEL (3.0 * CONE_MAX_DETECTOR_SIZE)
/* The share of a kernel's rate to count on, where it was measured and on any other device. */
#define MEASURED_SHARE 0.85
#define UNMEASURED_SHARE 0.25
#define SECONDS_PER_CALL 0.04

enum { U = 0, V = 1, MEASURED_MAJOR = 9 };

static const char *const TILTED = "the detector is tilted";
static const char *const LEANING = "the detector is tilted out of its plane";
static const char *const COARSE = "a voxel covers too many pixels";

static double half_depth(const hal_cuda_tiling *tiling) {
  return (tiling->tile[2] - 1) / 2.0;
}

/* What comes of taking w as constant along a column: twice its drift in the weight, and a bend in
 * each coordinate. */
static double neglected_lean(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  const double depth = half_depth(tiling);
  return reach->lean * depth * (2 + depth * (reach->along[U] + reach->along[V]));
}

static const char *against_in_plane(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  return neglected_lean(reach, tiling) > SINGLE_NEGLECT ? LEANING : NULL;
}

static const char *against_upright(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  return reach->along[U] * half_depth(tiling) > SINGLE_NEGLECT ? TILTED
                                                               : against_in_plane(reach, tiling);
}

static const char *against_half(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  const double depth = half_depth(tiling), drift = reach->lean * depth;
  /* It follows the bend of v from run to run only. What it neglects within a run changes sign from
   * slice to slice, and is on a par with the rounding of its fixed-point steps. */
  const double bend = drift * (HAL_CUDA_HALF_RUN * reach->along[V] + depth * reach->along[U]);
  if (2 * drift > MIXED_NEGLECT || bend > 3 * MIXED_NEGLECT) {
    return LEANING;
  }
  /* The coarse kernel's origin follows v to within half a row a slice. */
  const double rise = tiling->element == HAL_CUDA_HALF_QUADS
                          ? depth * reach->along[V]
                          : (depth + (HAL_CUDA_HALF_RUN + 1) * reach->along[V]) / 2;
  const double furthest = fmax(reach->across[U] + depth * reach->along[U], reach->across[V] + rise);
  return furthest + 0.5 + HAL_CUDA_WINDOW_SLACK > HAL_CUDA_HALF_REACH ? COARSE : NULL;
}

static const char *against_tensor(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  /* The largest binary16, over the factor that makes up for subnormals. */
  const double steepest = 65000.0 / (1 << 23);
  if (reach->along[U] * half_depth(tiling) + neglected_lean(reach, tiling) > MIXED_NEGLECT) {
    return TILTED;
  }
  /* A patch's pixels start at an even one, and each column needs one more on its right. */
  if (2 * reach->patch[U] > HAL_CUDA_PATCH_PIXELS - 3) {
    return COARSE;
  }
  const double slope = tiling->inset * reach->spread * reach->along[V];
  return reach->patch[V] > 0.5 || slope > steepest ? "the cone is too wide" : NULL;
}

static const hal_cuda_variant variants[] = {
    {"general", "cone_backproject_general", HAL_CUDA_GENERAL_MODULE, CONE_PRECISION_SINGLE,
     HAL_CUDA_GENERAL_TILING, 2.0, NULL},
    {"tile-upright", "cone_backproject_tile_upright", HAL_CUDA_TILE_MODULE, CONE_PRECISION_SINGLE,
     HAL_CUDA_FLOAT_TILING, 6.7, against_upright},
    {"tile", "cone_backproject_tile", HAL_CUDA_TILE_MODULE, CONE_PRECISION_SINGLE,
     HAL_CUDA_FLOAT_TILING, 6.0, against_in_plane},
    {"tile-leaning", "cone_backproject_tile_leaning", HAL_CUDA_TILE_MODULE, CONE_PRECISION_SINGLE,
     HAL_CUDA_FLOAT_TILING, 4.9, NULL},
    {"tile-coarse", "cone_backproject_tile_coarse", HAL_CUDA_TILE_MODULE, CONE_PRECISION_SINGLE,
     HAL_CUDA_FLOAT_COARSE_TILING, 3.4, NULL},
    {"tile-half", "cone_backproject_tile_half", HAL_CUDA_TILE_MODULE, CONE_PRECISION_MIXED,
     HAL_CUDA_HALF_TILING, 8.6, against_half},
    {"tile-half-coarse", "cone_backproject_tile_half_coarse", HAL_CUDA_TILE_MODULE,
     CONE_PRECISION_MIXED, HAL_CUDA_HALF_COARSE_TILING, 5.2, against_half},
    {"tensor", "cone_backproject_tensor", HAL_CUDA_TENSOR_MODULE, CONE_PRECISION_MIXED,
     HAL_CUDA_TENSOR_TILING, 11.1, against_tensor},
};

enum { VARIANT_COUNT = sizeof variants / sizeof *variants };

const hal_cuda_variant *cone_hal_cuda_general_variant(void) {
  return &variants[0];
}

const hal_cuda_variant *cone_hal_cuda_advised_variant(const hal_advice *advice) {
  return &variants[advice->choice[0]];
}

/* The elements that can start within a tile's shadow and the margins around it. */
static double elements(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling, int axis) {
  const double margins = axis == U ? tiling->left + tiling->right : 2 * tiling->up_down;
  const double half_span = reach->across[axis] + half_depth(tiling) * reach->along[axis];
  /* The slack once more, for the rounding of the shadow itself. */
  return ceil(2 * half_span + margins + 3 * HAL_CUDA_WINDOW_SLACK) + 1;
}

hal_cuda_fit cone_hal_cuda_fit(const hal_cuda_variant *variant, const cone_device_info *device,
                               const hal_backprojector_setup *setup) {
  if (variant == cone_hal_cuda_general_variant()) {
    return (hal_cuda_fit){0};
  }
  const hal_cuda_tiling *tiling = &variant->tiling;
  const hal_cuda_reach reach = cone_hal_cuda_reach(setup, tiling);
  const int mixed = variant->precision == CONE_PRECISION_MIXED;
  if (!(reach.nearest > (mixed ? NEAREST_MIXED : 0))) {
    return (hal_cuda_fit){.objection = "the source comes too close to the volume"};
  }
  if (reach.remotest > REMOTEST_PIXEL || (mixed && reach.farthest > FARTHEST_MIXED)) {
    return (hal_cuda_fit){.objection = "the volume lies too far from the isocentre"};
  }
  const char *objection = variant->objection ? variant->objection(&reach, tiling) : NULL;
  if (objection) {
    return (hal_cuda_fit){.objection = objection};
  }
  /* The first element may be the last of its chunk. */
  const double bytes = (elements(&reach, tiling, U) - 1) * tiling->element_bytes;
  const double rows = elements(&reach, tiling, V);
  if (bytes > (tiling->chunks - 1) * HAL_CUDA_CHUNK_BYTES || rows > tiling->rows) {
    return (hal_cuda_fit){.objection = COARSE};
  }
  hal_cuda_fit fit = {.window_rows = (int32_t)rows};
  fit.shared_bytes = HAL_CUDA_LAUNCH_VIEWS * HAL_CUDA_ENTRY_BYTES + tiling->scratch_bytes +
                     2 * tiling->stage_views * fit.window_rows * tiling->pitch;
  if (fit.shared_bytes > device->shared_memory_per_block) {
    fit.objection = "the device has too little shared memory";
  }
  return fit;
}

static const char *objection_to(const hal_cuda_variant *variant, const cone_device_info *device,
                                const hal_backprojector_setup *setup) {
  if (variant->precision == CONE_PRECISION_MIXED && setup->precision != CONE_PRECISION_MIXED) {
    return "it uses binary16, and single precision was asked for";
  }
  return cone_hal_cuda_fit(variant, device, setup).objection;
}

/* In proportion to the time that it would take. A kernel computes whole tiles, however thin the
 * volume is, or the slabs that the device has room for. */
static double cost(const hal_cuda_variant *variant, const cone_device_info *device,
                   const hal_backprojector_setup *setup) {
  enum { SHARES = 3 }; /* of its memory: two slabs, and the views */

  const int64_t slice_bytes = (int64_t)sizeof(float) * setup->size[0] * setup->size[1];
  const int32_t *tile = variant->tiling.tile;
  const int64_t room = cone_max(device->total_memory / SHARES / slice_bytes, 1);
  const int64_t slices = room < tile[2] ? cone_min(room, setup->size[2]) : setup->size[2];
  return (double)(cone_round_up(setup->size[0], tile[0]) * cone_round_up(setup->size[1], tile[1]) *
                  cone_round_up(slices, tile[2])) /
         (double)slices / variant->rate;
}

static const hal_cuda_variant *fastest(const cone_device_info *device,
                                       const hal_backprojector_setup *setup) {
  const hal_cuda_variant *best = cone_hal_cuda_general_variant();
  for (int index = VARIANT_COUNT - 1; index > 0; --index) {
    const hal_cuda_variant *variant = &variants[index];
    if (cost(variant, device, setup) < cost(best, device, setup) &&
        !objection_to(variant, device, setup)) {
      best = variant;
    }
  }
  return best;
}

static cone_status forced(const cone_device_info *device, const hal_backprojector_setup *setup,
                          const hal_cuda_variant **chosen, cone_error *error) {
  char names[CONE_MESSAGE_SIZE / 2] = "";
  for (int index = 0; index < VARIANT_COUNT; ++index) {
    *chosen = &variants[index];
    if (strcmp((*chosen)->name, setup->kernel) == 0) {
      const char *objection = objection_to(*chosen, device, setup);
      return objection ? cone_error_set(error, CONE_UNSUPPORTED,
                                        "the CUDA kernel '%s' cannot do this job: %s",
                                        setup->kernel, objection)
                       : CONE_OK;
    }
    const size_t length = strlen(names);
    (void)snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "",
                   (*chosen)->name);
  }
  return cone_error_set(error, CONE_UNSUPPORTED, "there is no CUDA kernel named '%s'; there are %s",
                        setup->kernel, names);
}

cone_status cone_hal_cuda_advise(const hal_device *device, const hal_backprojector_setup *setup,
                                 hal_advice *advice, cone_error *error) {
  const cone_device_info *info = &device->info;
  const hal_cuda_variant *variant = NULL;
  if (setup->kernel) {
    CONE_TRY(forced(info, setup, &variant, error));
  } else {
    variant = fastest(info, setup);
  }
  const double share = info->compute_major == MEASURED_MAJOR ? MEASURED_SHARE : UNMEASURED_SHARE;
  const double clocks = SECONDS_PER_CALL * 1e3 * info->clock_khz * info->multiprocessors;
  *advice = (hal_advice){.kernel = variant->name,
                         .precision = variant->precision,
                         .slab_alignment = variant->tiling.tile[2],
                         .batch_views = HAL_CUDA_LAUNCH_VIEWS,
                         .updates_per_call = share * variant->rate * clocks,
                         .choice = {(int32_t)(variant - variants)}};
  return CONE_OK;
}
