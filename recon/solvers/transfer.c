/* Volumes on their way into and out of the solver's arrays. An image in device memory comes in
 * through the host, so that one piece of code checks and corrects all input. */
#include <float.h>
#include <inttypes.h>

#include "hal/base.h"
#include "recon/base/image.h"
#include "recon/solvers/solver.h"

#define AIR_IN_HOUNSFIELD (-1000.0)

static cone_status run_on(const cone_processor *processor, const hal_step *step,
                          cone_error *error) {
  return processor->device->backend->vector->run(processor->stage, step, NULL, error);
}

static cone_status copy_on(const cone_processor *processor, hal_direction direction, float *to,
                           const float *from, int64_t count, cone_error *error) {
  hal_device *device = processor->device;
  CONE_TRY(device->backend->copy(device, HAL_COMPUTE, direction, to, from,
                                 (size_t)count * sizeof *to, error));
  return device->backend->drain(device, error);
}

cone_status cone_solver_copy(cone_solver *solver, hal_direction direction, float *to,
                             const float *from, int64_t count, cone_error *error) {
  return copy_on(solver->space.home, direction, to, from, count, error);
}

cone_status cone_solver_adopt(cone_solver *solver, const cone_image *image, const char *name,
                              cone_error *error) {
  hal_device *gpu = solver->space.gpu.device;
  if (image->memory == CONE_MEMORY_HOST) {
    return CONE_OK;
  }
  if (!gpu || (image->type != CONE_FLOAT32 && image->type != CONE_UINT16)) {
    return cone_error_set(error, CONE_UNSUPPORTED, "%s: in device memory, %s", name,
                          gpu ? "the type must be float32 or uint16"
                              : "but the solver runs on the CPU");
  }
  size_t bytes = 0;
  const void *lowest = cone_image_extent(image, &bytes);
  return gpu->backend->adopt(gpu, lowest, bytes, image->stream, error);
}

static cone_image planes_of(const cone_image *image, int64_t first, int64_t count) {
  cone_image planes = *image;
  planes.data = (char *)image->data + first * image->stride[2];
  planes.size[2] = count;
  return planes;
}

static cone_image packed_like(const cone_image *image, float *data) {
  return cone_image_packed(data, CONE_FLOAT32, image->size[0], image->size[1], image->size[2]);
}

static int64_t count_of(const cone_image *image) {
  return image->size[0] * image->size[1] * image->size[2];
}

static hal_strided strided_of(const cone_image *image) {
  const int64_t bytes = cone_pixel_size(image->type);
  return (hal_strided){
      image->data,
      {image->stride[0] / bytes, image->stride[1] / bytes, image->stride[2] / bytes},
      image->type};
}

static hal_step move_of(const cone_image *from, const cone_image *to) {
  return (hal_step){.kind = HAL_STEP_MOVE,
                    .size = {(int32_t)to->size[0], (int32_t)to->size[1], (int32_t)to->size[2]},
                    .factor = 1,
                    .from = strided_of(from),
                    .to = strided_of(to)};
}

cone_status cone_solver_fetch(cone_solver *solver, const cone_image *image, int64_t first,
                              int64_t count, float *staging, cone_image *planes,
                              cone_error *error) {
  const cone_workspace *space = &solver->space;
  *planes = planes_of(image, first, count);
  if (image->memory == CONE_MEMORY_HOST) {
    return CONE_OK;
  }
  const cone_image transit = packed_like(planes, space->transit);
  const hal_step step = move_of(planes, &transit);
  CONE_TRY(run_on(&space->gpu, &step, error));
  *planes = packed_like(planes, staging);
  return copy_on(&space->gpu, HAL_TO_HOST, staging, space->transit, count_of(planes), error);
}

void cone_read_plane(const cone_image *image, int64_t plane, float *values, void *scratch) {
  const cone_source source = cone_image_source(image);
  const cone_region region = {{0, 0, plane}, {image->size[0], image->size[1], 1}};
  const int is_float = source.type == CONE_FLOAT32;
  (void)source.read(source.user, &region, is_float ? values : scratch, NULL);
  for (int64_t k = 0; !is_float && k < image->size[0] * image->size[1]; ++k) {
    values[k] = ((const uint16_t *)scratch)[k];
  }
}

/* A volume that comes in: what it may hold, and how that becomes the array's values. */
typedef struct volume_input {
  const cone_image *image;
  const char *name, *rule;
  float least, greatest;
  double offset, factor;
} volume_input;

static int64_t nearest(const cone_solver *solver, int axis, int64_t index) {
  return cone_max(cone_min(index - solver->extent.first_voxel[axis], solver->grid.size[axis] - 1),
                  0);
}

/* Stores plane `c` of the input in staging, as wide as the solved grid. */
static cone_status stage_plane(cone_solver *solver, const volume_input *input, int64_t c,
                               cone_error *error) {
  const cone_workspace *space = &solver->space;
  const int64_t *size = solver->extent.grid.size;
  cone_image plane;
  CONE_TRY(cone_solver_fetch(solver, input->image, c, 1, space->staging[0], &plane, error));
  cone_read_plane(&plane, 0, space->scratch, space->scratch + space->scratch_floats);
  float *to = space->staging[0];
  for (int64_t row = 0; row < size[1]; ++row) {
    const int64_t b = nearest(solver, 1, row);
    for (int64_t column = 0; column < size[0]; ++column) {
      const int64_t a = nearest(solver, 0, column);
      const float value = space->scratch[a + b * plane.size[0]];
      if (!(value >= input->least && value <= input->greatest)) {
        return cone_error_set(error, CONE_INVALID_ARGUMENT,
                              "voxel (%" PRId64 ", %" PRId64 ", %" PRId64
                              ") of %s is %g; it must be %s",
                              a, b, c, input->name, value, input->rule);
      }
      *to++ = (float)((value + input->offset) * input->factor);
    }
  }
  return CONE_OK;
}

static cone_status take_volume(cone_solver *solver, const volume_input *input, float *array,
                               cone_error *error) {
  const int64_t *size = solver->extent.grid.size;
  const int64_t area = size[0] * size[1];
  for (int64_t plane = 0; plane < size[2]; ++plane) {
    const float *staged = solver->space.staging[0];
    CONE_TRY(stage_plane(solver, input, nearest(solver, 2, plane), error));
    CONE_TRY(cone_solver_copy(solver, HAL_TO_DEVICE, array + plane * area, staged, area, error));
    solver->run_hash = array == solver->space.arrays[CONE_ARRAY_MASK]
                           ? cone_hash(solver->run_hash, staged, (size_t)area * sizeof *staged)
                           : solver->run_hash;
    CONE_TRY(cone_solver_advance(solver, 0, error));
  }
  return CONE_OK;
}

cone_status cone_solver_take_mask(cone_solver *solver, const cone_image *mask, cone_error *error) {
  const volume_input input = {mask, "`mask`", "0 to 1", 0, 1, 0, 1};
  return take_volume(solver, &input, solver->space.arrays[CONE_ARRAY_MASK], error);
}

cone_status cone_solver_take_start(cone_solver *solver, const cone_image *start,
                                   cone_error *error) {
  volume_input input = {start, "the starting volume", "finite", -FLT_MAX, FLT_MAX, 0, 1};
  if (solver->settings.water > 0) {
    input.offset = -AIR_IN_HOUNSFIELD;
    input.factor = solver->settings.water / -AIR_IN_HOUNSFIELD;
  }
  return take_volume(solver, &input, solver->space.arrays[CONE_ARRAY_X], error);
}

/* The step that stores the result, from plane `first` on, in `to`. */
static hal_step result_step(const cone_solver *solver, int64_t first, const cone_image *to) {
  const int64_t *corner = solver->extent.first_voxel;
  cone_image from =
      cone_solver_image(solver, solver->space.arrays[CONE_ARRAY_X], solver->extent.grid.size);
  from.data = (char *)from.data + corner[0] * from.stride[0] + corner[1] * from.stride[1] +
              (corner[2] + first) * from.stride[2];
  hal_step step = move_of(&from, to);
  if (solver->settings.water > 0) {
    step.factor = (float)(-AIR_IN_HOUNSFIELD / solver->settings.water);
    step.offset = (float)AIR_IN_HOUNSFIELD;
  }
  if (solver->settings.mask_field_of_view) {
    step.has_field = 1;
    step.field = cone_field_in_voxels(&solver->acquisition, &solver->grid, (int[]){0, 1, 2});
    for (int row = 0; row < 3; ++row) {
      step.field.to_axis[4 * row + 3] += step.field.to_axis[4 * row + 2] * (double)first;
    }
  }
  return step;
}

/* Stores some planes of the result in `staged`, which is in staging. */
static cone_status stage_result(cone_solver *solver, int64_t first, const cone_image *staged,
                                cone_error *error) {
  const cone_workspace *space = &solver->space;
  const int is_remote = space->home == &space->gpu;
  const cone_image to = is_remote ? packed_like(staged, space->transit) : *staged;
  const hal_step step = result_step(solver, first, &to);
  CONE_TRY(run_on(space->home, &step, error));
  return is_remote ? copy_on(space->home, HAL_TO_HOST, staged->data, to.data, count_of(&to), error)
                   : CONE_OK;
}

static cone_status upload(cone_solver *solver, const cone_image *staged, const cone_image *planes,
                          cone_error *error) {
  const cone_workspace *space = &solver->space;
  CONE_TRY(
      copy_on(&space->gpu, HAL_TO_DEVICE, space->transit, staged->data, count_of(staged), error));
  const cone_image transit = packed_like(staged, space->transit);
  const hal_step step = move_of(&transit, planes);
  return run_on(&space->gpu, &step, error);
}

cone_status cone_solver_deliver(cone_solver *solver, const cone_image *volume,
                                const cone_sink *sink, cone_error *error) {
  const cone_workspace *space = &solver->space;
  if (volume && volume->memory == space->home->device->backend->memory) {
    const hal_step step = result_step(solver, 0, volume);
    return run_on(space->home, &step, error);
  }
  const cone_sink target = volume ? cone_image_sink(volume) : *sink;
  const int64_t *size = solver->grid.size;
  const int64_t most = space->staged_floats / (size[0] * size[1]);
  for (int64_t first = 0; first < size[2]; first += most) {
    const cone_region region = {{0, 0, first}, {size[0], size[1], cone_min(most, size[2] - first)}};
    const cone_image staged =
        cone_image_packed(space->staging[0], CONE_FLOAT32, size[0], size[1], region.size[2]);
    CONE_TRY(cone_solver_advance(solver, 0, error));
    CONE_TRY(stage_result(solver, first, &staged, error));
    if (volume && volume->memory != CONE_MEMORY_HOST) {
      const cone_image planes = planes_of(volume, first, region.size[2]);
      CONE_TRY(upload(solver, &staged, &planes, error));
    } else {
      CONE_TRY(target.write(target.user, &region, staged.data, error));
    }
  }
  return target.slab_done ? target.slab_done(target.user, 0, error) : CONE_OK;
}
