/* What the host and the kernels for cylinders and helices agree on. */
#ifndef HAL_CUDA_ORBITS_KERNELS_H
#define HAL_CUDA_ORBITS_KERNELS_H

#include <stdint.h>

#include "hal/helix.h"
#include "hal/resample.h"

/* The first two bound a launch, whose parameters must stay under 4 KB. */
enum {
  HAL_CUDA_RESAMPLED_VIEWS = 16,
  HAL_CUDA_HELICAL_LAYERS = 160,
  HAL_CUDA_ORBIT_THREADS = 256,
  HAL_CUDA_HELICAL_SIDE = 16,        /* of a tile, along x and y; a thread takes a column */
  HAL_CUDA_HELICAL_HALF_SLICES = 32, /* of a tile, in the binary16 kernels */
  HAL_CUDA_HELICAL_FLOAT_SLICES = 8,
  /* Tiles that are in work at one time lie in strips this many wide, and so share their pixels. */
  HAL_CUDA_HELICAL_STRIP = 16,
  HAL_CUDA_HELICAL_MOST_ROWS = 8000, /* of a band whose coordinates keep 10 binary places */
  /* The cells in a window of shared memory, and all of that memory that its kernel takes. */
  HAL_CUDA_HELICAL_COLUMNS = 40,
  HAL_CUDA_HELICAL_ROWS = 60,
  HAL_CUDA_HELICAL_SHARED_BYTES = 108 * 1024,
  HAL_CUDA_PACKED_ROWS = 8 /* that a thread of cone_helical_pack makes */
};

/* A window reaches this many cells beyond a tile's shadow, which is more than any rounding. */
#define HAL_CUDA_HELICAL_SLACK 0.02F

/* cone_resample_correct and cone_resample. Block (a, b, c) takes HAL_CUDA_ORBIT_THREADS columns of
 * view c: in the first of stored row b, and in the second of the virtual rows' run b. */
typedef struct hal_cuda_resample_parameters {
  hal_corrections corrections;
  hal_raw raw;
  const hal_view *views; /* of the whole batch, like `raw` and `resampled` */
  hal_counts *counts;
  int32_t first_view;
  int32_t columns;
  hal_range rows, stored;
  float *corrected; /* the launch's views, as hal_corrected describes each */
  float *resampled;
  hal_resampling_map maps[HAL_CUDA_RESAMPLED_VIEWS];
} hal_cuda_resample_parameters;

/* A batch's layers as the backprojection reads them, with zeros all round. Element
 * (i + margin, j + 1) is for column i and row j of the band. In float32 it is that pixel. In
 * binary16 it is a cell of four, for the points between that pixel and the next ones. */
typedef struct hal_cuda_layers {
  void *data;
  /* NULL for float32; else the greatest magnitude of a pixel, in the batch and in each layer. */
  float *peak, *peaks;
  int32_t columns;
  int32_t margin; /* the least number of elements on either side of them */
  int32_t pitch;  /* in elements */
  hal_range rows;
} hal_cuda_layers;

/* The rows of elements in a layer. */
HAL_INLINE int32_t cone_hal_cuda_layer_rows(int32_t band_rows) {
  return band_rows + 3;
}

/* cone_helical_peak and cone_helical_pack. Block (a, b, c) takes HAL_CUDA_ORBIT_THREADS columns and
 * HAL_CUDA_PACKED_ROWS rows of the elements of layer c. */
typedef struct hal_cuda_pack_layers_parameters {
  hal_cuda_layers packed;
  const float *plain;
  int32_t view_count; /* the layers before the Hilbert ones */
} hal_cuda_pack_layers_parameters;

/* Every cone_helical_add_ kernel. Block (a, b, c) takes tile a of a strip along x, tile b along y,
 * and the strip c % strips of the slab's tile c / strips along z. */
typedef struct hal_cuda_helical_parameters {
  hal_helix helix;
  hal_cuda_layers packed; /* from the launch's first layer on */
  const hal_view *views;
  hal_slab slab;
  int32_t strips;
  int32_t layer_count;
  float unit; /* of weights in binary16 */
  hal_helix_layer layers[HAL_CUDA_HELICAL_LAYERS];
} hal_cuda_helical_parameters;

#endif
