/* MetaImage: one .mha file, or an .mhd header beside a .raw file. */
#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/writers/format.h"

static void describe(cone_io_target *target, const char *data_file) {
  const cone_grid *grid = &target->grid;
  cone_io_add_to_header(target, "ObjectType = Image\nNDims = 3\nBinaryData = True\n"
                                "BinaryDataByteOrderMSB = False\nCompressedData = False\n"
                                "TransformMatrix =");
  for (int index = 0; index < 3; index++) {
    cone_io_add_to_header(target, " %.17g %.17g %.17g", grid->direction[index],
                          grid->direction[3 + index], grid->direction[6 + index]);
  }
  cone_io_add_to_header(target, "\nOffset = %.17g %.17g %.17g\nCenterOfRotation = 0 0 0\n",
                        grid->origin[0], grid->origin[1], grid->origin[2]);
  cone_io_add_to_header(target, "ElementSpacing = %.17g %.17g %.17g\n", grid->spacing[0],
                        grid->spacing[1], grid->spacing[2]);
  cone_io_add_to_header(target, "DimSize = %lld %lld %lld\n", (long long)grid->size[0],
                        (long long)grid->size[1], (long long)grid->size[2]);
  if (target->type == CONE_UINT16) {
    cone_io_add_to_header(target,
                          "ElementToIntensityFunctionSlope = %.17g\n"
                          "ElementToIntensityFunctionOffset = %.17g\n",
                          target->slope, target->intercept);
  }
  cone_io_add_to_header(target, "ElementType = %s\nElementDataFile = %s\n",
                        cone_io_by_type(target, "MET_FLOAT", "MET_USHORT", "MET_SHORT"), data_file);
}

static cone_status describe_mha(cone_io_target *target, cone_error *error) {
  (void)error;
  describe(target, "LOCAL");
  return CONE_OK;
}

static cone_status describe_mhd(cone_io_target *target, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_detached_path(target, path, error));
  describe(target, cone_io_base_name(path));
  return CONE_OK;
}

const cone_io_format cone_io_format_mha = {.name = "mha",
                                           .describe = describe_mha,
                                           .create = cone_io_raw_create,
                                           .write = cone_io_raw_write,
                                           .read = cone_io_raw_read,
                                           .holds = cone_io_raw_holds};

const cone_io_format cone_io_format_mhd = {.name = "mhd",
                                           .describe = describe_mhd,
                                           .create = cone_io_detached_create,
                                           .write = cone_io_detached_write,
                                           .read = cone_io_detached_read,
                                           .holds = cone_io_detached_holds};
