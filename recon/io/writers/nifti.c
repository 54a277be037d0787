/* NIfTI-1 in one file, plain or compressed. */
#include <nifti1_io.h>
#include <stdint.h>
#include <string.h>

#include "recon/io/writers/format.h"
#include "recon/io/writers/gzip.h"

/* The header is followed by four zeros, which say that it has no extensions. */
enum { DATA_OFFSET = sizeof(nifti_1_header) + 4 };

/* From voxel indices to NIfTI's world, whose x and y are opposite to ITK's. */
static mat44 get_affine(const cone_grid *grid) {
  mat44 affine = {.m[3][3] = 1};
  for (int row = 0; row < 3; row++) {
    const double sign = row < 2 ? -1 : 1;
    for (int index = 0; index < 3; index++) {
      affine.m[row][index] =
          (float)(sign * grid->direction[3 * row + index] * grid->spacing[index]);
    }
    affine.m[row][3] = (float)(sign * grid->origin[row]);
  }
  return affine;
}

static cone_status describe(cone_io_target *target, cone_error *error) {
  (void)error;
  const cone_grid *grid = &target->grid;
  nifti_1_header header = {
      .sizeof_hdr = sizeof header,
      .regular = 'r',
      .dim = {3, (short)grid->size[0], (short)grid->size[1], (short)grid->size[2], 1, 1, 1, 1},
      .datatype = target->type == CONE_FLOAT32  ? NIFTI_TYPE_FLOAT32
                  : target->type == CONE_UINT16 ? NIFTI_TYPE_UINT16
                                                : NIFTI_TYPE_INT16,
      .bitpix = (short)(8 * cone_pixel_size(target->type)),
      .pixdim = {1, (float)grid->spacing[0], (float)grid->spacing[1], (float)grid->spacing[2]},
      .vox_offset = DATA_OFFSET,
      .scl_slope = (float)target->slope,
      .scl_inter = (float)target->intercept,
      .xyzt_units = NIFTI_UNITS_MM,
      .qform_code = NIFTI_XFORM_SCANNER_ANAT,
      .sform_code = NIFTI_XFORM_SCANNER_ANAT,
      .magic = "n+1"};
  const mat44 affine = get_affine(grid);
  nifti_mat44_to_quatern(affine, &header.quatern_b, &header.quatern_c, &header.quatern_d,
                         &header.qoffset_x, &header.qoffset_y, &header.qoffset_z, NULL, NULL, NULL,
                         &header.pixdim[0]);
  memcpy(header.srow_x, affine.m[0], sizeof header.srow_x);
  memcpy(header.srow_y, affine.m[1], sizeof header.srow_y);
  memcpy(header.srow_z, affine.m[2], sizeof header.srow_z);
  memset(target->header, 0, DATA_OFFSET);
  memcpy(target->header, &header, sizeof header);
  target->header_size = DATA_OFFSET;
  return CONE_OK;
}

const cone_io_format cone_io_format_nifti = {.name = "nifti",
                                             .largest_size = INT16_MAX,
                                             .describe = describe,
                                             .create = cone_io_raw_create,
                                             .write = cone_io_raw_write,
                                             .read = cone_io_raw_read,
                                             .holds = cone_io_raw_holds};

const cone_io_format cone_io_format_nifti_gzip = {.name = "nifti-gzip",
                                                  .largest_size = INT16_MAX,
                                                  .disk = cone_io_gzip_disk,
                                                  .memory = cone_io_gzip_memory,
                                                  .describe = describe,
                                                  .create = cone_io_gzip_create,
                                                  .open = cone_io_gzip_open,
                                                  .write_slice = cone_io_gzip_write_slice,
                                                  .read = cone_io_gzip_read,
                                                  .holds = cone_io_gzip_holds,
                                                  .finish = cone_io_gzip_finish};
