/* Where the parts of a connected scan lie in the volume.
 *
 * Both neighbours reconstruct the heights that they share, coarsely, and the two boxes are matched.
 * No document says whether a higher reading of the stage shows a higher or a lower piece of the
 * object, so both are tried. The parts are then cross-faded over the heights that both see from
 * every side, but over a quarter of their overlap at least.
 */
#include <math.h>

#include "conebeam/fdk.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/base/log.h"
#include "recon/io/files/files.h"
#include "recon/io/scan/parts/box_match.h"
#include "recon/io/scan/parts/parts.h"

enum { BOX_SIDE = 384, BOX_SLICES = 24 }; /* at most; the two boxes then take 28 MB */

#define BOX_CUTOFF 0.7        /* of a box's own Nyquist frequency, against noise and aliasing */
#define LEAST_CORRELATION 0.5 /* below this the overlap shows nothing, or not the same */
#define REVERSAL_RATIO 0.5    /* the other order must leave at most this share of the mismatch */
#define REVERSAL_MARGIN 0.005 /* and less by this much */
#define LEAST_FADE_SHARE 0.25

/* What a part sees from every side, in its own world. */
typedef struct field {
  double bottom, top; /* on the axis */
  double source_height, source_distance;
  double radius, pixel_size;
} field;

static cone_status get_field(const cone_scan *part, field *out, cone_error *error) {
  const cone_io_scan *data = &part->data;
  cone_orbit orbit;
  cone_view_vectors view;
  CONE_TRY(cone_geometry_get_orbit(data->geometry, &data->stack.detector, &orbit, error));
  CONE_TRY(cone_geometry_get_vectors(data->geometry, 0, &data->stack.detector, &view, error));
  const double one = orbit.field_centre[2] + orbit.axis[2] * orbit.field_bottom;
  const double other = orbit.field_centre[2] + orbit.axis[2] * orbit.field_top;
  const int is_cone = cone_geometry_beam(data->geometry) == CONE_BEAM_CONE;
  *out = (field){.bottom = fmin(one, other),
                 .top = fmax(one, other),
                 .source_height = view.source[2],
                 .source_distance = is_cone ? hypot(view.source[0], view.source[1]) : INFINITY,
                 .radius = orbit.field_radius,
                 .pixel_size = orbit.pixel_size};
  return CONE_OK;
}

/* An end of the field, at this distance from the axis. */
static double drawn_in(const field *seen, double end, double radius) {
  return end - (end - seen->source_height) * radius / seen->source_distance;
}

/* Reconstructs `grid` in the part's own world, with NaN outside its field. */
static cone_status make_box(cone_scan *scan, const cone_scan *part, const field *seen,
                            const cone_grid *grid, float *voxels, cone_error *error) {
  cone_io_stage stage = {&scan->host, "registering the parts"};
  cone_fdk_settings settings = cone_part_settings(part, scan->settings);
  settings.hardware = CONE_HARDWARE_CPU; /* so that the places do not depend on the machine */
  settings.method = CONE_METHOD_DIRECT;
  settings.kernel = NULL;
  settings.slab_slices = 0;
  settings.water = 0;
  settings.mask_field_of_view = 0;
  settings.window = CONE_WINDOW_HANN;
  settings.cutoff = BOX_CUTOFF * seen->pixel_size / grid->spacing[0];
  settings.axial_hann = fmin(seen->pixel_size / grid->spacing[2], 1);
  settings.logger = (cone_logger){0};
  settings.progress = cone_io_stage_progress(&stage);
  const int64_t *size = grid->size;
  const cone_image image = cone_image_packed(voxels, CONE_FLOAT32, size[0], size[1], size[2]);
  const cone_sink sink = cone_image_sink(&image);
  cone_fdk *fdk;
  CONE_TRY(cone_fdk_create(part->data.geometry, &part->data.stack.detector, grid, &settings, &fdk,
                           error));
  const cone_status status = cone_fdk_run(fdk, &part->data.stack.source, &sink, error);
  cone_fdk_destroy(fdk);
  for (int64_t k = 0; k < size[0] * size[1] * size[2]; ++k) {
    const int64_t row = k / size[0] % size[1], slice = k / (size[0] * size[1]);
    const double radius = hypot(grid->origin[0] + (double)(k % size[0]) * grid->spacing[0],
                                grid->origin[1] + (double)row * grid->spacing[1]);
    const double z = grid->origin[2] + (double)slice * grid->spacing[2];
    if (radius > seen->radius || z < drawn_in(seen, seen->bottom, radius) ||
        z > drawn_in(seen, seen->top, radius)) {
      voxels[k] = NAN;
    }
  }
  return cone_io_stage_end(&stage, status);
}

/* Matches part `index` with the one before, if it lies `rise` higher by the metadata. */
static cone_status match_parts(cone_scan *scan, const field *fields, int64_t index, double rise,
                               cone_box_match *match, cone_error *error) {
  const field *before = &fields[index - 1], *own = &fields[index];
  const double bottom = fmax(before->bottom, own->bottom + rise);
  const double overlap = fmin(before->top, own->top + rise) - bottom;
  const double pixel = fmax(before->pixel_size, own->pixel_size);
  *match = (cone_box_match){0};
  if (!(overlap > 2 * pixel)) {
    return CONE_OK;
  }
  const double diameter = 2 * fmin(before->radius, own->radius);
  const double spacing = fmax(pixel, diameter / BOX_SIDE);
  const int64_t side = cone_max((int64_t)(diameter / spacing), 2);
  const int64_t slices = (int64_t)fmin(ceil(2 * overlap / pixel), BOX_SLICES);
  cone_grid grid = cone_grid_centred(side, side, slices, spacing);
  grid.spacing[2] = fmin(overlap / (double)slices, spacing);
  grid.origin[2] = bottom + (overlap - (double)(slices - 1) * grid.spacing[2]) / 2;
  const int64_t count = side * side * slices;
  float *voxels = cone_hal_allocate(&scan->data.allocator, 2 * count * sizeof *voxels, error);
  cone_status status =
      voxels ? make_box(scan, cone_scan_part(scan, index - 1), before, &grid, voxels, error)
             : CONE_OUT_OF_MEMORY;
  grid.origin[2] -= rise;
  if (status == CONE_OK) {
    status = make_box(scan, cone_scan_part(scan, index), own, &grid, voxels + count, error);
  }
  if (status == CONE_OK) {
    *match = cone_match_boxes(&(cone_box_pair){
        {side, side, slices}, {spacing, spacing, grid.spacing[2]}, voxels, voxels + count});
  }
  cone_hal_release(&scan->data.allocator, voxels);
  return status;
}

/* The matches of all neighbours, for one reading of the stage's heights. */
typedef struct arrangement {
  double sign; /* 1 if a higher reading shows a higher piece of the object, or -1 */
  cone_box_match matches[CONE_MAX_PARTS]; /* of each part with the one before */
  double mismatch;                        /* their mean */
} arrangement;

static double rise_of(const cone_scan *scan, const arrangement *order, int64_t index) {
  return order->sign *
         (cone_scan_part(scan, index)->data.height - cone_scan_part(scan, index - 1)->data.height);
}

static cone_status arrange(cone_scan *scan, const field *fields, arrangement *order,
                           cone_error *error) {
  for (int64_t index = 1; index < cone_scan_part_count(scan); ++index) {
    cone_box_match *match = &order->matches[index];
    CONE_TRY(match_parts(scan, fields, index, rise_of(scan, order, index), match, error));
    order->mismatch += (1 - match->correlation) / (double)scan->later_count;
  }
  return CONE_OK;
}

static cone_status choose_arrangement(cone_scan *scan, const field *fields, arrangement *order,
                                      cone_error *error) {
  arrangement other = {.sign = -1};
  CONE_TRY(arrange(scan, fields, order, error));
  if (order->mismatch > REVERSAL_MARGIN) {
    CONE_TRY(arrange(scan, fields, &other, error));
    if (other.mismatch <
        fmin(REVERSAL_RATIO * order->mismatch, order->mismatch - REVERSAL_MARGIN)) {
      *order = other;
    }
  }
  return CONE_OK;
}

static cone_part_place follow(const cone_part_place *before, cone_box_match match, double rise) {
  const double c = cos(match.angle), s = sin(match.angle);
  return (cone_part_place){.angle = before->angle + match.angle,
                           .shift = {c * before->shift[0] - s * before->shift[1] + match.shift[0],
                                     s * before->shift[0] + c * before->shift[1] + match.shift[1],
                                     before->shift[2] + match.shift[2] - rise}};
}

/* Returns the overlap on the axis, which is negative for a gap. */
static double set_seam(cone_part_place *lower, const field *below, cone_part_place *upper,
                       const field *above) {
  const double top = below->top - lower->shift[2], bottom = above->bottom - upper->shift[2];
  const double at_rim = drawn_in(below, below->top, below->radius) - lower->shift[2] -
                        (drawn_in(above, above->bottom, above->radius) - upper->shift[2]);
  const double wanted = fmax(at_rim, LEAST_FADE_SHARE * (top - bottom));
  const double width = fmin(wanted, lower->shift[2] - upper->shift[2]);
  lower->seams[1] = upper->seams[0] =
      (cone_seam){(top + bottom) / 2, fmax(width, below->pixel_size)};
  return top - bottom;
}

static void describe_seam(const cone_scan *scan, const cone_scan *part, const field *seen,
                          cone_box_match match, double overlap) {
  const cone_logger *logger = &scan->host.logger;
  const char *name = cone_io_base_name(part->folder);
  const double pixel = seen->pixel_size;
  if (overlap < -pixel) {
    cone_warn(logger, "parts-unmatched",
              "%s: lies %.3g mm from the part before, and the slices between them are not measured",
              name, -overlap);
  } else if (match.correlation < LEAST_CORRELATION) {
    cone_warn(logger, "parts-unmatched",
              "%s: shows too little in common with the part before, so it is placed by the stage's "
              "height alone; check the slices where they meet",
              name);
  } else {
    cone_notice(logger, "parts-joined",
                "%s: matches the part before by %.0f %%, when moved by %.2f, %.2f, %.2f voxels and "
                "turned by %.2f degrees",
                name, 100 * match.correlation, 0 - match.shift[0] / pixel,
                0 - match.shift[1] / pixel, 0 - match.shift[2] / pixel,
                0 - match.angle * 180 / CONE_PI);
  }
}

cone_status cone_scan_place_parts(cone_scan *scan, cone_error *error) {
  field fields[CONE_MAX_PARTS] = {{0}};
  for (int64_t index = 0; index < cone_scan_part_count(scan); ++index) {
    CONE_TRY(get_field(cone_scan_part(scan, index), &fields[index], error));
  }
  arrangement order = {.sign = 1};
  const cone_status status =
      cone_io_is_first(&scan->host) ? choose_arrangement(scan, fields, &order, error) : CONE_OK;
  CONE_TRY(cone_io_share(&scan->host, status, &order, sizeof order, error));
  const int is_rising = rise_of(scan, &order, 1) > 0;
  const cone_seam ends[2] = {{-INFINITY, 1}, {INFINITY, 1}};
  cone_part_place *before = &scan->place;
  *before = (cone_part_place){.shift = {0, 0, (is_rising ? 0.5 : -0.5) * cone_scan_part_span(scan)},
                              .seams = {ends[0], ends[1]}};
  for (int64_t index = 1; index < cone_scan_part_count(scan); ++index) {
    cone_scan *part = scan->later_parts[index - 1];
    const cone_box_match match = order.matches[index];
    cone_part_place *own = &part->place;
    *own = follow(before, match.correlation < LEAST_CORRELATION ? (cone_box_match){0} : match,
                  rise_of(scan, &order, index));
    own->seams[is_rising] = ends[is_rising];
    const double overlap = is_rising ? set_seam(before, &fields[index - 1], own, &fields[index])
                                     : set_seam(own, &fields[index], before, &fields[index - 1]);
    describe_seam(scan, part, &fields[index], match, overlap);
    before = own;
  }
  return CONE_OK;
}
