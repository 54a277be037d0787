// The kernel of motion compensation. Its own code runs here, one thread after another.
#include <vector>

#include "hal/cuda/motion/column.cuh"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

hal_cuda_motion_parameters OnHost(CUcontext context, hal_cuda_motion_parameters job) {
  const hal_cuda_layout &filtered = job.filtered;
  const int64_t word = sizeof(float);
  job.filtered.data = Reach(context, filtered.data, -(filtered.pitch + 1) * word,
                            filtered.view_count * filtered.view_stride * word, "the views' pixels");
  job.views = Array(context, job.views, filtered.view_count, "the views");
  hal_slab &slab = job.slab;
  slab.data = static_cast<float *>(Strided(context, slab.data,
                                           {slab.size[0], slab.size[1], slab.slices.count},
                                           slab.stride, word, "the slab"));
  hal_motion &motion = job.motion;
  motion.field =
      Array(context, motion.field,
            int64_t{motion.frames} * motion.size[0] * motion.size[1] * motion.size[2], "the field");
  return job;
}

template <int Slices> void Backproject(CUcontext context, const hal_cuda_motion_parameters &given) {
  namespace motion = conebeam::cuda::motion;
  const hal_cuda_motion_parameters job = OnHost(context, given);
  const hal_slab &slab = job.slab;
  std::vector<motion::Entry> entries(job.filtered.view_count);
  for (int c = 0; c * Slices < slab.slices.first % Slices + slab.slices.count; ++c) {
    for (int b = 0; b * HAL_CUDA_MOTION_SIDE < slab.size[1]; ++b) {
      for (int a = 0; a * HAL_CUDA_MOTION_SIDE < slab.size[0]; ++a) {
        const motion::Tile tile = motion::TileOf<Slices>(slab, a, b, c);
        for (int rank = 0; rank < job.filtered.view_count; ++rank) {
          entries[rank] = motion::MakeEntry<Slices>(job, tile, rank);
        }
        for (unsigned thread = 0; thread < HAL_CUDA_MOTION_THREADS; ++thread) {
          motion::Backproject<Slices>(job, tile, entries.data(), thread);
        }
      }
    }
  }
}

} // namespace

std::function<void()> BindMotionKernel(const std::string &name, const void *parameters,
                                       CUcontext context) {
  return Bind(name == "cone_motion_backproject_4" ? Backproject<4> : Backproject<8>, parameters,
              context);
}

} // namespace fake_cuda
