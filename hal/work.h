/* The plain structs that describe work to a back end. Device code includes this header too.
 *
 * Here the ramp always runs along detector rows, and a voxel is (x, y, z) with z the index that
 * lies nearest the rotation axis. `recon` turns detectors and permutes volumes to make that so, by
 * strides. A pointer is to the memory of the stage's own device unless it is said to be on the
 * host.
 */
#ifndef HAL_WORK_H
#define HAL_WORK_H

#include <stdint.h>

#include "conebeam/corrections.h"
#include "conebeam/image.h"
#include "conebeam/settings.h"

#ifdef __CUDACC__
#define HAL_INLINE static __host__ __device__ __forceinline__
#else
#define HAL_INLINE static inline
#endif

/* How a row goes on beyond one end; cone_hal_continuation has the formula. The ray that is d pixels
 * further out has the squared length 1 + growth[0] d + growth[1] d^2, and passes the object's
 * centre at (distance[0] + distance[1] d) over that length, in units of the weighted line
 * integrals. */
typedef struct hal_row_end {
  float distance[2], growth[2];
} hal_row_end;

/* All that the stages know about one view. */
typedef struct hal_view {
  /* Row by row, from (x, y, z, 1), indices in the whole volume, to (i w, j w, w), where i is a
   * column of the filtered view and j a row of the whole detector. w is 1 at the isocentre.
   * Backprojection adds bilinear(i, j) / w^2, with zeros outside the view. Either of i and j may
   * rise or fall with any index, and w may be zero or negative for voxels far from the axis. */
  double matrix[12];

  /* Pixel (i, j) is weighted by (scale - slope * a) / sqrt(1 + a^2 + b^2), where
   * a = across[0] + across[1] * i + across[2] * j and b is made likewise from `along`. */
  float scale, slope;
  float across[3], along[3];
  int32_t redundancy_row; /* its row of hal_filter_setup.redundancy */

  float open_beam;     /* without flats, the level; with flats, the factor on them */
  float flat_position; /* as in cone_corrections */

  /* With d = j - (rows - 1) / 2, pixel (i, j) takes the redundancy weight at column (i - shear * d)
   * / (1 - convergence * d), interpolated linearly and held constant beyond the row's ends. */
  float shear, convergence;

  /* If level_slope is not 0, the rows are levelled first, and (i, j) above is a levelled pixel. It
   * is interpolated at row j + level_slope * (i - level_column) of column i. A point beyond the
   * first or last row moves back onto it along the axis, which runs `axis_drift` columns for each
   * row. */
  float level_slope, level_column, axis_drift;

  /* With a hal_motion, a voxel is displaced by (1 - motion_blend) times frame `motion_frame` and
   * motion_blend times the next, before the matrix applies. */
  int32_t motion_frame;
  float motion_blend;

  hal_row_end ends[2]; /* before column 0 and after the last, if hal_filter_setup.continues */
} hal_view;

/* A voxel's move in steps of x, y and z. The fourth number is 0, and makes it one load. */
typedef struct __attribute__((aligned(16))) hal_displacement {
  float along[4];
} hal_displacement;

/* The displacements of a moving object, as cone_motion describes them. */
typedef struct hal_motion {
  const hal_displacement *field; /* packed, and indexed (a, b, c, frame) */
  int32_t size[3];
  int32_t frames;              /* 0 if nothing moves */
  double to_field[12];         /* row by row, from (x, y, z, 1) to (a, b, c) */
  float least[3], greatest[3]; /* of any displacement, and of none */
} hal_motion;

/* Where the good neighbours of a defective pixel are: `before` and `after` steps away, along the
 * row if `vertical` is 0. A distance of 0 means that there is none on that side. */
typedef struct hal_repair {
  uint8_t defective, vertical, before, after;
} hal_repair;

/* cone_corrections in the form that correct.h applies. Images are packed, and NULL if unused. */
typedef struct hal_corrections {
  int32_t columns, rows;
  int32_t logarithm;
  int32_t flat_count;
  const float *dark;
  const float *flats;
  const hal_repair *repairs;
  const float *rings;
  float dark_level;
  float outlier_threshold;
  int32_t polynomial_terms;
  float polynomial[CONE_MAX_POLYNOMIAL_TERMS];
} hal_corrections;

/* Rows [first, first + count) of the detector, or slices of the volume. */
typedef struct hal_range {
  int32_t first, count;
} hal_range;

/* Readings for a batch. Pixel (i, j) of its k-th view is element
 * i * stride[0] + (j - rows.first) * stride[1] + k * stride[2] of `data`. */
typedef struct hal_raw {
  const void *data;
  int64_t stride[3];    /* in elements, of any sign */
  cone_pixel_type type; /* CONE_FLOAT32 or CONE_UINT16 */
  hal_range rows;       /* the batch's rows, and all that the filter reaches for */
  hal_range counted;    /* the rows, among the batch's, whose bad pixels are counted this time */
} hal_raw;

/* Bad pixels that the filter stage met; it adds to these. */
typedef struct hal_counts {
  unsigned long long replaced, clamped;
} hal_counts;

/* Some views, each cut to the same band. The band holds every row that a voxel of the slab touches,
 * so a kernel may take all other rows as zero. */
typedef struct hal_batch {
  const hal_view *views;      /* on the device */
  const hal_view *host_views; /* the same on the host; valid only during the call */
  int32_t view_count;         /* at least 1 */
  hal_range rows;             /* at least 1, all on the detector */
  /* With more than one share, a call adds the batch only to that share of the slab, counted from 0.
   * The back end decides which voxels those are. See hal_advice. */
  int32_t share, shares;
} hal_batch;

/* Some slices of the volume. Voxel (x, y, z) is element
 * x * stride[0] + y * stride[1] + (z - slices.first) * stride[2] of `data`. The slices usually
 * start at a multiple of hal_advice.slab_alignment, but any range must work. */
typedef struct hal_slab {
  float *data;       /* aligned to 4 bytes only, if it is the caller's own array */
  int64_t stride[3]; /* in elements, of any sign. Usually x is the packed index, sometimes z */
  int32_t size[2];   /* x and y of the whole volume */
  hal_range slices;
  int32_t overwrite; /* nonzero: the slab holds garbage, and every voxel starts from `background` */
  float background;
} hal_slab;

/* The field of view. With (p, h, q) = to_axis * (x, y, z, 1) and r = sqrt(p^2 + q^2), a voxel is
 * inside if r <= radius and bottom - r * bottom_slope <= h <= top - r * top_slope. */
typedef struct hal_field {
  double to_axis[12];
  double radius;
  double bottom, bottom_slope;
  double top, top_slope;
} hal_field;

/* The filter stage, for each row that a batch needs:
 *  1. x[i] = cone_hal_level(i, j) * the view's weight * its redundancy, for the raw columns.
 *  2. Put x at column `shift` of a row of `columns` zeros. Call the result x.
 *  3. For d = 1 .. padding, with n = columns - 1, extend it by
 *       x[-d] = taper[d - 1] * (2 x[pivots[0]] - x[d]),
 *       x[n + d] = taper[d - 1] * (2 x[pivots[1]] - x[n - d]).
 *     If `continues`, the brackets are instead cone_hal_continued of x[0] and of x[n]. That is not
 *     linear, so a back end that takes step 5 first differs where x[0] changes abruptly with j.
 *  4. y[i] = sum over m of taps[|i - m|] * x[m], for 0 <= i < columns.
 *  5. If smoothing_radius > 0, the result is sum over d of smoothing[|d|] * y of row j + d, for
 *     |d| <= smoothing_radius, with zeros beyond the detector.
 * Pair rows or form blocks by their index on the whole detector, so that a band does not change
 * rounding. */
typedef struct hal_filter_setup {
  hal_corrections corrections; /* also gives the raw columns and rows */
  const float *redundancy;     /* rows of corrections.columns weights, or NULL if all are 1 */
  hal_counts *counts;
  int32_t columns; /* of a filtered view: the raw columns, or twice as many */
  int32_t shift;
  int32_t padding; /* less than `columns`, unless `continues` */
  int32_t continues;
  int32_t pivots[2];
  int32_t smoothing_radius;
  const double *taper;         /* on the host, valid only during the call: `padding` values */
  const double *taps;          /* likewise: columns + padding values */
  const double *smoothing;     /* likewise: smoothing_radius + 1 values */
  int32_t max_views, max_rows; /* of a batch */
} hal_filter_setup;

/* The backprojection stage. */
typedef struct hal_backprojector_setup {
  int32_t columns, rows; /* of a whole filtered view */
  int32_t size[3];       /* of the whole volume */
  cone_precision precision;
  const char *kernel; /* the name of one to force, or NULL */
  /* The planned views, on the host, valid only during the call. Pushed frames may bring others,
   * which must still come out right, if need be through a slower kernel. */
  const hal_view *views;
  int32_t view_count;
  int32_t max_views, max_rows; /* of a batch; not yet known when advice is asked */
  hal_motion motion;           /* its field is set only for `create`, and outlives the stage */
} hal_backprojector_setup;

/* How a back end would backproject a job. */
typedef struct hal_advice {
  const char *kernel;       /* static text */
  cone_precision precision; /* what that kernel really uses */
  int32_t slab_alignment;   /* slices; a slab that is no multiple of this wastes work */
  int32_t batch_views;      /* the batch beyond which nothing more is gained */
  double updates_per_call;  /* voxels x views that take some 40 ms, by a cautious estimate */
  int32_t shares;           /* the most that the volume is worth cutting into; 0 if it cannot be */
  int32_t choice[12];       /* the back end's own notes, handed back to it */
} hal_advice;

/* Upper bounds on what a stage allocates, in bytes. A CPU stage has only host memory. */
typedef struct hal_needs {
  int64_t host, device;
} hal_needs;

#endif
