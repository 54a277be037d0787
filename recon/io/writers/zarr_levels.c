#include "recon/io/writers/zarr_levels.h"

#include <string.h>

#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/io/files/disk.h"
#include "recon/io/parallel.h"

typedef cone_zarr_level level;

enum {
  CHUNK_SIZE = CONE_ZARR_CHUNK_SIZE,
  HALVED_PLANES = 8, /* of a coarse chunk are made at once */
  PLANE_SIZE = CHUNK_SIZE * CHUNK_SIZE
};

level cone_zarr_get_level(const cone_io_target *target, int number) {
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

int cone_zarr_count_levels(const cone_io_target *target) {
  int last = 0;
  while (cone_zarr_get_level(target, last).chunk_count > 1) {
    last++;
  }
  return last + 1;
}

cone_region cone_zarr_get_chunk(const level *from, int64_t index) {
  cone_region chunk;
  for (int axis = 0; axis < 3; axis++) {
    chunk.first[axis] = index % from->chunks[axis] * CHUNK_SIZE;
    chunk.size[axis] = cone_min(CHUNK_SIZE, from->size[axis] - chunk.first[axis]);
    index /= from->chunks[axis];
  }
  return chunk;
}

cone_status cone_zarr_chunk_path(const cone_io_target *target, const level *from,
                                 const int64_t voxel[3], char path[CONE_IO_PATH_SIZE],
                                 cone_error *error) {
  return cone_io_make_path(path, error, "%s/%d/%d/%d/%d", target->path, from->number,
                           (int)(voxel[2] / CHUNK_SIZE), (int)(voxel[1] / CHUNK_SIZE),
                           (int)(voxel[0] / CHUNK_SIZE));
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
  CONE_TRY(cone_zarr_chunk_path(work->target, fine, first, path, error));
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

/* Sets `from` to the first fine voxel of a quarter of the coarse planes from `first` on. Returns
 * zero if that is beyond the volume. */
static int find_quarter(const halving *work, const int64_t first[3], int64_t quarter,
                        int64_t from[3]) {
  from[0] = 2 * first[0] + quarter % 2 * CHUNK_SIZE;
  from[1] = 2 * first[1] + quarter / 2 * CHUNK_SIZE;
  from[2] = 2 * first[2];
  return from[0] < work->fine.size[0] && from[1] < work->fine.size[1];
}

/* Makes HALVED_PLANES planes of a coarse chunk, from its voxel `first` on. */
static cone_status halve_planes(const halving *work, const int64_t first[3], char *buffer,
                                cone_error *error) {
  const level *coarse = &work->coarse;
  const int64_t plane = coarse->chunk[0] * coarse->chunk[1] * cone_pixel_size(work->target->type);
  const int64_t bytes = plane * cone_min(HALVED_PLANES, coarse->size[2] - first[2]);
  memset(buffer, 0, bytes);
  for (int64_t quarter = 0; quarter < 4; quarter++) {
    int64_t from[3];
    if (find_quarter(work, first, quarter, from)) {
      CONE_TRY(halve_quarter(work, from, buffer + bytes, buffer, error));
    }
  }
  char path[CONE_IO_PATH_SIZE];
  CONE_TRY(cone_zarr_chunk_path(work->target, coarse, first, path, error));
  return cone_io_write_file_at(path, first[2] % CHUNK_SIZE * plane, buffer, bytes, error);
}

int64_t cone_zarr_halving_memory(const cone_io_target *target) {
  return cone_pixel_size(target->type) * INT64_C(3) * HALVED_PLANES * PLANE_SIZE;
}

/* Starts the disk on the fine planes that a part of a coarse chunk is made from. A plane on its
 * own, as it is written, would be too little for one request. */
static void flush_fine_planes(const halving *work, const cone_region *part) {
  const level *fine = &work->fine;
  const int64_t end = cone_min(2 * (part->first[2] + part->size[2]), fine->size[2]);
  for (int64_t quarter = 0; quarter < 4; quarter++) {
    int64_t from[3];
    for (int is_inside = find_quarter(work, part->first, quarter, from); is_inside && from[2] < end;
         from[2] = cone_round_up(from[2] + 1, CHUNK_SIZE)) {
      const int64_t planes = cone_min(end - from[2] / CHUNK_SIZE * CHUNK_SIZE, fine->chunk[2]);
      char path[CONE_IO_PATH_SIZE];
      if (cone_zarr_chunk_path(work->target, fine, from, path, NULL) == CONE_OK) {
        cone_io_start_flush(path, planes * (fine->chunk_bytes / fine->chunk[2]));
      }
    }
  }
}

/* `part` is whole planes of a coarse chunk. */
static cone_status make_coarse_part(const halving *work, cone_region part, cone_error *error) {
  void *buffer;
  CONE_TRY(cone_io_target_allocate(work->target, cone_zarr_halving_memory(work->target), &buffer,
                                   error));
  cone_status status = CONE_OK;
  for (const int64_t end = part.first[2] + part.size[2]; part.first[2] < end && status == CONE_OK;
       part.first[2] += HALVED_PLANES) {
    status = halve_planes(work, part.first, buffer, error);
  }
  cone_hal_release(&work->target->allocator, buffer);
  return status;
}

static halving halving_to(const cone_io_target *target, int number) {
  return (halving){target, cone_zarr_get_level(target, number - 1),
                   cone_zarr_get_level(target, number)};
}

static int64_t follower_step(const cone_io_target *target) {
  return target->slab_axis == 2 ? 2 * HALVED_PLANES : 2 * CHUNK_SIZE;
}

static int64_t follower_tasks(const cone_io_target *target) {
  return cone_zarr_count_levels(target) > 1 ? cone_zarr_get_level(target, 1).chunk_count : 0;
}

static cone_status follow(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const cone_io_stretch *stretch = user;
  const int axis = stretch->target->slab_axis;
  const halving work = halving_to(stretch->target, 1);
  cone_region part = cone_zarr_get_chunk(&work.coarse, index);
  const int64_t end = cone_min(part.first[axis] + part.size[axis], cone_divide_up(stretch->end, 2));
  part.first[axis] = cone_max(part.first[axis], stretch->first / 2);
  part.size[axis] = end - part.first[axis];
  if (part.size[axis] <= 0) {
    return CONE_OK;
  }
  flush_fine_planes(&work, &part);
  return make_coarse_part(&work, part, error);
}

const cone_io_follower cone_zarr_follower = {follower_step, follower_tasks, follow};

static cone_status make_coarse_chunk(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)worker;
  const halving *work = user;
  return make_coarse_part(work, cone_zarr_get_chunk(&work->coarse, index), error);
}

cone_status cone_zarr_finish(const cone_io_target *target, cone_error *error) {
  for (int number = 2; number < cone_zarr_count_levels(target); number++) {
    halving work = halving_to(target, number);
    CONE_TRY(cone_io_for_each(work.coarse.chunk_count, target->threads, make_coarse_chunk, &work,
                              error));
  }
  return CONE_OK;
}
