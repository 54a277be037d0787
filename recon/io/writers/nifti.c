/* NIfTI-1 in one file, plain or compressed. */
#include <nifti1_io.h>
#include <stdint.h>
#include <string.h>
#include <zlib.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/writers/bands.h"
#include "recon/io/writers/format.h"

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
      .datatype = target->type == CONE_UINT16 ? NIFTI_TYPE_UINT16 : NIFTI_TYPE_FLOAT32,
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

/* A gzip file is a chain of members. Each slice is compressed into a member of its own, on
 * whichever thread or machine made it, and the members are joined at the end. */
static cone_status get_member_path(const cone_io_target *target, int64_t slice,
                                   char path[CONE_IO_PATH_SIZE], cone_error *error) {
  return cone_io_make_path(path, error, "%s/%lld.gz", target->scratch, (long long)slice);
}

typedef struct member {
  const char *path;
  gzFile file;
} member;

static cone_status compress_band(void *user, const cone_region *band, const void *pixels,
                                 int64_t bytes, cone_error *error) {
  (void)band;
  const member *open = user;
  return gzfwrite(pixels, bytes, 1, open->file) == 1
             ? CONE_OK
             : cone_io_system_error(error, "write", open->path);
}

static cone_status compress_slice(const cone_io_target *target, const cone_io_bands *bands,
                                  cone_error *error) {
  const int64_t slice = bands->rectangle.first[2];
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_member_path(target, slice, path, error));
  /* Noise holds no repeated strings, so looking only for runs loses little and is much faster. */
  gzFile file = gzopen(path, "wbe1R");
  if (!file) {
    return cone_io_system_error(error, "create", path);
  }
  member open = {path, file};
  cone_status status =
      slice > 0 ? CONE_OK : compress_band(&open, NULL, target->header, target->header_size, error);
  if (status == CONE_OK) {
    status = cone_io_for_each_band(bands, compress_band, &open, error);
  }
  return gzclose(file) != Z_OK && status == CONE_OK ? cone_io_system_error(error, "write", path)
                                                    : status;
}

/* The first member begins with the header. */
static int64_t pixel_offset(const cone_io_target *target, int64_t slice) {
  return slice == 0 ? target->header_size : 0;
}

static cone_status inflate_rectangle(const cone_io_target *target, const cone_region *region,
                                     void *pixels, cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_member_path(target, region->first[2], path, error));
  gzFile file = gzopen(path, "rbe");
  if (!file) {
    return cone_io_system_error(error, "read", path);
  }
  const int64_t pixel_size = cone_pixel_size(target->type), width = region->size[0] * pixel_size;
  int is_read = 1;
  for (int64_t row = 0; row < region->size[1] && is_read; row++) {
    const int64_t first = (region->first[1] + row) * target->grid.size[0] + region->first[0];
    is_read =
        gzseek(file, pixel_offset(target, region->first[2]) + first * pixel_size, SEEK_SET) >= 0 &&
        gzfread((char *)pixels + row * width, width, 1, file) == 1;
  }
  (void)gzclose(file);
  return is_read ? CONE_OK : cone_error_set(error, CONE_IO_ERROR, "%s is cut off or damaged", path);
}

/* A member ends with the length of its content, modulo 2^32. */
static int holds_members(const cone_io_target *target, const cone_region *box) {
  for (int64_t slice = box->first[2]; slice < box->first[2] + box->size[2]; slice++) {
    const uint32_t length = (uint32_t)(pixel_offset(target, slice) + cone_io_slice_bytes(target));
    char path[CONE_IO_PATH_SIZE];
    if (get_member_path(target, slice, path, NULL) != CONE_OK ||
        !cone_io_file_ends_with(path, &length, sizeof length)) {
      return 0;
    }
  }
  return 1;
}

static cone_status append_member(const cone_io_target *target, int64_t slice, int64_t *end,
                                 cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_member_path(target, slice, path, error));
  const int64_t length = cone_io_length_of(path);
  if (length < 0) {
    return cone_io_system_error(error, "read", path);
  }
  void *bytes;
  CONE_TRY(cone_io_target_allocate(target, cone_min(length, CONE_IO_BAND_BYTES), &bytes, error));
  cone_status status = CONE_OK;
  for (int64_t done = 0; done < length && status == CONE_OK; done += CONE_IO_BAND_BYTES) {
    const int64_t size = cone_min(length - done, CONE_IO_BAND_BYTES);
    status = cone_io_read_file_at(path, done, bytes, size, error);
    if (status == CONE_OK) {
      status = cone_io_write_file_at(target->path, *end + done, bytes, size, error);
    }
  }
  cone_hal_release(&target->allocator, bytes);
  *end += length;
  return status;
}

static cone_status create_empty(const cone_io_target *target, cone_error *error) {
  return cone_io_create_file(target->path, NULL, 0, 0, error);
}

static cone_status join_members(const cone_io_target *target, cone_error *error) {
  int64_t end = 0;
  CONE_TRY(create_empty(target, error)); /* an interrupted run may have joined some already */
  for (int64_t slice = 0; slice < target->grid.size[2]; slice++) {
    CONE_TRY(append_member(target, slice, &end, error));
  }
  return CONE_OK;
}

static int64_t members_and_whole(const cone_io_target *target) {
  return 2 * cone_io_volume_bytes(target);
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
                                                  .disk = members_and_whole,
                                                  .describe = describe,
                                                  .create = create_empty,
                                                  .write_slice = compress_slice,
                                                  .read = inflate_rectangle,
                                                  .holds = holds_members,
                                                  .finish = join_members};
