/* Where the source and the detector were for each view. docs/geometry.md has the conventions.
 *
 * Lengths are in millimetres and angles in radians. A geometry copies what it is given and never
 * changes, so any number of threads may read it. The functions that make one fail with
 * CONE_INVALID_ARGUMENT, naming the view and the value, or with CONE_OUT_OF_MEMORY, and then set
 * *geometry to NULL.
 */
#ifndef CONEBEAM_GEOMETRY_H
#define CONEBEAM_GEOMETRY_H

#include <stdint.h>

#include "conebeam/export.h"
#include "conebeam/image.h"
#include "conebeam/status.h"

CONE_BEGIN_DECLARATIONS

typedef struct cone_geometry cone_geometry;

/* A fan beam is a cone beam whose detector has one row. */
typedef enum cone_beam { CONE_BEAM_CONE = 0, CONE_BEAM_PARALLEL = 1 } cone_beam;

/* RTK's nine parameters. The rotation axis is y and the isocentre is the world's origin. */
typedef struct cone_view_parameters {
  double source_to_isocentre;
  double source_to_detector; /* 0 in every view selects a parallel beam */
  double gantry_angle;
  double out_of_plane_angle;
  double in_plane_angle;
  double source_offset[2];
  double projection_offset[2];
} cone_view_parameters;

/* How far each jaw is open: its distance from the central ray at the isocentre, or DBL_MAX where
 * there is no jaw. No pixel is masked; the u jaws narrow the overlap of a half-fan scan. */
typedef struct cone_collimation {
  double u_lower, u_upper, v_lower, v_upper;
} cone_collimation;

/* The twelve numbers of ASTRA's cone_vec and parallel3d_vec, in any world frame. */
typedef struct cone_view_vectors {
  double source[3];      /* its position; for a parallel beam, the direction of the rays */
  double centre[3];      /* of the detector */
  double column_step[3]; /* from a pixel to the one in the next column */
  double row_step[3];    /* from a pixel to the one in the next row */
} cone_view_vectors;

/* `collimation` has one entry a view, or is NULL. */
CONE_API cone_status cone_geometry_from_parameters(const cone_view_parameters *views,
                                                   const cone_collimation *collimation,
                                                   int64_t view_count, cone_geometry **geometry,
                                                   cone_error *error);

/* A plain orbit: view k is `first` turned by k * arc / view_count. The arc may be negative. */
CONE_API cone_status cone_geometry_circular(const cone_view_parameters *first, int64_t view_count,
                                            double arc, cone_geometry **geometry,
                                            cone_error *error);

/* Also sets *detector to the one that goes with the geometry: centred, with the pitch of view 0. */
CONE_API cone_status cone_geometry_from_vectors(cone_beam beam, const cone_view_vectors *views,
                                                int64_t view_count, int64_t columns, int64_t rows,
                                                cone_geometry **geometry, cone_detector *detector,
                                                cone_error *error);

/* `matrices` holds 12 numbers a view, row by row, that take a world point (x, y, z, 1) to
 * (column * w, row * w, w) on `detector`, whose pitch gives them their scale. Each may have any
 * factor, negative too. Last rows of (0, 0, 0, w) select a parallel beam. */
CONE_API cone_status cone_geometry_from_matrices(const double *matrices, int64_t view_count,
                                                 const cone_detector *detector,
                                                 cone_geometry **geometry, cone_error *error);

/* Makes a geometry like `flat` whose detector is a cylinder of `radius`, as in RTK; 0 makes it
 * flat. The cylinder is bent along u, towards the source, and u is the length along its arc. It
 * touches the flat detector along the line of v that passes nearest to the world's origin: in RTK's
 * parameters, where u is minus the projection offset. Vectors and matrices that are read from the
 * geometry are those of the flat detector. A parallel beam is CONE_UNSUPPORTED. */
CONE_API cone_status cone_geometry_cylindrical(const cone_geometry *flat, double radius,
                                               cone_geometry **geometry, cone_error *error);

/* Makes a geometry of the views with these indices, in this order. Its weights are its own. */
CONE_API cone_status cone_geometry_select(const cone_geometry *geometry, const int64_t *views,
                                          int64_t count, cone_geometry **selection,
                                          cone_error *error);

/* The copy may outlive the original, such as one that a scan owns. */
CONE_API cone_status cone_geometry_copy(const cone_geometry *original, cone_geometry **geometry,
                                        cone_error *error);

/* Accepts NULL. A filter keeps no pointer to its geometry. */
CONE_API void cone_geometry_destroy(cone_geometry *geometry);

/* 0 for NULL. */
CONE_API int64_t cone_geometry_view_count(const cone_geometry *geometry);

CONE_API cone_beam cone_geometry_beam(const cone_geometry *geometry);

/* 0 for a flat detector, and for NULL. */
CONE_API double cone_geometry_detector_radius(const cone_geometry *geometry);

/* The next three give one view in any of the forms, always in the geometry's own world frame. They
 * fail with CONE_INVALID_ARGUMENT if there is no such view. */

/* `collimation` may be NULL. Fails with CONE_UNSUPPORTED if nine parameters cannot describe the
 * view: its pixels are skewed, or have another pitch than those of view 0. If vectors show the
 * detector from behind, both distances come out negative, as they do in RTK. */
CONE_API cone_status cone_geometry_get_parameters(const cone_geometry *geometry, int64_t view,
                                                  cone_view_parameters *parameters,
                                                  cone_collimation *collimation, cone_error *error);

CONE_API cone_status cone_geometry_get_vectors(const cone_geometry *geometry, int64_t view,
                                               const cone_detector *detector,
                                               cone_view_vectors *vectors, cone_error *error);

/* The matrix that takes a world point to pixel indices on `detector`. With a NULL detector it takes
 * it to (u, v) in millimetres, and is the `Matrix` of RTK's geometry files. */
CONE_API cone_status cone_geometry_get_matrix(const cone_geometry *geometry, int64_t view,
                                              const cone_detector *detector, double matrix[12],
                                              cone_error *error);

/* The circle that the source follows, and what the detector sees of it. */
typedef struct cone_orbit {
  double isocentre[3];
  double axis[3];      /* a unit vector */
  double first_ray[3]; /* a unit vector across the axis, towards gantry angle 0 */
  double arc;          /* a full turn less the largest gap between gantry angles */
  double pixel_size;   /* the pitch across the axis, scaled to the isocentre */
  /* The field of view is a cylinder along the axis. Its ends are given on the axis, as distances
   * from its centre; in a cone beam they draw in towards the rim. */
  double field_centre[3];
  double field_radius;
  double field_bottom, field_top;
} cone_orbit;

/* Parameters have their orbit about y, unless they spell a circle that is tilted from it. That of
 * vectors and matrices is fitted to the sources, which takes three that are not in line. The field
 * of view is that of a filter with default settings. Fails as cone_fdk_create does for the same
 * geometry and detector. */
CONE_API cone_status cone_geometry_get_orbit(const cone_geometry *geometry,
                                             const cone_detector *detector, cone_orbit *orbit,
                                             cone_error *error);

/* How a default grid lies in the world. */
typedef enum cone_grid_rule {
  /* Its third index runs along the rotation axis. The outer voxels' centres enclose the field. */
  CONE_GRID_ALONG_AXIS = 0,
  /* The same box along the world's axes, with its height on the one nearest the rotation axis. */
  CONE_GRID_ALONG_WORLD = 1,
  /* The field's bounding box along the world's axes, rounded to the nearest whole voxel. This is
   * the rule of Python's Geometry.field_of_view. */
  CONE_GRID_BOUNDING_BOX = 2
} cone_grid_rule;

/* The grid about the field of view, in cubic voxels of orbit->pixel_size. For another voxel size,
 * change that field first. Fails with CONE_INVALID_ARGUMENT, also if a side would have more than
 * CONE_MAX_GRID_SIZE voxels, and then leaves *grid alone. Thread-safe. */
CONE_API cone_status cone_default_grid(const cone_orbit *orbit, cone_grid_rule rule,
                                       cone_grid *grid, cone_error *error);

CONE_END_DECLARATIONS

#endif
