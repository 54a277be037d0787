/* NRRD: one .nrrd file, or an .nhdr header beside a .raw file. */
#include "hal/base.h"
#include "recon/io/writers/format.h"

static void describe(cone_io_target *target) {
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "NRRD0004\ntype: %s\ndimension: 3\n",
                        cone_io_by_type(target, "float", "unsigned short", "short"));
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
  cone_io_add_to_header(target, "kinds: domain domain domain\nendian: little\nencoding: raw\n");
}

static cone_status describe_nrrd(cone_io_target *target, cone_error *error) {
  (void)error;
  describe(target);
  cone_io_add_to_header(target, "\n");
  return CONE_OK;
}

static cone_status describe_nhdr(cone_io_target *target, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_detached_path(target, path, error));
  describe(target);
  cone_io_add_to_header(target, "data file: %s\n", cone_io_base_name(path));
  return CONE_OK;
}

const cone_io_format cone_io_format_nrrd = {.name = "nrrd",
                                            .describe = describe_nrrd,
                                            .create = cone_io_raw_create,
                                            .write = cone_io_raw_write,
                                            .read = cone_io_raw_read,
                                            .holds = cone_io_raw_holds};

const cone_io_format cone_io_format_nhdr = {.name = "itk", /* its name in reports */
                                            .describe = describe_nhdr,
                                            .create = cone_io_detached_create,
                                            .write = cone_io_detached_write,
                                            .read = cone_io_detached_read,
                                            .holds = cone_io_detached_holds};
