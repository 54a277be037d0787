// The transpose of FDK under the fake driver: the kernel's own arithmetic, on one thread.
#include "hal/transpose.h"

#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

void Follow(CUcontext context, hal_block &block, const char *what) {
  block.data = static_cast<float *>(Strided(context, block.data,
                                            {block.size[0], block.size[1], block.size[2]},
                                            block.stride, sizeof(float), what));
}

void Run(CUcontext context, hal_transposition job) {
  const int32_t *size = job.pixels.size;
  job.views = Array(context, job.views, size[2], "the views");
  if (job.redundancy) {
    const int64_t rows = job.views[size[2] - 1].redundancy_row + 1;
    job.redundancy = Array(context, job.redundancy, rows * size[0], "the redundancy weights");
  }
  job.taper = Array(context, job.taper, job.padding, "the taper");
  job.taps = Array(context, job.taps, job.columns + job.padding, "the taps");
  job.smoothing = Array(context, job.smoothing, job.smoothing_radius + 1, "the smoothing taps");
  for (float *&scratch : job.scratch) {
    scratch =
        Array(context, scratch, cone_hal_transpose_pitch(&job) * size[1] * size[2], "scratch");
  }
  Follow(context, job.voxels, "the voxels");
  Follow(context, job.pixels, "the pixels");
  for (int64_t item = 0; item < cone_hal_transpose_items(&job); ++item) {
    cone_hal_transpose_item(&job, item);
  }
}

} // namespace

std::function<void()> BindTransposeKernel(const void *parameters, CUcontext context) {
  return
      [context, job = *static_cast<const hal_transposition *>(parameters)] { Run(context, job); };
}

} // namespace fake_cuda
