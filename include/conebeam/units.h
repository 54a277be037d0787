/* Tests for two slips that give a wrong volume from valid numbers: angles in degrees, and a
 * detector's readings in place of line integrals.
 *
 * A filter with a logger makes both tests itself. These calls make them sooner, or with no filter.
 * They are thread-safe, allocate nothing, and do nothing with an argument that is NULL or invalid.
 */
#ifndef CONEBEAM_UNITS_H
#define CONEBEAM_UNITS_H

#include "conebeam/export.h"
#include "conebeam/geometry.h"
#include "conebeam/host.h"
#include "conebeam/image.h"

CONE_BEGIN_DECLARATIONS

/* Warns with the code "degrees-as-radians" if the angles of a geometry that was made from
 * parameters look like degrees. cone_fdk_create calls it. */
CONE_API void cone_check_radians(const cone_geometry *geometry, const cone_logger *logger);

/* Warns with the code "no-logarithm" if the projections, or a single view, look like readings. It
 * samples about 1,500 pixels in host memory. In device memory, any integer type counts as readings.
 *
 * A filter whose `corrections` are NULL calls it for each scan, and takes a cone_source of uint16
 * for readings. Default corrections tell the filter that the pixels are meant as they are. */
CONE_API void cone_check_line_integrals(const cone_image *projections, const cone_logger *logger);

CONE_END_DECLARATIONS

#endif
