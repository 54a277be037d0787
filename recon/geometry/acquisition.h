/* A geometry and its detector as the weights see them: an orbit about y, with the detector's rows
 * running across the axis. docs/geometry.md gives the formulas and names the symbols. */
#ifndef RECON_GEOMETRY_ACQUISITION_H
#define RECON_GEOMETRY_ACQUISITION_H

#include "conebeam/settings.h"
#include "hal/base.h"
#include "hal/work.h"
#include "recon/geometry/inscribed_disc.h"
#include "recon/geometry/orbit.h"
#include "recon/geometry/orbits/helix.h"
#include "recon/geometry/orbits/laminography.h"

CONE_BEGIN_DECLARATIONS

#define CONE_DEFAULT_SHORT_SCAN_GAP (20 * CONE_PI / 180)

/* One view in its own frame: z points from the detector to the source, x runs along the rows, and y
 * lies within a quarter turn of the rotation axis. Flips and turns of the detector are in the signs
 * of `x` and `y`. */
typedef struct cone_aligned_view {
  cone_pose pose;      /* in the world, in pixels, turned if the acquisition is */
  cone_vector source;  /* in the orbit's frame; a unit vector for a parallel beam */
  double gantry_angle; /* about y, of the detector's normal */
  double source_angle; /* about y, of the source */
  double sid, sdd;     /* positive; unused for a parallel beam */
  double source_x, source_y;
  double x[3], y[3]; /* pixel (i, j) is at x[0] + x[1] i + x[2] j, and likewise in y */
  /* Levelled pixel (i, j) is pixel (i, j + level_slope * (i - level_column)). The slope is 0 unless
   * the rows are far from square to the axis. */
  double level_slope, level_column;
  double before, after; /* the angles on each side of the view that it stands for */
  double gap;           /* their sum, times a factor that keeps the grey scale */
} cone_aligned_view;

/* A range of source angles. */
typedef struct cone_arc {
  double start, length;
} cone_arc;

/* A hole is a gap between views that is this wide, and much wider than the usual step. */
#define CONE_LEAST_HOLE (2 * CONE_PI / CONE_MOST_HOLES)

enum { CONE_MOST_HOLES = 72 };

typedef struct cone_acquisition {
  cone_beam beam;
  cone_detector detector; /* as it is stored */
  cone_orbit_frame frame;
  int turned;            /* the stored columns run across the axis, and are the rows here */
  int32_t columns, rows; /* after that turn */
  /* Nonzero for a cylinder, a helix and some laminography. The columns, rows and views are then
   * those of the virtual detector, as virtual_detector.h describes it. */
  int is_resampled;
  cone_helix helix;
  cone_laminography leaning;
  int64_t view_count;
  cone_aligned_view *views;

  int rtk_weights;

  double first_angle; /* the gantry angle that ends the largest gap */
  double arc;         /* a full turn less that gap */
  double step;        /* the usual gap */
  int short_scan;     /* one gap is the rest of the turn: a cone beam then gets Parker's weights */
  cone_arc covered;   /* a full turn less the largest gap between source angles */
  cone_arc tapered;   /* what Parker's weights span: `covered`, or more if that is barely enough */
  cone_arc holes[CONE_MOST_HOLES]; /* all but the gap that makes a short scan */
  int32_t hole_count;
  int fills_holes; /* opposite rays take over the weight of the holes */

  int wide_side;     /* of a half-fan scan: +1 if it is towards +x, -1 towards -x; else 0 */
  cone_disc overlap; /* what every view sees */
  cone_disc field;   /* what the scan can reconstruct */
  double bottom, bottom_slope, top, top_slope; /* the field's ends, as in hal_field */

  cone_allocator allocator;
} cone_acquisition;

/* Uses the settings' weighting choices, allocator and logger. On failure it must still be closed.
 */
cone_status cone_acquisition_open(cone_acquisition *acquisition, const cone_geometry *geometry,
                                  const cone_detector *detector, const cone_fdk_settings *settings,
                                  cone_error *error);

/* Accepts a zeroed acquisition. */
void cone_acquisition_close(cone_acquisition *acquisition);

/* Aligns a view of any geometry in the same world. It leaves the gap alone. */
cone_status cone_acquisition_align(const cone_acquisition *acquisition,
                                   const cone_geometry *geometry, int64_t index,
                                   cone_aligned_view *view, cone_error *error);

static inline int cone_is_helical(const cone_acquisition *acquisition) {
  return acquisition->helix.radius > 0;
}

/* A view's pose in its stored pixels, turned if the acquisition is. */
cone_pose cone_stored_pose(const cone_acquisition *acquisition, const cone_geometry *geometry,
                           int64_t index);

/* The error for an axis that is only so many pixels inside the detector. */
cone_status cone_refuse_axis_off_detector(double pixels, cone_error *error);

/* The factor that carries a length on the detector to the isocentre. */
static inline double cone_shrink(const cone_acquisition *acquisition,
                                 const cone_aligned_view *view) {
  return acquisition->beam == CONE_BEAM_CONE ? view->sid / view->sdd : 1;
}

/* The view's levelled pose in the world. */
cone_pose cone_levelled_pose(const cone_aligned_view *view);

/* A pose of the world in the orbit's frame. */
cone_pose cone_orbit_pose(const cone_acquisition *acquisition, const cone_pose *pose);

/* From the source to point (i, j) of a pose's detector. */
static inline cone_vector cone_ray(const cone_acquisition *acquisition, const cone_pose *pose,
                                   double i, double j) {
  return acquisition->beam == CONE_BEAM_CONE ? cone_minus(cone_pose_point(pose, i, j), pose->source)
                                             : cone_scaled(pose->source, -1);
}

/* The height at which the line through `point` along `ray` passes nearest to the y axis. */
static inline double cone_height_at_axis(cone_vector point, cone_vector ray) {
  return point.y - ray.y * (point.x * ray.x + point.z * ray.z) / (ray.x * ray.x + ray.z * ray.z);
}

/* The field of view, in the grid's indices in the order of `axes`. */
hal_field cone_field_in_voxels(const cone_acquisition *acquisition, const cone_grid *grid,
                               const int axes[3]);

/* The steps of cone_acquisition_open that look at all views together, in this order. */
cone_status cone_acquisition_find_gaps(cone_acquisition *acquisition,
                                       const cone_fdk_settings *settings, cone_error *error);
cone_status cone_acquisition_find_field(cone_acquisition *acquisition,
                                        const cone_geometry *geometry,
                                        const cone_fdk_settings *settings, cone_error *error);
cone_status cone_acquisition_share_angles(cone_acquisition *acquisition, cone_error *error);

CONE_END_DECLARATIONS

#endif
