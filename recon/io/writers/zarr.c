/* OME-Zarr 0.4, on Zarr 2. Chunks are not compressed, so that a slab can end anywhere in one. Each
 * level after the first is half the size of the one before, down to a single chunk. */
#include <jansson.h>
#include <string.h>

#include "hal/base.h"
#include "recon/io/files/disk.h"
#include "recon/io/writers/format.h"
#include "recon/io/writers/zarr_levels.h"

typedef cone_zarr_level level;

enum { CHUNK_SIZE = CONE_ZARR_CHUNK_SIZE };

/* Takes over `json`. */
static cone_status write_json(const char *folder, const char *name, json_t *json,
                              cone_error *error) {
  char path[CONE_IO_PATH_SIZE];
  cone_status status = cone_io_make_path(path, error, "%s/%s", folder, name);
  if (status == CONE_OK && json_dump_file(json, path, JSON_INDENT(2)) != 0) {
    status = cone_io_system_error(error, "write", path);
  }
  json_decref(json);
  return status;
}

/* OME has no rotations, so the translation is measured along the volume's own axes. */
static json_t *describe_level(const cone_grid *grid, int number) {
  const double factor = (double)(INT64_C(1) << number);
  double scale[3], shift[3];
  for (int axis = 0; axis < 3; axis++) {
    scale[axis] = factor * grid->spacing[axis];
    shift[axis] = (scale[axis] - grid->spacing[axis]) / 2;
    for (int row = 0; row < 3; row++) {
      shift[axis] += grid->direction[3 * row + axis] * grid->origin[row];
    }
  }
  return json_pack("{s:o, s:[{s:s, s:[fff]}, {s:s, s:[fff]}]}", "path", json_sprintf("%d", number),
                   "coordinateTransformations", "type", "scale", "scale", scale[2], scale[1],
                   scale[0], "type", "translation", "translation", shift[2], shift[1], shift[0]);
}

static json_t *describe_volume(const cone_io_target *target) {
  const cone_grid *grid = &target->grid;
  json_t *axes = json_array();
  json_t *datasets = json_array();
  json_t *direction = json_array();
  for (const char *name = "zyx"; *name; name++) {
    json_array_append_new(axes, json_pack("{s:s#, s:s, s:s}", "name", name, 1, "type", "space",
                                          "unit", "millimeter"));
  }
  for (int number = 0; number < cone_zarr_count_levels(target); number++) {
    json_array_append_new(datasets, describe_level(grid, number));
  }
  for (int element = 0; element < 9; element++) {
    json_array_append_new(direction, json_real(grid->direction[element]));
  }
  json_t *scales = json_pack("[{s:s, s:s, s:s, s:o, s:o}]", "version", "0.4", "name", "volume",
                             "type", "mean", "axes", axes, "datasets", datasets);
  json_t *ours =
      json_pack("{s:i, s:[fff], s:o, s:f, s:f, s:s}", "version", cone_io_keys_version(target),
                "origin", grid->origin[0], grid->origin[1], grid->origin[2], "direction", direction,
                "slope", target->slope, "intercept", target->intercept, "unit", target->unit);
  return json_pack("{s:o, s:o}", "multiscales", scales, "conebeam", ours);
}

static json_t *describe_array(const cone_io_target *target, const level *array) {
  return json_pack("{s:i, s:[iii], s:[iii], s:s, s:n, s:n, s:i, s:s, s:s}", "zarr_format", 2,
                   "shape", (int)array->size[2], (int)array->size[1], (int)array->size[0], "chunks",
                   (int)array->chunk[2], (int)array->chunk[1], (int)array->chunk[0], "dtype",
                   cone_io_by_type(target, "<f4", "<u2", "<i2"), "compressor", "filters",
                   "fill_value", 0, "order", "C", "dimension_separator", "/");
}

static cone_status create_level(const cone_io_target *target, const level *array,
                                cone_error *error) {
  char folder[CONE_IO_PATH_SIZE], path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_io_make_path(folder, error, "%s/%d", target->path, array->number));
  CONE_TRY(cone_io_make_folder(folder, error));
  CONE_TRY(write_json(folder, ".zarray", describe_array(target, array), error));
  for (int c = 0; c < array->chunks[2]; c++) {
    CONE_TRY(cone_io_make_path(path, error, "%s/%d", folder, c));
    CONE_TRY(cone_io_make_folder(path, error));
    for (int b = 0; b < array->chunks[1]; b++) {
      CONE_TRY(cone_io_make_path(path, error, "%s/%d/%d", folder, c, b));
      CONE_TRY(cone_io_make_folder(path, error));
    }
  }
  for (int64_t index = 0; index < array->chunk_count; index++) {
    const cone_region chunk = cone_zarr_get_chunk(array, index);
    CONE_TRY(cone_zarr_chunk_path(target, array, chunk.first, path, error));
    CONE_TRY(cone_io_create_file(path, NULL, 0, array->chunk_bytes, error));
  }
  return CONE_OK;
}

static cone_status create(const cone_io_target *target, cone_error *error) {
  CONE_TRY(write_json(target->path, ".zgroup", json_pack("{s:i}", "zarr_format", 2), error));
  CONE_TRY(write_json(target->path, ".zattrs", describe_volume(target), error));
  for (int number = 0; number < cone_zarr_count_levels(target); number++) {
    const level array = cone_zarr_get_level(target, number);
    CONE_TRY(create_level(target, &array, error));
  }
  return CONE_OK;
}

/* Writes the part of a rectangle that lies in the chunk in which voxel (a, b) does, from there on.
 */
static cone_status write_tile(const cone_io_target *target, const level *array,
                              const cone_region *region, const char *pixels, int64_t a, int64_t b,
                              cone_error *error) {
  const int64_t pixel_size = cone_pixel_size(target->type);
  cone_region tile = {.first = {a % CHUNK_SIZE, b % CHUNK_SIZE, region->first[2] % CHUNK_SIZE}};
  const int64_t columns =
      cone_min(CHUNK_SIZE - tile.first[0], region->first[0] + region->size[0] - a);
  /* Padding the last chunk's rows lets them go in one write. */
  tile.size[0] = a + columns == array->size[0] ? array->chunk[0] - tile.first[0] : columns;
  tile.size[1] = cone_min(CHUNK_SIZE - tile.first[1], region->first[1] + region->size[1] - b);
  tile.size[2] = 1;
  char packed[sizeof(float) * CHUNK_SIZE * CHUNK_SIZE];
  for (int64_t row = 0; row < tile.size[1]; row++) {
    const int64_t from = (b - region->first[1] + row) * region->size[0] + a - region->first[0];
    char *to = packed + row * tile.size[0] * pixel_size;
    memcpy(to, pixels + from * pixel_size, columns * pixel_size);
    memset(to + columns * pixel_size, 0, (tile.size[0] - columns) * pixel_size);
  }
  /* Its planes are padded too, or each would go to the disk in a request of its own. */
  if (b + tile.size[1] == array->size[1] && tile.size[0] == array->chunk[0]) {
    const int64_t rows = array->chunk[1] - tile.first[1], row_bytes = tile.size[0] * pixel_size;
    memset(packed + tile.size[1] * row_bytes, 0, (rows - tile.size[1]) * row_bytes);
    tile.size[1] = rows;
  }
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_zarr_chunk_path(target, array, (int64_t[]){a, b, region->first[2]}, path, error));
  return cone_io_write_box(path, 0, array->chunk, pixel_size, &tile, packed, error);
}

static cone_status write_rectangle(const cone_io_target *target, const cone_region *region,
                                   const void *pixels, cone_error *error) {
  const level finest = cone_zarr_get_level(target, 0);
  const int64_t *first = region->first;
  for (int64_t b = first[1]; b < first[1] + region->size[1]; b = cone_round_up(b + 1, CHUNK_SIZE)) {
    for (int64_t a = first[0]; a < first[0] + region->size[0];
         a = cone_round_up(a + 1, CHUNK_SIZE)) {
      CONE_TRY(write_tile(target, &finest, region, pixels, a, b, error));
    }
  }
  return CONE_OK;
}

/* The reverse of write_tile, at the finest level. */
static cone_status read_tile(const cone_io_target *target, const cone_region *region, char *pixels,
                             int64_t a, int64_t b, cone_error *error) {
  const level finest = cone_zarr_get_level(target, 0);
  const int64_t pixel_size = cone_pixel_size(target->type);
  const int64_t columns =
      cone_min(CHUNK_SIZE - a % CHUNK_SIZE, region->first[0] + region->size[0] - a);
  const cone_region rows = {
      {0, b % CHUNK_SIZE, region->first[2] % CHUNK_SIZE},
      {finest.chunk[0],
       cone_min(CHUNK_SIZE - b % CHUNK_SIZE, region->first[1] + region->size[1] - b), 1}};
  char packed[sizeof(float) * CHUNK_SIZE * CHUNK_SIZE], path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_zarr_chunk_path(target, &finest, (int64_t[]){a, b, region->first[2]}, path, error));
  CONE_TRY(cone_io_read_box(path, 0, finest.chunk, pixel_size, &rows, packed, error));
  for (int64_t row = 0; row < rows.size[1]; row++) {
    const int64_t to = (b - region->first[1] + row) * region->size[0] + a - region->first[0];
    memcpy(pixels + to * pixel_size, packed + (row * rows.size[0] + a % CHUNK_SIZE) * pixel_size,
           columns * pixel_size);
  }
  return CONE_OK;
}

static cone_status read_rectangle(const cone_io_target *target, const cone_region *region,
                                  void *pixels, cone_error *error) {
  const int64_t *first = region->first;
  for (int64_t b = first[1]; b < first[1] + region->size[1]; b = cone_round_up(b + 1, CHUNK_SIZE)) {
    for (int64_t a = first[0]; a < first[0] + region->size[0];
         a = cone_round_up(a + 1, CHUNK_SIZE)) {
      CONE_TRY(read_tile(target, region, pixels, a, b, error));
    }
  }
  return CONE_OK;
}

static int holds_chunks(const cone_io_target *target, const cone_region *box) {
  const level finest = cone_zarr_get_level(target, 0);
  for (int64_t index = 0; index < finest.chunk_count; index++) {
    const cone_region chunk = cone_zarr_get_chunk(&finest, index);
    int overlaps = 1;
    for (int axis = 0; axis < 3 && box->size[0] > 0; axis++) {
      overlaps &= chunk.first[axis] < box->first[axis] + box->size[axis] &&
                  box->first[axis] < chunk.first[axis] + chunk.size[axis];
    }
    char path[CONE_IO_PATH_SIZE];
    if (overlaps && (cone_zarr_chunk_path(target, &finest, chunk.first, path, NULL) != CONE_OK ||
                     cone_io_length_of(path) != finest.chunk_bytes)) {
      return 0;
    }
  }
  return 1;
}

static int64_t all_chunks(const cone_io_target *target) {
  int64_t bytes = 0;
  for (int number = 0; number < cone_zarr_count_levels(target); number++) {
    const level array = cone_zarr_get_level(target, number);
    bytes += array.chunk_count * array.chunk_bytes;
  }
  return bytes;
}

/* Other programs add attributes, such as a viewer's settings, to those that we write. */
static int has_only_our_attributes(const char *folder) {
  char path[CONE_IO_PATH_SIZE];
  json_t *attributes = cone_io_make_path(path, NULL, "%s/.zattrs", folder) == CONE_OK &&
                               cone_io_file_mentions(path, "\"conebeam\"")
                           ? json_load_file(path, 0, NULL)
                           : NULL;
  const int are_ours = json_unpack(attributes, "{s:[*], s:{*} !}", "multiscales", "conebeam") == 0;
  json_decref(attributes);
  return are_ours;
}

/* The attributes show whose the volume is. Below a level, only its array and chunks are ours. */
static int is_ours(const char *folder, const char *name, const char *path) {
  (void)path;
  const char *rest = name + strspn(name, "0123456789/");
  if (strchr(name, '/')) {
    return !*rest || (strcmp(rest, ".zarray") == 0 && rest == strchr(name, '/') + 1);
  }
  return (!*rest || strcmp(name, ".zgroup") == 0 || strcmp(name, ".zattrs") == 0) &&
         has_only_our_attributes(folder);
}

const cone_io_format cone_io_format_zarr = {.name = "zarr",
                                            .is_folder = 1,
                                            .is_ours = is_ours,
                                            .disk = all_chunks,
                                            .memory = cone_zarr_halving_memory,
                                            .create = create,
                                            .write = write_rectangle,
                                            .read = read_rectangle,
                                            .holds = holds_chunks,
                                            .follower = &cone_zarr_follower,
                                            .finish = cone_zarr_finish};
