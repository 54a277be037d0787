/* OME-Zarr 0.4, on Zarr 2. Chunks are not compressed, so that a slab can end anywhere in one. Each
 * level after the first is half the size of the one before, down to a single chunk. */
#include <jansson.h>
#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/parallel.h"
#include "recon/io/writers/format.h"

enum {
  CHUNK_SIZE = 128,
  FLUSHED_PLANES = 16, /* of a chunk go to the disk together: 1 MiB of float32 */
  HALVED_PLANES = 8,   /* of a coarse chunk are made at once */
  PLANE_SIZE = CHUNK_SIZE * CHUNK_SIZE
};

typedef struct level {
  int number;
  int64_t size[3];
  int64_t chunk[3];  /* voxels in a chunk, which is stored whole even at an edge */
  int64_t chunks[3]; /* how many there are */
  int64_t chunk_count;
  int64_t chunk_bytes;
} level;

static level get_level(const cone_io_target *target, int number) {
  level result = {.number = number, .chunk_count = 1, .chunk_bytes = cone_pixel_size(target->type)};
  for (int axis = 0; axis < 3; axis++) {
    result.size[axis] = cone_divide_up(target->grid.size[axis], INT64_C(1) << number);
    result.chunk[axis] = cone_min(result.size[axis], CHUNK_SIZE);
    result.chunks[axis] = cone_divide_up(result.size[axis], CHUNK_SIZE);
    result.chunk_count *= result.chunks[axis];
    result.chunk_bytes *= result.chunk[axis];
  }
  return result;
}

static int count_levels(const cone_io_target *target) {
  int last = 0;
  while (get_level(target, last).chunk_count > 1) {
    last++;
  }
  return last + 1;
}

/* The voxels of a level that its chunk number `index` holds. */
static cone_region get_chunk(const level *from, int64_t index) {
  cone_region chunk;
  for (int axis = 0; axis < 3; axis++) {
    chunk.first[axis] = index % from->chunks[axis] * CHUNK_SIZE;
    chunk.size[axis] = cone_min(CHUNK_SIZE, from->size[axis] - chunk.first[axis]);
    index /= from->chunks[axis];
  }
  return chunk;
}

static cone_status get_chunk_path(const cone_io_target *target, const level *from,
                                  const int64_t voxel[3], char path[CONE_IO_PATH_SIZE],
                                  cone_error *error) {
  return cone_io_make_path(path, error, "%s/%d/%d/%d/%d", target->path, from->number,
                           (int)(voxel[2] / CHUNK_SIZE), (int)(voxel[1] / CHUNK_SIZE),
                           (int)(voxel[0] / CHUNK_SIZE));
}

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
  for (int number = 0; number < count_levels(target); number++) {
    json_array_append_new(datasets, describe_level(grid, number));
  }
  for (int element = 0; element < 9; element++) {
    json_array_append_new(direction, json_real(grid->direction[element]));
  }
  json_t *scales = json_pack("[{s:s, s:s, s:s, s:o, s:o}]", "version", "0.4", "name", "volume",
                             "type", "mean", "axes", axes, "datasets", datasets);
  json_t *ours = json_pack(
      "{s:i, s:[fff], s:o, s:f, s:f, s:s}", "version", cone_io_keys_version(target), "origin",
      grid->origin[0], grid->origin[1], grid->origin[2], "direction", direction, "slope",
      target->slope, "intercept", target->intercept, "unit", target->hounsfield ? "HU" : "1/mm");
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
    const cone_region chunk = get_chunk(array, index);
    CONE_TRY(get_chunk_path(target, array, chunk.first, path, error));
    CONE_TRY(cone_io_create_file(path, NULL, 0, array->chunk_bytes, error));
  }
  return CONE_OK;
}

static cone_status create(const cone_io_target *target, cone_error *error) {
  CONE_TRY(write_json(target->path, ".zgroup", json_pack("{s:i}", "zarr_format", 2), error));
  CONE_TRY(write_json(target->path, ".zattrs", describe_volume(target), error));
  for (int number = 0; number < count_levels(target); number++) {
    const level array = get_level(target, number);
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
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_chunk_path(target, array, (int64_t[]){a, b, region->first[2]}, path, error));
  CONE_TRY(cone_io_write_box(path, 0, array->chunk, pixel_size, &tile, packed, error));

  /* A plane is too little for one write to the disk. So a chunk is flushed every few planes, short
   * of those that other threads may still be at. Neighbours take turns, which spreads the waiting.
   */
  const int64_t planes = tile.first[2] - FLUSHED_PLANES;
  const int ends_plane =
      tile.first[0] + tile.size[0] == array->chunk[0] &&
      (tile.first[1] + tile.size[1] == array->chunk[1] || b + tile.size[1] == array->size[1]);
  const int64_t turn = a / CHUNK_SIZE + b / CHUNK_SIZE * array->chunks[0];
  if (ends_plane && planes > 0 && (planes + turn) % FLUSHED_PLANES == 0) {
    cone_io_start_flush(path, planes * array->chunk[0] * array->chunk[1] * pixel_size);
  }
  return CONE_OK;
}

static cone_status write_rectangle(const cone_io_target *target, const cone_region *region,
                                   const void *pixels, cone_error *error) {
  const level finest = get_level(target, 0);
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
  const level finest = get_level(target, 0);
  const int64_t pixel_size = cone_pixel_size(target->type);
  const int64_t columns =
      cone_min(CHUNK_SIZE - a % CHUNK_SIZE, region->first[0] + region->size[0] - a);
  const cone_region rows = {
      {0, b % CHUNK_SIZE, region->first[2] % CHUNK_SIZE},
      {finest.chunk[0],
       cone_min(CHUNK_SIZE - b % CHUNK_SIZE, region->first[1] + region->size[1] - b), 1}};
  char packed[sizeof(float) * CHUNK_SIZE * CHUNK_SIZE], path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_chunk_path(target, &finest, (int64_t[]){a, b, region->first[2]}, path, error));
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
  const level finest = get_level(target, 0);
  for (int64_t index = 0; index < finest.chunk_count; index++) {
    const cone_region chunk = get_chunk(&finest, index);
    int overlaps = 1;
    for (int axis = 0; axis < 3 && box->size[0] > 0; axis++) {
      overlaps &= chunk.first[axis] < box->first[axis] + box->size[axis] &&
                  box->first[axis] < chunk.first[axis] + chunk.size[axis];
    }
    char path[CONE_IO_PATH_SIZE];
    if (overlaps && (get_chunk_path(target, &finest, chunk.first, path, NULL) != CONE_OK ||
                     cone_io_length_of(path) != finest.chunk_bytes)) {
      return 0;
    }
  }
  return 1;
}

/* Makes a row of means from four rows of `count` voxels, which start at `rows` in `voxels`. At an
 * odd edge the last voxel counts twice. */
static void halve_row(const cone_io_target *target, const void *voxels, const int64_t rows[4],
                      int64_t count, void *means) {
  for (int64_t left = 0; left < count; left += 2) {
    const int64_t right = cone_min(left + 1, count - 1);
    if (target->type == CONE_FLOAT32) {
      const float *values = voxels;
      float sum = 0;
      for (int row = 0; row < 4; row++) {
        sum = sum + values[rows[row] + left] + values[rows[row] + right];
      }
      ((float *)means)[left / 2] = sum / 8;
    } else {
      const uint16_t *levels = voxels, sign = cone_io_sign_bit(target);
      int sum = 0;
      for (int row = 0; row < 4; row++) {
        sum += (levels[rows[row] + left] ^ sign) + (levels[rows[row] + right] ^ sign);
      }
      ((uint16_t *)means)[left / 2] = (uint16_t)((sum + 4) / 8 ^ sign);
    }
  }
}

typedef struct halving {
  const cone_io_target *target;
  level fine, coarse;
} halving;

/* Fills the quarter of some coarse planes that the fine chunk with voxel `first` gives. `voxels`
 * has room for twice as many fine planes. */
static cone_status halve_quarter(const halving *work, const int64_t first[3], void *voxels,
                                 char *means, cone_error *error) {
  const level *fine = &work->fine;
  const int64_t pixel_size = cone_pixel_size(work->target->type);
  const int64_t plane = fine->chunk[0] * fine->chunk[1], *coarse = work->coarse.chunk;
  const int64_t columns = cone_min(CHUNK_SIZE, fine->size[0] - first[0]);
  const int64_t rows = cone_min(CHUNK_SIZE, fine->size[1] - first[1]);
  const int64_t planes = cone_min(INT64_C(2) * HALVED_PLANES, fine->size[2] - first[2]);
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_chunk_path(work->target, fine, first, path, error));
  if (first[2] % CHUNK_SIZE == 0) {
    cone_io_start_flush(path, 0); /* the last planes keep the disk busy meanwhile */
  }
  CONE_TRY(cone_io_read_file_at(path, first[2] % CHUNK_SIZE * plane * pixel_size, voxels,
                                planes * plane * pixel_size, error));
  for (int64_t c = 0; c < planes; c += 2) {
    for (int64_t b = 0; b < rows; b += 2) {
      const int64_t start = c * plane + b * fine->chunk[0];
      const int64_t down = b + 1 < rows ? fine->chunk[0] : 0, up = c + 1 < planes ? plane : 0;
      const int64_t row = c / 2 * coarse[1] + (first[1] + b) / 2 % CHUNK_SIZE;
      halve_row(work->target, voxels,
                (int64_t[]){start, start + down, start + up, start + up + down}, columns,
                means + (row * coarse[0] + first[0] / 2 % CHUNK_SIZE) * pixel_size);
    }
  }
  return CONE_OK;
}

/* Makes HALVED_PLANES planes of a coarse chunk, from its voxel `first` on. */
static cone_status halve_planes(const halving *work, const int64_t first[3], char *buffer,
                                cone_error *error) {
  const level *coarse = &work->coarse;
  const int64_t plane = coarse->chunk[0] * coarse->chunk[1] * cone_pixel_size(work->target->type);
  const int64_t bytes = plane * cone_min(HALVED_PLANES, coarse->size[2] - first[2]);
  memset(buffer, 0, bytes);
  for (int64_t quarter = 0; quarter < 4; quarter++) {
    const int64_t from[3] = {2 * first[0] + quarter % 2 * CHUNK_SIZE,
                             2 * first[1] + quarter / 2 * CHUNK_SIZE, 2 * first[2]};
    if (from[0] < work->fine.size[0] && from[1] < work->fine.size[1]) {
      CONE_TRY(halve_quarter(work, from, buffer + bytes, buffer, error));
    }
  }
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(get_chunk_path(work->target, coarse, first, path, error));
  return cone_io_write_file_at(path, first[2] % CHUNK_SIZE * plane, buffer, bytes, error);
}

static int64_t halving_memory(const cone_io_target *target) {
  return cone_pixel_size(target->type) * INT64_C(3) * HALVED_PLANES * PLANE_SIZE;
}

static cone_status make_coarse_chunk(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const halving *work = user;
  cone_region chunk = get_chunk(&work->coarse, index);
  void *buffer;
  CONE_TRY(cone_io_target_allocate(work->target, halving_memory(work->target), &buffer, error));
  cone_status status = CONE_OK;
  for (const int64_t end = chunk.first[2] + chunk.size[2];
       chunk.first[2] < end && status == CONE_OK; chunk.first[2] += HALVED_PLANES) {
    status = halve_planes(work, chunk.first, buffer, error);
  }
  cone_hal_release(&work->target->allocator, buffer);
  return status;
}

static cone_status finish(const cone_io_target *target, cone_error *error) {
  for (int number = 1; number < count_levels(target); number++) {
    halving work = {target, get_level(target, number - 1), get_level(target, number)};
    CONE_TRY(cone_io_for_each(work.coarse.chunk_count, target->threads, make_coarse_chunk, &work,
                              error));
  }
  return CONE_OK;
}

static int64_t all_chunks(const cone_io_target *target) {
  int64_t bytes = 0;
  for (int number = 0; number < count_levels(target); number++) {
    const level array = get_level(target, number);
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
                                            .memory = halving_memory,
                                            .create = create,
                                            .write = write_rectangle,
                                            .read = read_rectangle,
                                            .holds = holds_chunks,
                                            .finish = finish};
