#include "hal/cuda/backproject/choice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "hal/base.h"
#include "hal/cuda/backproject/forecast.h"
#include "hal/cuda/backproject/paths.h"
#include "hal/cuda/backproject/reach.h"

/* A frame's origin goes no further than this. */
#define REMOTEST_PIXEL (3.0 * CONE_MAX_DETECTOR_SIZE)
/* The share of a kernel's rate to count on, where it was measured and on any other device. */
#define MEASURED_SHARE 0.85
#define UNMEASURED_SHARE 0.25
#define SECONDS_PER_CALL 0.04

enum { U = 0, V = 1, MEASURED_MAJOR = 9 };

/* clang-format off */
static const hal_cuda_variant variants[] = {
  /*                                                  upright level leaning fallback */
  {"general", "cone_backproject_general", HAL_CUDA_GENERAL_MODULE,
   CONE_PRECISION_SINGLE, HAL_CUDA_GENERAL_TILING,      {3.7,  3.1,  2.8,  2.8}},
  {"sparse-half", "cone_backproject_sparse_half", HAL_CUDA_GENERAL_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_SPARSE_HALF_TILING,   {3.1,  2.8,  2.6,  2.6}},
  {"general-half", "cone_backproject_general_half", HAL_CUDA_GENERAL_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_GENERAL_HALF_TILING,  {6.3,  4.5,  3.8,  3.1}},
  {"thin", "cone_backproject_thin", HAL_CUDA_GENERAL_MODULE,
   CONE_PRECISION_SINGLE, HAL_CUDA_THIN_TILING,         {2.7,  2.7,  2.7,  2.7}},
  {"thin-half", "cone_backproject_thin_half", HAL_CUDA_GENERAL_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_THIN_HALF_TILING,     {3.7,  3.7,  3.7,  3.1}},
  {"tile", "cone_backproject_tile", HAL_CUDA_TILE_MODULE,
   CONE_PRECISION_SINGLE, HAL_CUDA_FLOAT_TILING,        {6.7,  6.0,  5.0,  2.0}},
  {"tile-coarse", "cone_backproject_tile_coarse", HAL_CUDA_TILE_MODULE,
   CONE_PRECISION_SINGLE, HAL_CUDA_FLOAT_COARSE_TILING, {4.3,  4.0,  3.3,  1.8}},
  {"tile-half", "cone_backproject_tile_half", HAL_CUDA_TILE_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_HALF_TILING,          {8.7,  8.7,  6.5,  2.8}},
  {"tile-half-coarse", "cone_backproject_tile_half_coarse", HAL_CUDA_TILE_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_HALF_COARSE_TILING,   {5.6,  5.6,  4.7,  2.8}},
  {"tensor", "cone_backproject_tensor", HAL_CUDA_TENSOR_MODULE,
   CONE_PRECISION_MIXED, HAL_CUDA_TENSOR_TILING,        {11.1, 11.1, 11.1, 11.1}},
};
/* clang-format on */

/* After a kernel's name, these bar the cheaper paths. */
static const char *const path_suffixes[] = {[HAL_CUDA_UPRIGHT] = "",
                                            [HAL_CUDA_LEVEL] = ":level",
                                            [HAL_CUDA_LEANING] = ":leaning",
                                            [HAL_CUDA_FALLBACK] = ":fallback"};

/* Kernels of release 0.1.0 that are now paths of another. */
static const struct {
  const char *name, *now;
} released_names[] = {{"tile-upright", "tile"}, {"tile-leaning", "tile:leaning"}};

enum { VARIANT_COUNT = sizeof variants / sizeof *variants };

const hal_cuda_variant *cone_hal_cuda_fallback_variant(void) {
  return &variants[1];
}

const hal_cuda_variant *cone_hal_cuda_advised_variant(const hal_advice *advice) {
  return &variants[advice->choice[0]];
}

hal_cuda_path cone_hal_cuda_advised_path(const hal_advice *advice) {
  return (hal_cuda_path)advice->choice[1];
}

static double half_depth(const hal_cuda_tiling *tiling) {
  return (tiling->tile[2] - 1) / 2.0;
}

/* The elements that can start within a tile's shadow and the margins around it. */
static double elements(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling, int axis) {
  const double margins = axis == U ? tiling->left + tiling->right : 2 * tiling->up_down;
  const double half_span = reach->across[axis] + half_depth(tiling) * reach->along[axis];
  /* The slack once more, for the rounding of the shadow itself. */
  return ceil(2 * half_span + margins + 3 * HAL_CUDA_WINDOW_SLACK) + 1;
}

/* The tensor kernel has one path, so its conditions must hold for every tile and view. */
static const char *against_tensor(const hal_cuda_reach *reach, const hal_cuda_tiling *tiling) {
  /* The largest binary16, over the factor that makes up for subnormals. */
  const double steepest = 65000.0 / (1 << 23), depth = half_depth(tiling);
  if (!(reach->nearest > HAL_CUDA_NEAREST_MIXED)) {
    return "the source comes too close to the volume";
  }
  if (reach->remotest > REMOTEST_PIXEL || reach->farthest > HAL_CUDA_FARTHEST_MIXED) {
    return "the volume lies too far from the isocentre";
  }
  const double lean = reach->lean * depth * (2 + depth * (reach->along[U] + reach->along[V]));
  if (reach->along[U] * depth + lean > HAL_CUDA_MIXED_NEGLECT) {
    return "the detector is tilted";
  }
  /* A patch's pixels start at an even one, and each column needs one more on its right. A window's
   * first element may be the last of its chunk. */
  const double bytes = (elements(reach, tiling, U) - 1) * tiling->element_bytes;
  if (2 * reach->patch[U] > HAL_CUDA_PATCH_PIXELS - 3 ||
      bytes > (tiling->chunks - 1) * HAL_CUDA_CHUNK_BYTES ||
      elements(reach, tiling, V) > tiling->rows) {
    return "a voxel covers too many pixels";
  }
  const double slope = tiling->inset * reach->spread * reach->along[V];
  return reach->patch[V] > 0.5 || slope > steepest ? "the cone is too wide" : NULL;
}

static int32_t shared_bytes(const hal_cuda_tiling *tiling, int32_t window_rows) {
  return HAL_CUDA_LAUNCH_VIEWS * HAL_CUDA_ENTRY_BYTES + tiling->scratch_bytes +
         2 * tiling->stage_views * window_rows * tiling->pitch;
}

/* The rows of the tallest window that the device has room for. */
static int32_t most_rows(const hal_cuda_variant *variant, const cone_device_info *device) {
  const hal_cuda_tiling *tiling = &variant->tiling;
  if (variant->module == HAL_CUDA_GENERAL_MODULE) {
    return 0;
  }
  const int32_t fixed = shared_bytes(tiling, 0), per_row = shared_bytes(tiling, 1) - fixed;
  return (int32_t)cone_min(tiling->rows, (device->shared_memory_per_block - fixed) / per_row);
}

hal_cuda_fit cone_hal_cuda_fit(const hal_cuda_variant *variant, const cone_device_info *device,
                               const hal_backprojector_setup *setup) {
  if (variant->module == HAL_CUDA_GENERAL_MODULE) {
    return (hal_cuda_fit){0};
  }
  const hal_cuda_tiling *tiling = &variant->tiling;
  const hal_cuda_reach reach = cone_hal_cuda_reach(setup, tiling);
  const double needed = reach.nearest > 0 ? elements(&reach, tiling, V) : INFINITY;
  hal_cuda_fit fit = {.window_rows = (int32_t)fmin(needed, most_rows(variant, device))};
  fit.shared_bytes = shared_bytes(tiling, fit.window_rows);
  if (variant->module == HAL_CUDA_TENSOR_MODULE) {
    fit.objection = against_tensor(&reach, tiling);
    if (!fit.objection && needed > fit.window_rows) {
      fit.objection = "the device has too little shared memory";
    }
  }
  return fit;
}

static const char *objection_to(const hal_cuda_variant *variant, const cone_device_info *device,
                                const hal_backprojector_setup *setup) {
  if (variant->precision == CONE_PRECISION_MIXED && setup->precision != CONE_PRECISION_MIXED) {
    return "it uses binary16, and single precision was asked for";
  }
  return variant->module == HAL_CUDA_TENSOR_MODULE
             ? cone_hal_cuda_fit(variant, device, setup).objection
             : NULL;
}

static hal_cuda_forecast forecast(const hal_cuda_variant *variant, const cone_device_info *device,
                                  const hal_backprojector_setup *setup, hal_cuda_path least) {
  return cone_hal_cuda_forecast(variant, least, most_rows(variant, device), setup);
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
         (double)slices * forecast(variant, device, setup, HAL_CUDA_UPRIGHT).mean;
}

static const hal_cuda_variant *fastest(const cone_device_info *device,
                                       const hal_backprojector_setup *setup) {
  const hal_cuda_variant *best = variants;
  double least = INFINITY;
  for (const hal_cuda_variant *variant = variants; variant < variants + VARIANT_COUNT; ++variant) {
    if (!objection_to(variant, device, setup)) {
      const double its = cost(variant, device, setup);
      best = its < least ? variant : best;
      least = fmin(its, least);
    }
  }
  return best;
}

/* Sets the advice's kernel and choice. Returns 0 if there is no such name. */
static int look_up(const char *name, hal_advice *advice) {
  const char *released = NULL;
  for (size_t k = 0; k < sizeof released_names / sizeof *released_names; ++k) {
    if (strcmp(name, released_names[k].name) == 0) {
      released = released_names[k].name;
      name = released_names[k].now;
    }
  }
  for (int32_t index = 0; index < VARIANT_COUNT; ++index) {
    const size_t length = strlen(variants[index].name);
    const int32_t last = variants[index].module == HAL_CUDA_TENSOR_MODULE ? 0 : HAL_CUDA_FALLBACK;
    for (int32_t path = 0; path <= last && strncmp(name, variants[index].name, length) == 0;
         ++path) {
      if (strcmp(name + length, path_suffixes[path]) == 0) {
        *advice = (hal_advice){.kernel = released ? released : variants[index].name,
                               .choice = {index, path}};
        return 1;
      }
    }
  }
  return 0;
}

static cone_status force(const cone_device_info *device, const hal_backprojector_setup *setup,
                         hal_advice *advice, cone_error *error) {
  if (look_up(setup->kernel, advice)) {
    const char *objection = objection_to(cone_hal_cuda_advised_variant(advice), device, setup);
    return objection ? cone_error_set(error, CONE_UNSUPPORTED,
                                      "the CUDA kernel '%s' cannot do this job: %s", setup->kernel,
                                      objection)
                     : CONE_OK;
  }
  char names[CONE_MESSAGE_SIZE / 2] = "";
  for (int index = 0; index < VARIANT_COUNT; ++index) {
    const size_t length = strlen(names);
    (void)snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "",
                   variants[index].name);
  }
  return cone_error_set(error, CONE_UNSUPPORTED, "there is no CUDA kernel named '%s'; there are %s",
                        setup->kernel, names);
}

cone_status cone_hal_cuda_advise(const hal_device *device, const hal_backprojector_setup *setup,
                                 hal_advice *advice, cone_error *error) {
  const cone_device_info *info = &device->info;
  if (setup->kernel) {
    CONE_TRY(force(info, setup, advice, error));
  } else {
    const hal_cuda_variant *best = fastest(info, setup);
    *advice = (hal_advice){.kernel = best->name, .choice = {(int32_t)(best - variants)}};
  }
  const hal_cuda_variant *variant = cone_hal_cuda_advised_variant(advice);
  const double share = info->compute_major == MEASURED_MAJOR ? MEASURED_SHARE : UNMEASURED_SHARE;
  const double clocks = SECONDS_PER_CALL * 1e3 * info->clock_khz * info->multiprocessors;
  advice->precision = variant->precision;
  advice->slab_alignment = variant->tiling.tile[2];
  advice->batch_views = HAL_CUDA_LAUNCH_VIEWS;
  advice->updates_per_call =
      share * clocks / forecast(variant, info, setup, cone_hal_cuda_advised_path(advice)).visible;
  return CONE_OK;
}
