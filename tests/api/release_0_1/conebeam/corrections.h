/* What turns a detector's readings into line integrals.
 *
 * The steps run in the order of the fields, on the device that filters. An image here is a packed
 * host array with the detector's columns and rows. cone_fdk_create copies all that these pointers
 * lead to, and fails with CONE_INVALID_ARGUMENT if a value is out of range.
 */
#ifndef CONEBEAM_CORRECTIONS_H
#define CONEBEAM_CORRECTIONS_H

#include <stddef.h>
#include <stdint.h>

#include "conebeam/export.h"

CONE_BEGIN_DECLARATIONS

#define CONE_MAX_POLYNOMIAL_TERMS 16

typedef struct cone_corrections {
  size_t struct_size; /* set by cone_default_corrections */

  /* Nonzero: a reading x becomes ln(open / max(x - dark, least)), where `open` is the open beam
   * less the dark level. `least` is one count, or open / 65536 if `open` is under 128 and so no
   * count. Zero, the default: the readings are line integrals, and the next seven fields are
   * unused. */
  int64_t logarithm;
  double dark_level; /* default 0 */
  const float *dark; /* an image that replaces dark_level, or NULL */
  double open_beam;  /* the reading with nothing in the beam; default 65535 */
  /* One level a view that replaces open_beam, or NULL. With flats, open_beam is the level at which
   * they were taken, and each view's flat is scaled by its level over that. */
  const double *open_beams;
  const float *flats; /* flat_count images of the open beam, dark level included, or NULL */
  int64_t flat_count;
  /* With more than one flat, a number for each view: 2.25 is three quarters of flat 2 and a quarter
   * of flat 3. After the last flat comes the first, so 0 <= position < flat_count. */
  const double *flat_positions;

  /* An image, or NULL. A pixel that is nonzero here is interpolated between the nearest good ones
   * along its row or its column, whichever are closer. */
  const uint8_t *defects;

  /* Always: a pixel that is not finite by now becomes the mean of its two finite neighbours across
   * the rotation axis, or 0, and is counted in the filter's report. */

  /* If positive, a line integral further than this from the median of the 3 x 3 pixels about it
   * becomes that median. Default 0. */
  double outlier_threshold;

  const float *rings; /* an image that is subtracted from every view, or NULL; see rings.h */

  /* Beam hardening: p becomes the sum of polynomial[k] * p^k. Default: no terms, which keeps p. */
  const double *polynomial;
  int64_t polynomial_terms;
} cone_corrections;

/* Call cone_default_corrections, which passes the size that the caller was compiled with. */
CONE_API void cone_default_corrections_sized(cone_corrections *corrections, size_t size);

/* No correction at all. Thread-safe; cannot fail. */
static inline void cone_default_corrections(cone_corrections *corrections) {
  cone_default_corrections_sized(corrections, sizeof *corrections);
}

CONE_END_DECLARATIONS

#endif
