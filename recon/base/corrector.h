/* A checked copy of cone_corrections, in the form that the HAL applies. */
#ifndef RECON_BASE_CORRECTOR_H
#define RECON_BASE_CORRECTOR_H

#include "conebeam/corrections.h"
#include "conebeam/host.h"
#include "conebeam/stream.h"
#include "hal/work.h"

CONE_BEGIN_DECLARATIONS

/* Copies the caller's struct, of any release, over the defaults. `given` may be NULL. */
cone_status cone_corrections_copy_in(const cone_corrections *given, cone_corrections *corrections,
                                     cone_error *error);

/* Read-only once it is made, so threads may share it. */
typedef struct cone_corrector {
  hal_corrections hal; /* its images are on the host, and transposed if `turned` */
  int turned;
  int32_t halo;          /* rows beyond a pixel's own that its correction reads */
  double open_beam;      /* the level at which the flats were taken */
  float *levels;         /* hal_view.open_beam for each view */
  float *flat_positions; /* for each view */
  int64_t bytes;         /* that it has allocated */
  cone_allocator allocator;
} cone_corrector;

/* `corrections` and `allocator` may be NULL. With `turned`, columns and rows change places. On
 * failure the corrector must still be closed. */
cone_status cone_corrector_open(cone_corrector *corrector, const cone_corrections *corrections,
                                const cone_detector *detector, int64_t view_count, int turned,
                                const cone_allocator *allocator, cone_error *error);

/* Accepts a zeroed corrector. */
void cone_corrector_close(cone_corrector *corrector);

/* Sets the corrections' part of a view. `measured` is its open-beam level, or 0 for the planned. */
void cone_corrector_describe(const cone_corrector *corrector, int64_t index, double measured,
                             hal_view *view);

/* The rows, of a detector that has `count`, within `extra` of those that `rows` become when they
 * are moved down by `offset` and held on the detector. */
hal_range cone_rows_near(hal_range rows, int32_t offset, int32_t extra, int32_t count);

/* Rows here are the corrector's, so they are stored columns if it is turned. */

/* `rows` and `extra` more on each side, within the detector. */
hal_range cone_corrector_widen(const cone_corrector *corrector, hal_range rows, int32_t extra);

/* What to ask a source for, to get these rows of a view. */
cone_region cone_corrector_region(const cone_corrector *corrector, int64_t view, hal_range rows);

/* Describes such regions, packed one after the other at `data`. */
hal_raw cone_corrector_packed(const cone_corrector *corrector, const void *data,
                              cone_pixel_type type, hal_range rows);

/* Stores the line integrals of these rows of a view, packed, and counts their bad pixels. */
hal_counts cone_corrector_apply(const cone_corrector *corrector, const hal_raw *raw, int64_t view,
                                hal_range rows, float *line_integrals);

/* Reads these rows of a view and stores their line integrals, packed. `scratch` has four bytes for
 * each pixel of cone_corrector_widen(corrector, rows, corrector->halo). */
cone_status cone_corrector_read(const cone_corrector *corrector, const cone_source *source,
                                int64_t view, hal_range rows, void *scratch, float *line_integrals,
                                cone_error *error);

CONE_END_DECLARATIONS

#endif
