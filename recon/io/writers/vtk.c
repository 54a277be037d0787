/* VTK's legacy format, as ITK writes it: structured points, binary and big-endian. It has no field
 * for a direction. */
#include "hal/base.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

static cone_status describe(cone_io_target *target, cone_error *error) {
  (void)error;
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "# vtk DataFile Version 3.0\nconebeam: %s", target->unit);
  if (target->type == CONE_UINT16) {
    cone_io_add_to_header(target, " = %.17g + %.17g * v", target->intercept, target->slope);
  }
  cone_io_add_to_header(target, "\nBINARY\nDATASET STRUCTURED_POINTS\nDIMENSIONS %lld %lld %lld\n",
                        (long long)grid->size[0], (long long)grid->size[1],
                        (long long)grid->size[2]);
  cone_io_add_to_header(target, "SPACING %.17g %.17g %.17g\nORIGIN %.17g %.17g %.17g\n",
                        grid->spacing[0], grid->spacing[1], grid->spacing[2], grid->origin[0],
                        grid->origin[1], grid->origin[2]);
  cone_io_add_to_header(target, "POINT_DATA %lld\nSCALARS scalars %s 1\nLOOKUP_TABLE default\n",
                        (long long)grid->size[0] * grid->size[1] * grid->size[2],
                        cone_io_by_type(target, "float", "unsigned_short", "short"));
  return CONE_OK;
}

static cone_status read_rectangle(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error) {
  CONE_TRY(cone_io_raw_read(target, region, pixels, error));
  cone_io_swap_bytes(target, pixels, region->size[0] * region->size[1], pixels);
  return CONE_OK;
}

const cone_io_format cone_io_format_vtk = {.name = "vtk",
                                           .is_big_endian = 1,
                                           .describe = describe,
                                           .create = cone_io_raw_create,
                                           .write = cone_io_raw_write,
                                           .read = read_rectangle,
                                           .holds = cone_io_raw_holds};
