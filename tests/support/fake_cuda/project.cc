// The projector's kernels under the fake driver: their own code, as a block of one thread. Mixed
// precision runs in float32.
#include <algorithm>
#include <cmath>
#include <memory>

#include "hal/cuda/project/tile.cuh"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

namespace kernels = conebeam::cuda;
using Job = kernels::ProjectJob;

struct OneThread {
  static int Rank() { return 0; }

  static int Size() { return 1; }

  static int Lane() { return 0; }

  static int Lanes() { return 1; }

  static bool SyncAny(bool own) { return own; }

  static bool Any(bool own) { return own; }

  static int Greatest(int own) { return own; }

  static int Least(int own) { return own; }

  static int Take(int *counter) { return (*counter)++; }

  // Border cells may overflow.
  static void Add(int *sum, int more) { *sum = static_cast<int>(int64_t{*sum} + more); }

  // A GPU saturates, and gives 0 for NaN.
  static int Round(float value) {
    return std::isnan(value)
               ? 0
               : static_cast<int>(std::lrint(std::clamp<double>(value, INT32_MIN, INT32_MAX)));
  }

  static int RoundUp(float value) { return Round(std::ceil(value)); }

  static int RoundDown(float value) { return Round(std::floor(value)); }

  static unsigned Keep(unsigned value) { return value; }

  static float Inverse(float value) { return 1 / value; }

  static unsigned AddAndLimit(unsigned a, unsigned b, unsigned most) {
    return std::min(a + b, most);
  }

  static int *IfBelow(unsigned value, unsigned limit, int *below, int *otherwise) {
    return value < limit ? below : otherwise;
  }

  template <class Cell> static Cell *Step(Cell *cell, unsigned place, unsigned stride) {
    return cell + size_t{place >> 24} * stride;
  }
};

void Follow(CUcontext context, hal_block &block, const char *what) {
  if (block.data) {
    block.data = static_cast<float *>(Strided(context, block.data,
                                              {block.size[0], block.size[1], block.size[2]},
                                              block.stride, sizeof(float), what));
  }
}

Job OnHost(CUcontext context, Job all) {
  hal_projection &job = all.job;
  const int64_t pixels = cone_hal_cuda_row_groups(&all) * HAL_ROW_GROUP;
  Follow(context, job.voxels, "the voxels");
  Follow(context, job.pixels, "the pixels");
  job.rays = job.rays ? Array(context, job.rays, job.pixels.size[2], "the rays") : nullptr;
  job.loaded = job.loaded ? Array(context, job.loaded, pixels, "the loaded pixels") : nullptr;
  all.sums = all.sums && pixels ? Array(context, all.sums, pixels, "the sums") : nullptr;
  all.peak = Array(context, all.peak, 1, "the peak");
  return all;
}

template <int kSide, class Way> void Trace(const Job &all) {
  const auto memory = std::make_unique<kernels::TileMemory<typename Way::Cell, kSide>>();
  const int32_t *size = all.job.voxels.size;
  for (int z = 0; z * HAL_CUDA_RAY_SLICES < size[2]; ++z) {
    for (int y = 0; y * kSide < size[1]; ++y) {
      for (int x = 0; x * kSide < size[0]; ++x) {
        kernels::TraceTile<kSide, Way>(OneThread(), all, {x, y, z}, *memory);
      }
    }
  }
}

template <class Way> void Trace(const std::string &side, const Job &all) {
  (side == "16" ? Trace<16, Way> : side == "24" ? Trace<24, Way> : Trace<36, Way>)(all);
}

void Run(const std::string &name, const Job &all) {
  const hal_block &voxels = all.job.voxels;
  if (name == "peak") {
    for (int line = 0; line < voxels.size[1] * voxels.size[2]; ++line) {
      for (int x = 0; x < voxels.size[0]; ++x) {
        const float *voxel =
            cone_hal_element(&voxels, x, line % voxels.size[1], line / voxels.size[1]);
        *all.peak = std::max(*all.peak, kernels::MagnitudeBits(*voxel));
      }
    }
  } else if (name == "load") {
    for (int64_t item = 0; item < cone_hal_cuda_row_groups(&all); ++item) {
      *all.peak = std::max(*all.peak, kernels::LoadGroup(all, item));
    }
  } else if (name == "finish") {
    for (int64_t item = 0; item < cone_hal_cuda_row_groups(&all); ++item) {
      kernels::FinishGroup(all, item);
    }
  } else if (name == "sample") {
    for (int64_t item = 0; item < cone_hal_cuda_voxel_runs(&voxels); ++item) {
      kernels::SampleRun(all, item);
    }
  } else if (all.operation == CONE_OPERATOR_FORWARD) {
    Trace<kernels::GatherFloats>(name.substr(name.size() - 2), all);
  } else {
    Trace<kernels::SpreadIntegers>(name.substr(name.size() - 2), all);
  }
}

} // namespace

std::function<void()> BindProjectorKernel(const std::string &name, const void *parameters,
                                          CUcontext context) {
  return [kernel = name.substr(sizeof "cone_project_" - 1), context,
          all = *static_cast<const Job *>(parameters)] { Run(kernel, OnHost(context, all)); };
}

} // namespace fake_cuda
