// What the fake driver does in place of the hierarchical kernels: plain loops over the layouts of
// hal/cuda/hierarchical/kernels.h. It checks that all which the real kernels may touch is there.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "hal/cuda/hierarchical/kernels.h"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

using Job = hal_cuda_hierarchical_parameters;

template <class T>
void Follow(CUcontext context, T *&pointer, int64_t first, int64_t end, const char *what) {
  constexpr int64_t kSize = sizeof(T);
  pointer = static_cast<T *>(Reach(context, pointer, first * kSize, end * kSize, what));
}

int Pairs(const Job &job) {
  return cone_hal_window_width(job.hierarchy.side) / 2;
}

Job OnHost(CUcontext context, Job job, bool has_slab) {
  const int64_t views = job.batch.views.count, blocks = job.blocks.count;
  Follow(context, job.taps, 0, 1, "the taps");
  Follow(context, job.views, 0, views, "the upright views");
  Follow(context, job.batch.plain, 0, views * job.batch.rows.count * job.columns, "the batch");
  Follow(context, job.peak, 0, 1, "the batch's peak");
  Follow(context, job.rectified, 0,
         views * job.cells[0] * job.cells[1] * HAL_CUDA_CELL * HAL_CUDA_CELL,
         "the rectified views");
  if (!has_slab) {
    return job;
  }
  Follow(context, job.sights, 0, blocks * views, "the sights");
  Follow(context, job.coarse_views, 0, blocks * job.most_coarse, "the coarse geometry");
  Follow(context, job.coarse, -int64_t{HAL_CUDA_TILE_PAIRS} * job.pitch,
         (blocks * job.most_coarse * Pairs(job) + HAL_CUDA_TILE_PAIRS) * job.pitch,
         "the coarse views");
  const int64_t sizes[] = {job.slab.size[0], job.slab.size[1], job.slab.slices.count};
  int64_t first = 0, last = 0;
  for (int axis = 0; axis < 3; ++axis) {
    (job.slab.stride[axis] < 0 ? first : last) += (sizes[axis] - 1) * job.slab.stride[axis];
  }
  Follow(context, job.slab.data, first, last + 1, "the slab");
  return job;
}

float FromHalf(uint32_t bits) {
  const uint16_t low = static_cast<uint16_t>(bits);
  _Float16 half;
  std::memcpy(&half, &low, sizeof half);
  return static_cast<float>(half);
}

uint16_t ToHalf(double value) {
  const auto half = static_cast<_Float16>(static_cast<float>(value));
  uint16_t bits;
  std::memcpy(&bits, &half, sizeof bits);
  return bits;
}

// The taps as floats, indexed [phase][tap].
struct Filters : hal_hierarchy_filters {
  explicit Filters(const hal_cuda_taps &taps) {
    for (int phase = 0; phase < HAL_PHASES; ++phase) {
      for (int k = 0; k < HAL_RECTIFY_TAPS; ++k) {
        rectify[phase][k] = FromHalf(taps.rectify[k / 2][phase] >> k % 2 * 16);
      }
      for (int k = 0; k < HAL_SPACE_TAPS; ++k) {
        space[0][phase][k] = FromHalf(taps.across[phase][(8 - k) % 8] >> 16);
        space[1][phase][k] = FromHalf(taps.along[phase][(9 - k) % 8] >> 16);
      }
      for (int k = 0; k < HAL_ANGLE_TAPS; ++k) {
        angle[phase][k] = FromHalf(taps.angle[phase][k / 2] >> k % 2 * 16);
      }
    }
  }
};

// `steps` is the place of the first tap, in phases. Samples outside [0, count) are zero.
template <int Taps>
float Interpolate(const float (&table)[HAL_PHASES][Taps], int64_t steps, const float *samples,
                  int64_t count, int64_t stride = 1) {
  const int64_t first = steps >> HAL_PHASE_BITS;
  float sum = 0;
  for (int64_t n = std::max<int64_t>(first, 0); n < std::min(first + Taps, count); ++n) {
    sum += table[steps & (HAL_PHASES - 1)][n - first] * samples[n * stride];
  }
  return sum;
}

void Peak(const Job &job) {
  for (int64_t n = 0; n < int64_t{job.batch.views.count} * job.batch.rows.count * job.columns;
       ++n) {
    *job.peak = std::max(*job.peak, std::abs(job.batch.plain[n]));
  }
}

void Rectify(const Job &job) {
  const Filters filters(*job.taps);
  const hal_range band = job.batch.rows, rows = job.batch.rectified_rows;
  const auto steps = [](double x) { return std::llround((x - 5) * HAL_PHASES); };
  const double scale = cone_hal_cuda_hierarchical_scale(&job);
  std::vector<float> column(band.count);
  for (int view = 0; view < job.batch.views.count; ++view) {
    for (int u = 0; u < job.cells[0] * HAL_CUDA_CELL; ++u) {
      const hal_column_line line = cone_hal_column_line(&job.views[view], u);
      for (int row = 0; row < band.count; ++row) {
        column[row] = Interpolate(
            filters.rectify, steps(line.i[0] + line.i[1] * (band.first + row)),
            job.batch.plain + (int64_t{view} * band.count + row) * job.columns, job.columns);
      }
      for (int row = 0; row < job.cells[1] * HAL_CUDA_CELL; ++row) {
        const double c = line.c[0] + line.c[1] * (rows.first + row);
        const double j = (line.jc[0] + line.jc[1] * (rows.first + row)) / c - band.first;
        const bool is_pixel = u < job.hierarchy.size[0] && row < rows.count;
        job.rectified[cone_hal_cuda_rectified_index(&job, view, u, row)] =
            is_pixel ? ToHalf(Interpolate(filters.rectify, steps(j), column.data(), band.count) *
                              scale / (c * c))
                     : 0;
      }
    }
  }
}

void Sights(const Job &job) {
  for (int block = 0; block < job.blocks.count; ++block) {
    for (int item = 0; item < cone_hal_cuda_sight_items(&job); ++item) {
      cone_hal_cuda_find_sight(&job, block, item);
    }
  }
}

hal_range CoarseRange(const Job &job, int block) {
  const hal_cuda_sight *sights = job.sights + int64_t{block} * job.batch.views.count;
  return cone_hal_cuda_coarse_range(&job, sights[0].place, sights[job.batch.views.count - 1].place);
}

uint16_t &Coarse(const Job &job, int block, int number, int sample, int row) {
  const int64_t pair = (int64_t{block} * job.most_coarse + number) * Pairs(job) + sample / 2;
  return reinterpret_cast<uint16_t *>(job.coarse + pair * job.pitch + row)[sample % 2];
}

void Resample(const Job &job) {
  const Filters filters(*job.taps);
  const int views = job.batch.views.count, width = job.hierarchy.size[0],
            height = job.cells[1] * HAL_CUDA_CELL;
  const int samples = 2 * Pairs(job), rows = job.row_tiles.count * HAL_CUDA_RESAMPLE_ROWS;
  const int first_row = job.row_tiles.first * HAL_CUDA_RESAMPLE_ROWS;
  const auto steps = [](int64_t place, int64_t step, int count) {
    constexpr int kFiner = 1 << (HAL_CUDA_STEP_BITS - HAL_CUDA_PLACE_BITS);
    return (place * kFiner + step * count) >> (HAL_CUDA_STEP_BITS - HAL_PHASE_BITS);
  };
  std::vector<float> pixels(static_cast<size_t>(views) * height * width), line(width);
  for (size_t n = 0; n < pixels.size(); ++n) {
    pixels[n] = FromHalf(job.rectified[cone_hal_cuda_rectified_index(
        &job, n / width / height, n % width, n / width % height)]);
  }
  for (int block = 0; block < job.blocks.count; ++block) {
    const hal_range range = CoarseRange(job, block);
    std::vector<float> sums(static_cast<size_t>(range.count) * rows * samples);
    for (int view = 0; view < views; ++view) {
      const hal_cuda_sight &sight = job.sights[int64_t{block} * views + view];
      const int place = cone_hal_cuda_place_in(range, sight.place);
      for (int t = 0; t < rows; ++t) {
        for (int u = 0; u < width; ++u) {
          line[u] =
              Interpolate(filters.space[1], steps(sight.v, sight.dv, first_row + t),
                          &pixels[static_cast<size_t>(view) * height * width + u], height, width);
        }
        for (int s = 0; s < samples; ++s) {
          const float value =
              Interpolate(filters.space[0], steps(sight.u, sight.du, s), line.data(), width);
          for (int j = 0; j < HAL_ANGLE_TAPS; ++j) {
            sums[((place / HAL_PHASES + j) * rows + t) * samples + s] +=
                filters.angle[place % HAL_PHASES][j] * sight.weight * value;
          }
        }
      }
    }
    for (size_t n = 0; n < sums.size(); ++n) {
      Coarse(job, block, n / samples / rows, n % samples, first_row + n / samples % rows) =
          ToHalf(sums[n]);
    }
  }
}

double SumCoarseViews(const Job &job, int block, double dx, double dy, int z) {
  const hal_hierarchy &h = job.hierarchy;
  double sum = 0;
  for (int number = CoarseRange(job, block).count - 1; number >= 0; --number) {
    const hal_coarse_view &view = job.coarse_views[int64_t{block} * job.most_coarse + number];
    const double depth = view.depth[0] * dx + view.depth[1] * dy, m = 1 / (1 + h.curvature * depth);
    const double s =
        cone_hal_window_centre(h.side) + m * (view.across[0] * dx + view.across[1] * dy);
    const double t =
        z - job.layer + job.apron + HAL_CENTRE_PHASE + (h.slope - h.curvature * z) * m * depth;
    for (int corner = 0; corner < 4; ++corner) {
      const int sample = static_cast<int>(s) + corner % 2, row = static_cast<int>(t) + corner / 2;
      sum += m * m * (1 - std::abs(s - sample)) * (1 - std::abs(t - row)) *
             FromHalf(Coarse(job, block, number, sample, row));
    }
  }
  return sum / cone_hal_cuda_hierarchical_scale(&job);
}

void Add(const Job &job) {
  const hal_slab &slab = job.slab;
  const int side = job.hierarchy.side, across = job.hierarchy.blocks[0];
  const int end = std::min(job.layer + HAL_CUDA_LAYER, slab.slices.first + slab.slices.count);
  for (int z = std::max(job.layer, slab.slices.first); z < end; ++z) {
    for (int y = 0; y < slab.size[1]; ++y) {
      for (int x = 0; x < slab.size[0]; ++x) {
        const int block = y / side * across + x / side - job.blocks.first;
        if (block < 0 || block >= job.blocks.count) {
          continue;
        }
        float &voxel = slab.data[x * slab.stride[0] + y * slab.stride[1] +
                                 (z - slab.slices.first) * slab.stride[2]];
        voxel = (slab.overwrite ? slab.background : voxel) +
                static_cast<float>(SumCoarseViews(job, block, x % side - (side - 1) / 2.0,
                                                  y % side - (side - 1) / 2.0, z));
      }
    }
  }
}

} // namespace

std::function<void()> BindHierarchicalKernel(const std::string &name, const void *parameters,
                                             CUcontext context) {
  const std::map<std::string, std::pair<void (*)(const Job &), bool>> kernels = {
      {"cone_hierarchical_peak", {Peak, false}},
      {"cone_hierarchical_rectify", {Rectify, false}},
      {"cone_hierarchical_sights", {Sights, true}},
      {"cone_hierarchical_resample", {Resample, true}},
      {"cone_hierarchical_add", {Add, true}}};
  return [kernel = kernels.at(name), context, job = *static_cast<const Job *>(parameters)] {
    kernel.first(OnHost(context, job, kernel.second));
  };
}

} // namespace fake_cuda
