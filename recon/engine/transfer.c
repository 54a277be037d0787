/* Batches on their way from a source to the view stage's device, and slabs on theirs to a sink.
 *
 * Each thread copies through pinned slots of its own, so the threads never wait for each other, and
 * pinned memory does not grow with the job.
 */
#include <string.h>

#include "hal/base.h"
#include "hal/os/system.h"
#include "recon/base/image.h"
#include "recon/engine/pipeline.h"

cone_status cone_pipeline_adopt(cone_pipeline *pipeline, const cone_image *image,
                                cone_error *error) {
  if (!image || image->memory == CONE_MEMORY_HOST) {
    return CONE_OK;
  }
  size_t bytes = 0;
  const void *lowest = cone_image_extent(image, &bytes);
  return CONE_ON(pipeline, pipeline->gpu, adopt, lowest, bytes, image->stream, error);
}

cone_status cone_transfer_slot(cone_pipeline *pipeline, int32_t thread, void *destination,
                               void **slot, cone_error *error) {
  if (!cone_stage_is_remote(pipeline, CONE_VIEW_STAGE)) {
    *slot = destination;
    return CONE_OK;
  }
  const cone_io_thread *reader = &pipeline->readers[thread];
  *slot = cone_pipeline_part(pipeline, CONE_UPLOAD, 2 * thread + reader->turn);
  return CONE_ON(pipeline, CONE_VIEW_STAGE, wait, reader->copied[reader->turn], error);
}

cone_status cone_transfer_send(cone_pipeline *pipeline, int32_t thread, void *destination,
                               size_t bytes, cone_error *error) {
  if (!cone_stage_is_remote(pipeline, CONE_VIEW_STAGE)) {
    return CONE_OK;
  }
  cone_io_thread *reader = &pipeline->readers[thread];
  const int turn = reader->turn;
  reader->turn = !turn;
  CONE_TRY(CONE_ON(pipeline, CONE_VIEW_STAGE, copy, HAL_UPLOAD, HAL_TO_DEVICE, destination,
                   cone_pipeline_part(pipeline, CONE_UPLOAD, 2 * thread + turn), bytes, error));
  return CONE_ON(pipeline, CONE_VIEW_STAGE, record, HAL_UPLOAD, reader->copied[turn], error);
}

void *cone_transfer_place(const cone_pipeline *pipeline, const cone_item *item, int32_t place,
                          size_t *bytes) {
  const cone_workload *workload = pipeline->workload;
  *bytes = (size_t)(cone_pixel_size(item->type) * workload->corrector->hal.columns *
                    cone_raw_band(workload, item->band).count);
  return (char *)cone_pipeline_part(pipeline, CONE_RAW, item->half) + (size_t)place * *bytes;
}

cone_status cone_transfer_claim(cone_pipeline *pipeline, int half, cone_error *error) {
  /* The host's hal_views may be overwritten once they are uploaded. The GPU's buffers may be
   * overwritten once the batch that last used them has been computed. */
  CONE_TRY(CONE_ON(pipeline, pipeline->gpu, wait, pipeline->fences[CONE_UPLOADED][half], error));
  return CONE_ON(pipeline, pipeline->gpu, hold, HAL_UPLOAD, pipeline->fences[CONE_RELEASED][half],
                 error);
}

cone_status cone_transfer_view(cone_pipeline *pipeline, const cone_item *item, int32_t place,
                               const cone_source *source, int64_t view, int32_t thread,
                               cone_error *error) {
  const cone_workload *workload = pipeline->workload;
  const cone_region region =
      cone_corrector_region(workload->corrector, view, cone_raw_band(workload, item->band));
  size_t bytes = 0;
  void *destination = cone_transfer_place(pipeline, item, place, &bytes);
  void *slot = NULL;
  CONE_TRY(cone_transfer_slot(pipeline, thread, destination, &slot, error));
  const double start = cone_hal_now();
  CONE_TRY(source->read(source->user, &region, slot, error));
  pipeline->readers[thread].seconds += cone_hal_now() - start;
  return cone_transfer_send(pipeline, thread, destination, bytes, error);
}

static cone_status stop_on_failure(cone_pipeline *pipeline, cone_status status) {
  if (status != CONE_OK) {
    __atomic_store_n(&pipeline->stopping, 1, __ATOMIC_RELAXED);
  }
  return status;
}

/* In a halted run a task does nothing and succeeds, so that the pool keeps the first real error. */
static cone_status read_task(void *user, int64_t place, int32_t thread, cone_error *error) {
  cone_pipeline *pipeline = user;
  const cone_item *item = &pipeline->loading;
  if (cone_pipeline_halted(pipeline)) {
    return CONE_OK;
  }
  return stop_on_failure(pipeline,
                         cone_transfer_view(pipeline, item, (int32_t)place, &pipeline->input.source,
                                            item->first_view + place, thread, error));
}

cone_status cone_transfer_load(cone_pipeline *pipeline, const cone_item *item, cone_error *error) {
  CONE_TRY(cone_transfer_claim(pipeline, item->half, error));
  const hal_view *views = pipeline->workload->views;
  if (views) {
    memcpy(cone_pipeline_part(pipeline, CONE_HOST_VIEWS, item->half), views + item->first_view,
           (size_t)item->view_count * sizeof *views);
  }
  if (!pipeline->input.image) {
    pipeline->loading = *item;
    cone_hal_pool_start(pipeline->reader_pool, item->view_count,
                        pipeline->input.source.serial ? 1 : pipeline->plan.readers, read_task,
                        pipeline);
  }
  return CONE_OK;
}

cone_status cone_transfer_commit(cone_pipeline *pipeline, const cone_item *item,
                                 cone_error *error) {
  const cone_stage gpu = pipeline->gpu;
  if (!cone_stage_is_remote(pipeline, gpu)) {
    return CONE_OK;
  }
  hal_fence *uploaded = pipeline->fences[CONE_UPLOADED][item->half];
  if (pipeline->workload->views) {
    CONE_TRY(CONE_ON(pipeline, gpu, copy, HAL_UPLOAD, HAL_TO_DEVICE,
                     cone_pipeline_part(pipeline, CONE_DEVICE_VIEWS, item->half),
                     cone_pipeline_part(pipeline, CONE_HOST_VIEWS, item->half),
                     (size_t)item->view_count * sizeof(hal_view), error));
  }
  CONE_TRY(CONE_ON(pipeline, gpu, record, HAL_UPLOAD, uploaded, error));
  return CONE_ON(pipeline, gpu, hold, HAL_COMPUTE, uploaded, error);
}

static cone_status write_piece(cone_pipeline *pipeline, int64_t piece, int32_t thread,
                               cone_error *error) {
  const int64_t first = piece * pipeline->plan.piece_planes;
  cone_region region = pipeline->storing.region;
  const int64_t plane = region.size[0] * region.size[1];
  region.first[2] += first;
  region.size[2] = cone_min(pipeline->plan.piece_planes, region.size[2] - first);
  const float *voxels = pipeline->storing.voxels + first * plane;

  cone_io_thread *writer = &pipeline->writers[thread];
  if (cone_stage_is_remote(pipeline, CONE_VOLUME_STAGE)) {
    float *slot = cone_pipeline_part(pipeline, CONE_DOWNLOAD, thread);
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, copy, HAL_DOWNLOAD, HAL_TO_HOST, slot, voxels,
                     (size_t)(region.size[2] * plane) * sizeof *voxels, error));
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, record, HAL_DOWNLOAD, writer->copied[0], error));
    CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, wait, writer->copied[0], error));
    voxels = slot;
  }
  const cone_sink *sink = &pipeline->output.sink;
  const double start = cone_hal_now();
  CONE_TRY(sink->write(sink->user, &region, voxels, error));
  if (__atomic_sub_fetch(&pipeline->storing.pieces_left, 1, __ATOMIC_ACQ_REL) == 0 &&
      sink->slab_done) {
    CONE_TRY(sink->slab_done(sink->user, pipeline->storing.slab, error));
  }
  writer->seconds += cone_hal_now() - start;
  return CONE_OK;
}

static cone_status write_task(void *user, int64_t piece, int32_t thread, cone_error *error) {
  cone_pipeline *pipeline = user;
  return cone_pipeline_halted(pipeline)
             ? CONE_OK
             : stop_on_failure(pipeline, write_piece(pipeline, piece, thread, error));
}

cone_status cone_transfer_store(cone_pipeline *pipeline, int64_t slab, const hal_slab *voxels,
                                cone_error *error) {
  hal_fence *made = pipeline->fences[CONE_SLAB_MADE][0];
  CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, record, HAL_COMPUTE, made, error));
  CONE_TRY(CONE_ON(pipeline, CONE_VOLUME_STAGE, hold, HAL_DOWNLOAD, made, error));
  pipeline->storing.slab = slab;
  pipeline->storing.region = cone_slab_region(&pipeline->workload->volume, voxels->slices);
  pipeline->storing.voxels = voxels->data;
  const int64_t pieces =
      cone_divide_up(pipeline->storing.region.size[2], pipeline->plan.piece_planes);
  pipeline->storing.pieces_left = pieces;
  cone_hal_pool_start(pipeline->writer_pool, pieces,
                      pipeline->output.sink.serial ? 1 : pipeline->plan.writers, write_task,
                      pipeline);
  return CONE_OK;
}
