/* NRRD, with raw pixels after the header. */
#include "recon/io/writers/format.h"

static cone_status describe(cone_io_target *target, cone_error *error) {
  (void)error;
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "NRRD0004\ntype: %s\ndimension: 3\n",
                        target->type == CONE_UINT16 ? "unsigned short" : "float");
  cone_io_add_to_header(target, "space: left-posterior-superior\nsizes: %lld %lld %lld\n",
                        (long long)grid->size[0], (long long)grid->size[1],
                        (long long)grid->size[2]);
  cone_io_add_to_header(target, "space directions:");
  for (int index = 0; index < 3; index++) {
    const double spacing = grid->spacing[index];
    cone_io_add_to_header(target, " (%.17g,%.17g,%.17g)", spacing * grid->direction[index],
                          spacing * grid->direction[3 + index],
                          spacing * grid->direction[6 + index]);
  }
  cone_io_add_to_header(target, "\nspace origin: (%.17g,%.17g,%.17g)\n", grid->origin[0],
                        grid->origin[1], grid->origin[2]);
  if (target->type == CONE_UINT16) {
    cone_io_add_to_header(target, "old min: %.17g\nold max: %.17g\n", target->intercept,
                          target->intercept + CONE_IO_LEVELS * target->slope);
  }
  cone_io_add_to_header(target, "kinds: domain domain domain\nendian: little\nencoding: raw\n\n");
  return CONE_OK;
}

const cone_io_format cone_io_format_nrrd = {.name = "nrrd",
                                            .describe = describe,
                                            .create = cone_io_raw_create,
                                            .write = cone_io_raw_write,
                                            .read = cone_io_raw_read,
                                            .holds = cone_io_raw_holds};
