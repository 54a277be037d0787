// The kernels for cylinders and helices are plain C++, so the fake driver runs their own code, for
// every thread of every block in turn.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "hal/cuda/orbits/cached.cuh"
#include "hal/cuda/orbits/single.cuh"
#include "hal/cuda/orbits/window.cuh"
#include "tests/support/fake_cuda/readings.h"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

namespace orbits = conebeam::orbits;
using Grid = std::array<int, 3>;

template <class Visit> void ForEachPlace(Grid grid, int threads, Visit visit) {
  for (int z = 0; z < grid[2]; ++z) {
    for (int y = 0; y < grid[1]; ++y) {
      for (int x = 0; x < grid[0] * threads; ++x) {
        visit(orbits::Place{x, y, z});
      }
    }
  }
}

hal_cuda_resample_parameters OnHost(CUcontext context, hal_cuda_resample_parameters job,
                                    Grid grid) {
  const int64_t views = job.first_view + grid[2];
  FollowReadings(context, job.corrections, job.raw, views);
  Follow(context, job.views, views, "the views");
  Follow(context, job.counts, 1, "the counts");
  Follow(context, job.corrected,
         int64_t{grid[2]} * job.stored.count * cone_hal_corrected_pitch(job.corrections.columns),
         "the corrected views");
  Follow(context, job.resampled, views * job.rows.count * job.columns, "the resampled views");
  return job;
}

void Correct(CUcontext context, const hal_cuda_resample_parameters &parameters, Grid grid) {
  const auto job = OnHost(context, parameters, grid);
  ForEachPlace(grid, HAL_CUDA_ORBIT_THREADS, [&](orbits::Place place) {
    const int events = orbits::CorrectPixel(job, place);
    job.counts->replaced += (events & HAL_PIXEL_REPLACED) != 0;
    job.counts->clamped += (events & HAL_PIXEL_CLAMPED) != 0;
  });
}

void Resample(CUcontext context, const hal_cuda_resample_parameters &parameters, Grid grid) {
  const auto job = OnHost(context, parameters, grid);
  ForEachPlace(grid, HAL_CUDA_ORBIT_THREADS,
               [&](orbits::Place place) { orbits::ResampleRun(job, place); });
}

void FollowLayers(CUcontext context, hal_cuda_layers &packed, int64_t layers) {
  const int64_t element = packed.peak ? sizeof(orbits::Cell) : sizeof(float);
  const int64_t rows = layers * cone_hal_cuda_layer_rows(packed.rows.count);
  packed.data = Reach(context, packed.data, 0, rows * packed.pitch * element, "the packed layers");
  Follow(context, packed.peak, 1, "the batch's peak");
  Follow(context, packed.peaks, layers, "the layers' peaks");
}

template <bool FindsPeak>
void Pack(CUcontext context, const hal_cuda_pack_layers_parameters &parameters, Grid grid) {
  hal_cuda_pack_layers_parameters job = parameters;
  FollowLayers(context, job.packed, grid[2]);
  Follow(context, job.plain, int64_t{grid[2]} * job.packed.rows.count * job.packed.columns,
         "the plain layers");
  ForEachPlace(grid, HAL_CUDA_ORBIT_THREADS, [&](orbits::Place place) {
    if (FindsPeak) {
      float &peak = job.packed.peaks[place.z];
      peak = std::max(peak, orbits::PeakOfRows(job, place));
      *job.packed.peak = std::max(*job.packed.peak, peak);
    } else {
      orbits::PackRows(job, place);
    }
  });
}

template <class Kernel> struct Block {
  typename Kernel::Thread threads[HAL_CUDA_ORBIT_THREADS];

  template <class Work> void Each(Work work) {
    for (int rank = 0; rank < HAL_CUDA_ORBIT_THREADS; ++rank) {
      work(rank, threads[rank]);
    }
  }

  static void Sync() {}
};

template <class Kernel>
void Add(CUcontext context, const hal_cuda_helical_parameters &parameters, Grid grid) {
  hal_cuda_helical_parameters job = parameters;
  int64_t views = 0;
  for (int layer = 0; layer < job.layer_count; ++layer) {
    views = std::max<int64_t>(views, job.layers[layer].view + 1);
  }
  Follow(context, job.views, views, "the views");
  Follow(context, job.helix.stations, job.helix.station_count, "the stations");
  FollowLayers(context, job.packed, job.layer_count);
  hal_slab &slab = job.slab;
  slab.data = static_cast<float *>(Strided(context, slab.data,
                                           {slab.size[0], slab.size[1], slab.slices.count},
                                           slab.stride, sizeof(float), "the slab"));
  const auto shared = std::make_unique<orbits::Shared<Kernel>>();
  ForEachPlace(grid, 1, [&](orbits::Place place) {
    std::memset(shared.get(), -1, sizeof *shared); // NaN in whatever a block does not set
    Block<Kernel> block;
    orbits::AddTile<Kernel>(block, job, place, *shared);
  });
}

template <class Job>
std::function<void()> Bind(void (*kernel)(CUcontext, const Job &, Grid), const void *parameters,
                           CUcontext context, Grid grid) {
  return [=, job = *static_cast<const Job *>(parameters)] { kernel(context, job, grid); };
}

} // namespace

std::function<void()> BindOrbitKernel(const std::string &name, const void *parameters,
                                      CUcontext context, Grid grid) {
  const auto bind = [&](auto kernel) { return Bind(kernel, parameters, context, grid); };
  return name == "cone_resample_correct"     ? bind(Correct)
         : name == "cone_resample"           ? bind(Resample)
         : name == "cone_helical_peak"       ? bind(Pack<true>)
         : name == "cone_helical_pack"       ? bind(Pack<false>)
         : name == "cone_helical_add_half"   ? bind(Add<orbits::CachedKernel>)
         : name == "cone_helical_add_window" ? bind(Add<orbits::WindowKernel>)
         : name == "cone_helical_add_float"  ? bind(Add<orbits::SingleKernel>)
                                             : nullptr;
}

} // namespace fake_cuda
