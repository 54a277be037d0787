/* Writing a volume that no job makes: an array of the caller's, or a phantom. */
#include <stdatomic.h>

#include "conebeam/io/files.h"
#include "hal/base.h"
#include "hal/os/memory.h"
#include "recon/base/image.h"
#include "recon/io/parallel.h"
#include "recon/io/pictures/preview.h"
#include "recon/io/readers/stack.h"
#include "recon/io/scan/scan.h"

/* Where slices come from. Any thread may call `fill`, which stores one packed. */
typedef struct slices {
  const void *user;
  cone_status (*fill)(const struct slices *from, int64_t slice, float *voxels, cone_error *error);
  cone_grid grid;
  const char *stage_name;
} slices;

typedef struct transfer {
  const slices *from;
  cone_sink sink;
  cone_io_stage stage;
  atomic_llong slices_done;
} transfer;

static cone_status move_slice(void *user, int64_t slice, int32_t worker, cone_error *error) {
  (void)worker;
  transfer *work = user;
  const cone_allocator *allocator = &work->stage.host->lent.allocator;
  const int64_t *size = work->from->grid.size;
  float *voxels = cone_hal_allocate(allocator, size[0] * size[1] * sizeof *voxels, error);
  cone_status status =
      voxels ? work->from->fill(work->from, slice, voxels, error) : CONE_OUT_OF_MEMORY;
  if (status == CONE_OK) {
    const cone_region region = {{0, 0, slice}, {size[0], size[1], 1}};
    status = work->sink.write(work->sink.user, &region, voxels, error);
  }
  cone_hal_release(allocator, voxels);
  CONE_TRY(status);
  return cone_io_stage_update(&work->stage, (double)++work->slices_done / (double)size[2], error);
}

/* `threads` may be 0, for all processors. */
static cone_status move_slices(const slices *from, cone_sink sink, const cone_host *lent,
                               int32_t threads, cone_error *error) {
  cone_io_host host;
  transfer work = {from, sink, {&host, from->stage_name}, 0};
  cone_status status = cone_io_host_open(&host, lent, error);
  if (status == CONE_OK) {
    status = cone_io_for_each(from->grid.size[2], threads, move_slice, &work, error);
    cone_io_stage_end(&work.stage, status);
  }
  cone_io_host_close(&host);
  return status;
}

static cone_status write_slices(const slices *from, const char *path, const cone_options *options,
                                const cone_host *host, cone_error *error) {
  const char *inputs[2];
  cone_io_output output = cone_options_output(options, &from->grid);
  output.path = path;
  output.slab_axis = 2;
  output.allocator = host ? host->allocator : (cone_allocator){0};
  output.inputs = inputs;
  if (options->geometry.given) {
    inputs[output.input_count++] = options->geometry.text;
  }
  if (options->like.given) {
    inputs[output.input_count++] = options->like.text;
  }
  cone_io_writer *writer;
  CONE_TRY(cone_io_writer_open(&output, CONE_IO_WRITER_NEW, &writer, error));
  cone_status status =
      move_slices(from, cone_io_writer_sink(writer), host, (int32_t)options->threads.value, error);
  if (status == CONE_OK) {
    status = cone_io_writer_commit(writer, NULL, error);
  }
  cone_io_writer_close(writer);
  return status;
}

static cone_status copy_slice(const slices *from, int64_t slice, float *voxels, cone_error *error) {
  const cone_source source = cone_image_source(from->user);
  const cone_region region = {{0, 0, slice}, {from->grid.size[0], from->grid.size[1], 1}};
  return source.read(source.user, &region, voxels, error);
}

static cone_status take_array(const char *path, const cone_image *volume, const cone_grid *grid,
                              slices *from, cone_error *error) {
  CONE_TRY(cone_grid_check(grid, error));
  CONE_TRY(cone_image_check(volume, "the volume", grid->size, error));
  if (!path || volume->type != CONE_FLOAT32 || volume->memory != CONE_MEMORY_HOST) {
    return cone_error_set(error, CONE_INVALID_ARGUMENT,
                          "writing needs a path, and a float32 volume in host memory");
  }
  *from = (slices){volume, copy_slice, *grid, "writing"};
  return CONE_OK;
}

cone_status cone_volume_write(const char *path, const cone_image *volume, const cone_grid *grid,
                              const cone_options *options, const cone_host *host,
                              cone_error *error) {
  slices from;
  cone_options *taken;
  CONE_TRY(take_array(path, volume, grid, &from, error));
  CONE_TRY(cone_options_take(options, &taken, error));
  const cone_status status = write_slices(&from, path, taken, host, error);
  cone_options_destroy(taken);
  return status;
}

static cone_status add_to_preview(void *preview, const cone_region *region, const float *voxels,
                                  cone_error *error) {
  (void)error;
  cone_io_preview_add(preview, region, voxels);
  return CONE_OK;
}

cone_status cone_volume_write_preview(const char *path, const cone_image *volume,
                                      const cone_grid *grid, cone_error *error) {
  slices from;
  cone_io_preview *preview;
  CONE_TRY(take_array(path, volume, grid, &from, error));
  CONE_TRY(cone_io_preview_create(grid, &preview, error));
  cone_status status =
      move_slices(&from, (cone_sink){.user = preview, .write = add_to_preview}, NULL, 0, error);
  if (status == CONE_OK) {
    status = cone_io_preview_write(preview, path, error);
  }
  cone_io_preview_destroy(preview);
  return status;
}

typedef struct phantom {
  const cone_ellipsoid *ellipsoids;
  int64_t count;
  cone_geometry *geometry; /* if the slices are views */
} phantom;

static cone_status draw_slice(const slices *from, int64_t slice, float *voxels, cone_error *error) {
  const phantom *shapes = from->user;
  cone_grid grid = from->grid;
  const cone_image image = cone_image_packed(voxels, CONE_FLOAT32, grid.size[0], grid.size[1], 1);
  if (shapes->geometry) {
    const cone_detector detector = cone_io_detector_of(&grid);
    return cone_phantom_project(shapes->ellipsoids, shapes->count, shapes->geometry, &detector,
                                slice, &image, error);
  }
  grid.size[2] = 1;
  for (int axis = 0; axis < 3; ++axis) {
    grid.origin[axis] += grid.direction[3 * axis + 2] * grid.spacing[2] * (double)slice;
  }
  return cone_phantom_draw(shapes->ellipsoids, shapes->count, &grid, &image, error);
}

static cone_status write_phantom(phantom *shapes, const cone_options *options,
                                 const cone_host *host, cone_error *error) {
  slices from = {.user = shapes, .fill = draw_slice, .stage_name = "drawing"};
  CONE_TRY(cone_options_require("output", options->output.given, error));
  CONE_TRY(cone_options_amend_grid(options, &from.grid, error));
  if (options->geometry.given) {
    CONE_TRY(cone_geometry_read_rtk_xml(options->geometry.text, &shapes->geometry, error));
    from.stage_name = "projecting";
    from.grid.size[2] = cone_geometry_view_count(shapes->geometry);
    from.grid.spacing[2] = 1;
    from.grid.origin[2] = 0;
  }
  return write_slices(&from, options->output.text, options, host, error);
}

cone_status cone_phantom_write(const cone_ellipsoid *ellipsoids, int64_t count,
                               const cone_options *options, const cone_host *host,
                               cone_error *error) {
  cone_options *taken;
  CONE_TRY(cone_options_take(options, &taken, error));
  phantom shapes = {ellipsoids, count, NULL};
  const cone_status status = write_phantom(&shapes, taken, host, error);
  cone_geometry_destroy(shapes.geometry);
  cone_options_destroy(taken);
  return status;
}
