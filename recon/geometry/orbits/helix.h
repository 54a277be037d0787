/* A helical scan as its weights see it: sources on a cylinder, at any heights, and one window on
 * the detector for all views. hal/helix.h names the terms. Lengths are in units of `radius`. */
#ifndef RECON_GEOMETRY_ORBITS_HELIX_H
#define RECON_GEOMETRY_ORBITS_HELIX_H

#include "conebeam/settings.h"
#include "hal/helix.h"
#include "recon/geometry/orbit.h"

CONE_BEGIN_DECLARATIONS

struct cone_acquisition;

typedef struct cone_helix {
  double radius;      /* of the sources about the axis, in mm; 0 if the scan is no helix */
  double first_angle; /* the source angle of station 0 */
  double *places;     /* each view's source angle, in stations */
  double rise;        /* of the source in one radian, on average */
  double wobble;      /* the most by which a source's height differs from that of its place */
  /* Its voxels and knots are left to the problem. */
  hal_helix model;
  /* Virtual pixel (i, j) has the tangents a = first[0] + i step[0] and
   * b = first[1] + j step[1] + shear a. */
  double first[2], step[2], shear;
  /* The least by which two successive views of a line overlap at a voxel of the field, as a share
   * of the detector's height. */
  double overlap;
} cone_helix;

/* Whether the source moves steadily along the axis that it turns about, too far for a circle. If so
 * this sets *frame, and otherwise leaves it alone. */
int cone_is_helix(const cone_geometry *geometry, const cone_detector *detector,
                  cone_orbit_frame *frame);

/* The steps of cone_acquisition_open for a helix. The first fills the stations. The second decides
 * from the window whether the scan is half-fan, and so the shear. When the views are aligned, the
 * third finds the gaps and the field of view, and warns. */
cone_status cone_helix_trace(struct cone_acquisition *acquisition, const cone_geometry *geometry,
                             cone_error *error);
void cone_helix_choose_fan(struct cone_acquisition *acquisition, const cone_fdk_settings *settings);
cone_status cone_helix_find_field(struct cone_acquisition *acquisition,
                                  const cone_fdk_settings *settings, cone_error *error);

/* The source's height at a place, which must be within the stations. */
double cone_helix_height(const cone_helix *helix, double place);

/* The lower or the upper edge of the window, for the tangent a. */
double cone_helix_edge(const cone_helix *helix, int upper, double a);

/* The number of views that share one Hilbert transform. */
int64_t cone_helix_views_a_transform(const struct cone_acquisition *acquisition);

/* Accepts a zeroed helix. */
void cone_helix_close(cone_helix *helix, const cone_allocator *allocator);

CONE_END_DECLARATIONS

#endif
