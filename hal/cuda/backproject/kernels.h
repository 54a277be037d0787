/* What the host and the backprojection kernels agree on: their parameters and their tiles. */
#ifndef HAL_CUDA_BACKPROJECT_KERNELS_H
#define HAL_CUDA_BACKPROJECT_KERNELS_H

#include <stdint.h>

#include "hal/cuda/layout.h"
#include "hal/work.h"

enum {
  HAL_CUDA_LAUNCH_VIEWS = 128, /* the most views in one launch */
  HAL_CUDA_BLOCK_THREADS = 256,
  HAL_CUDA_CHUNK_BYTES = 16, /* what a thread copies to shared memory at once */
  HAL_CUDA_ENTRY_BYTES = 64, /* shared memory that describes one view to a block */
  HAL_CUDA_BORDER = 2,       /* pixels of zeros on each side of a view, where indices are clamped */
  HAL_CUDA_DIRECT_VOXELS = 16,   /* that a thread takes at once from a view without a window */
  HAL_CUDA_FLOAT_REACH = 64,     /* pixels either side of the origin, in the float32 tile kernels */
  HAL_CUDA_HALF_REACH = 32,      /* the same in the binary16 tile kernels */
  HAL_CUDA_HALF_RUN = 8,         /* and the slices that they step to from one exact point */
  HAL_CUDA_PATCH_SIDE = 4,       /* a warp's voxels along x and along y, in the tensor kernel */
  HAL_CUDA_PATCH_PIXELS = 8,     /* and the pixels of a row that it reads */
  HAL_CUDA_RECORDS_BYTES = 12544 /* that kernel's scratch */
};

/* What a kernel reads. Cell (i + 2, j + 2) is for the points between pixel (i, j) and the next. */
typedef enum hal_cuda_element {
  HAL_CUDA_PIXELS,      /* the filtered views themselves */
  HAL_CUDA_PIXEL_PAIRS, /* the same, as HAL_CUDA_BINARY16_PAIRS */
  HAL_CUDA_FLOAT_PAIRS, /* cells of two floats, made from a pixel and the one below */
  HAL_CUDA_HALF_PAIRS,  /* the same in binary16 */
  HAL_CUDA_HALF_QUADS   /* cells of four binary16, made from 2 x 2 pixels */
} hal_cuda_element;

HAL_INLINE int cone_hal_cuda_is_cell(hal_cuda_element element) {
  return element != HAL_CUDA_PIXELS && element != HAL_CUDA_PIXEL_PAIRS;
}

/* How a kernel follows the shadow of a column of voxels, from the cheapest way to the most general.
 * paths.h has the conditions. */
typedef enum hal_cuda_path {
  HAL_CUDA_UPRIGHT, /* only v changes along the column */
  HAL_CUDA_LEVEL,   /* u does too: the detector is turned in its plane */
  HAL_CUDA_LEANING, /* and w: it is tilted out of its plane */
  HAL_CUDA_FALLBACK /* no window and no fixed point: it takes any geometry */
} hal_cuda_path;

/* How a kernel divides its work. A block takes a tile of voxels. Unless `chunks` is 0, it copies
 * the window of each view that the tile projects into to shared memory, and works on one stage of
 * windows while the next arrives. */
typedef struct hal_cuda_tiling {
  int32_t tile[3];
  hal_cuda_element element;
  int32_t element_bytes;
  int32_t chunks, rows; /* of the largest window */
  int32_t pitch;        /* bytes between its rows, chosen to spread a warp's reads over the banks */
  int32_t stage_views;
  int32_t scratch_bytes; /* other shared memory */
  /* No point nearer than `inset` to the sides of the tile is projected. The elements that are read
   * for a point start at most `left`, `right` and `up_down` from it. */
  float inset, left, right, up_down;
} hal_cuda_tiling;

/* The last five members, for each way to read a window. A patch's centre is within a pixel of the
 * middle of its pixels, and within half a row of the middle of its three rows. */
#define HAL_CUDA_ONE_CELL 0, 0, 0, 0, 0
#define HAL_CUDA_TWO_CELLS 0, 0, 0, 1, 0
#define HAL_CUDA_PATCHES HAL_CUDA_RECORDS_BYTES, 1.5f, 4.5f, 4.5f, 1.5f

/* clang-format off */
/*  tile           element      and its bytes  chunks rows pitch views */
#define HAL_CUDA_GENERAL_TILING \
  {{16, 16, 16}, HAL_CUDA_PIXELS,      4,      0,     0,   0,    0,    HAL_CUDA_ONE_CELL}
#define HAL_CUDA_GENERAL_HALF_TILING \
  {{16, 16, 16}, HAL_CUDA_PIXEL_PAIRS, 4,      0,     0,   0,    0,    HAL_CUDA_TWO_CELLS}
#define HAL_CUDA_SPARSE_HALF_TILING \
  {{16, 16, 16}, HAL_CUDA_PIXELS,      2,      0,     0,   0,    0,    HAL_CUDA_ONE_CELL}
#define HAL_CUDA_THIN_TILING \
  {{64, 64, 1},  HAL_CUDA_PIXELS,      4,      0,     0,   0,    0,    HAL_CUDA_ONE_CELL}
#define HAL_CUDA_THIN_HALF_TILING \
  {{64, 64, 1},  HAL_CUDA_HALF_PAIRS,  4,      0,     0,   0,    0,    HAL_CUDA_TWO_CELLS}
#define HAL_CUDA_FLOAT_TILING \
  {{16, 16, 32}, HAL_CUDA_FLOAT_PAIRS, 8,      17,    54,  304,  2,    HAL_CUDA_TWO_CELLS}
#define HAL_CUDA_FLOAT_COARSE_TILING \
  {{16, 16, 16}, HAL_CUDA_FLOAT_PAIRS, 8,      36,    63,  576,  1,    HAL_CUDA_TWO_CELLS}
#define HAL_CUDA_HALF_TILING \
  {{16, 16, 32}, HAL_CUDA_HALF_QUADS,  8,      16,    54,  304,  2,    HAL_CUDA_ONE_CELL}
#define HAL_CUDA_HALF_COARSE_TILING \
  {{16, 16, 32}, HAL_CUDA_HALF_PAIRS,  4,      17,    105, 320,  1,    HAL_CUDA_TWO_CELLS}
#define HAL_CUDA_TENSOR_TILING \
  {{16, 8, 128}, HAL_CUDA_PIXELS,      2,      5,     175, 80,   2,    HAL_CUDA_PATCHES}
/* clang-format on */

/* More than any kernel's error in a coordinate, in pixels. Windows are wider by this. */
#define HAL_CUDA_WINDOW_SLACK 0.03125f

/* The views of a launch, as images of a kernel's elements. An image of cells includes its border.
 * An image of pixels shares its border with its neighbours: its last columns and rows are zeros,
 * and so are the rows before the first image. */
typedef struct hal_cuda_images {
  void *data;
  int32_t chunks; /* in a row, with zeros after the last column */
  int32_t rows;   /* of each image; one follows another with no gap */
} hal_cuda_images;

/* Every cone_backproject_ kernel. Block (a, b, c) takes tile (a, b, c + the slab's first). */
typedef struct hal_cuda_backproject_parameters {
  hal_cuda_layout filtered;
  const hal_view *views; /* filtered.view_count of them */
  hal_slab slab;
  hal_cuda_images images;
  int32_t window_rows; /* that shared memory has room for */
  int32_t least_path;  /* a hal_cuda_path; cheaper ones are not taken */
} hal_cuda_backproject_parameters;

/* cone_pack_cells. A thread makes a chunk of cells in each of some rows of view blockIdx.y. */
enum { HAL_CUDA_PACK_THREADS = 128, HAL_CUDA_PACK_ROWS = 8 };

typedef struct hal_cuda_pack_parameters {
  hal_cuda_layout filtered;
  hal_cuda_images cells;
  hal_cuda_element element;
} hal_cuda_pack_parameters;

/* cone_clear_borders, for images of pixels. It clears the last rows of each. */
typedef struct hal_cuda_border_parameters {
  hal_cuda_images images;
  int32_t view_count;
  hal_cuda_format format;
} hal_cuda_border_parameters;

/* cone_load_batch, and before it cone_load_peak if the layout has a peak. */
typedef struct hal_cuda_load_parameters {
  hal_cuda_layout filtered;
  const float *plain; /* packed, and indexed (column, row of the band, view) */
} hal_cuda_load_parameters;

/* cone_mask_field */
typedef struct hal_cuda_mask_parameters {
  hal_field field;
  hal_slab slab;
  int32_t everything; /* nonzero: there is no field, and every voxel is outside */
} hal_cuda_mask_parameters;

#endif
