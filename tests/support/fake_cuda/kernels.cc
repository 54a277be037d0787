// What the fake driver does in place of each kernel: the formulas of hal/work.h, in plain loops.
// The filter's kernels are plain C++, so their own code runs here, as a block of one thread.
#include <algorithm>
#include <cmath>
#include <vector>

#include "hal/correct.h"
#include "hal/cuda/backproject/kernels.h"
#include "hal/cuda/filter/rows.cuh"
#include "tests/support/fake_cuda/readings.h"
#include "tests/support/fake_cuda/state.h"

namespace fake_cuda {
namespace {

// A filtered batch. The scale of binary16 is the fake's own affair, since it both stores and loads.
class Filtered {
public:
  Filtered(CUcontext context, const hal_cuda_layout &layout) : layout_(layout) {
    const int64_t element = layout.format == HAL_CUDA_BINARY16 ? sizeof(_Float16) : sizeof(float);
    data_ = Strided(context, layout.data, {layout.columns, layout.rows.count, layout.view_count},
                    {1, layout.pitch, layout.view_stride}, element, "the filtered batch");
    if (layout.format == HAL_CUDA_BINARY16_PAIRS) {
      Reach(context, layout.data, -layout.pitch * element, 0, "the pairs before the first row");
      halves_ = 2;
    }
    if (layout.format != HAL_CUDA_FLOAT32) {
      int exponent = 0;
      std::frexp(*Array(context, layout.peak, 1, "the batch's peak"), &exponent);
      scale_ = std::ldexp(1.0, 8 - exponent);
    }
  }

  void Store(int view, int row, int column, double value) {
    const int64_t index = cone_hal_cuda_pixel_index(&layout_, view, row, column);
    if (layout_.format == HAL_CUDA_FLOAT32) {
      static_cast<float *>(data_)[index] = static_cast<float>(value);
    } else {
      static_cast<_Float16 *>(data_)[halves_ * index] = static_cast<_Float16>(value * scale_);
    }
  }

  // `j` is a row of the whole detector.
  double Bilinear(int view, double i, double j) const {
    j -= layout_.rows.first;
    if (!(i > -1 && i < layout_.columns && j > -1 && j < layout_.rows.count)) {
      return 0;
    }
    const int column = static_cast<int>(i + 1) - 1, row = static_cast<int>(j + 1) - 1;
    const double right = i - column, down = j - row;
    const auto along = [&](int line) {
      return (1 - right) * Pixel(view, line, column) + right * Pixel(view, line, column + 1);
    };
    return ((1 - down) * along(row) + down * along(row + 1)) / scale_;
  }

private:
  double Pixel(int view, int row, int column) const {
    if (column < 0 || column >= layout_.columns || row < 0 || row >= layout_.rows.count) {
      return 0;
    }
    const int64_t index = cone_hal_cuda_pixel_index(&layout_, view, row, column);
    return layout_.format == HAL_CUDA_FLOAT32
               ? static_cast<const float *>(data_)[index]
               : static_cast<float>(static_cast<const _Float16 *>(data_)[halves_ * index]);
  }

  hal_cuda_layout layout_;
  void *data_;
  double scale_ = 1;
  int halves_ = 1; // in an element of binary16; the fake uses only the first
};

template <class Visit> void ForEachVoxel(CUcontext context, const hal_slab &slab, Visit visit) {
  auto *data = static_cast<float *>(Strided(context, slab.data,
                                            {slab.size[0], slab.size[1], slab.slices.count},
                                            slab.stride, sizeof(float), "the slab"));
  for (int z = 0; z < slab.slices.count; ++z) {
    for (int y = 0; y < slab.size[1]; ++y) {
      for (int x = 0; x < slab.size[0]; ++x) {
        visit(x, y, slab.slices.first + z,
              data[x * slab.stride[0] + y * slab.stride[1] + z * slab.stride[2]]);
      }
    }
  }
}

void Backproject(CUcontext context, const hal_cuda_backproject_parameters &job) {
  const Filtered filtered(context, job.filtered);
  const hal_view *views = Array(context, job.views, job.filtered.view_count, "the views");
  ForEachVoxel(context, job.slab, [&](int x, int y, int z, float &voxel) {
    double sum = 0;
    for (int view = 0; view < job.filtered.view_count; ++view) {
      const auto times = [&](const double *row) {
        return row[0] * x + row[1] * y + row[2] * z + row[3];
      };
      const double *matrix = views[view].matrix;
      const double inverse = 1 / times(matrix + 8);
      const double value =
          filtered.Bilinear(view, times(matrix) * inverse, times(matrix + 4) * inverse);
      sum += value == 0 ? 0 : value * inverse * inverse;
    }
    voxel = (job.slab.overwrite ? job.slab.background : voxel) + static_cast<float>(sum);
  });
}

void MaskField(CUcontext context, const hal_cuda_mask_parameters &job) {
  ForEachVoxel(context, job.slab, [&](int x, int y, int z, float &voxel) {
    if (job.everything || !cone_hal_in_field(&job.field, x, y, z)) {
      voxel = job.slab.background;
    }
  });
}

// Only kernels whose own code runs here read the borders, and those take float32.
void ClearBorders(CUcontext context, const hal_cuda_border_parameters &job) {
  const int64_t row = int64_t{job.images.chunks} * HAL_CUDA_CHUNK_BYTES;
  const int64_t view = row * job.images.rows;
  char *data = Array(context, static_cast<char *>(job.images.data), view * job.view_count, "views");
  for (int k = 1; k <= job.view_count && job.format == HAL_CUDA_FLOAT32; ++k) {
    std::fill(data + k * view - HAL_CUDA_BORDER * row, data + k * view, 0);
  }
}

int64_t PixelCount(const hal_cuda_layout &layout) {
  return int64_t{layout.columns} * layout.rows.count * layout.view_count;
}

void LoadPeak(CUcontext context, const hal_cuda_load_parameters &job) {
  const float *plain = Array(context, job.plain, PixelCount(job.filtered), "the plain batch");
  float &peak = *Array(context, job.filtered.peak, 1, "the batch's peak");
  for (int64_t k = 0; k < PixelCount(job.filtered); ++k) {
    peak = std::max(peak, std::abs(plain[k]));
  }
}

void LoadBatch(CUcontext context, const hal_cuda_load_parameters &job) {
  const float *plain = Array(context, job.plain, PixelCount(job.filtered), "the plain batch");
  Filtered filtered(context, job.filtered);
  for (int view = 0; view < job.filtered.view_count; ++view) {
    for (int row = 0; row < job.filtered.rows.count; ++row) {
      for (int column = 0; column < job.filtered.columns; ++column) {
        filtered.Store(view, row, column, *plain++);
      }
    }
  }
}

struct OneThread {
  static int Rank() { return 0; }

  static int Size() { return 1; }

  static void Sync() {}

  template <class T> static T Load(const T *value) { return *value; }

  static void Add(unsigned long long *count, int more) { *count += more; }
};

hal_cuda_ramp_parameters OnHost(CUcontext context, hal_cuda_ramp_parameters job) {
  const int views = job.filtered.view_count;
  FollowReadings(context, job.corrections, job.raw, views);
  Follow(context, job.views, views, "the views");
  int64_t rows = 0;
  for (int view = 0; view < views; ++view) {
    rows = std::max<int64_t>(rows, job.views[view].redundancy_row + 1);
  }
  Follow(context, job.redundancy, rows * job.corrections.columns, "the redundancy weights");
  Follow(context, job.counts, 1, "the counts");
  Follow(context, job.taper, job.padding, "the taper");
  Follow(context, job.transform.twiddles, 2 * int64_t{job.transform.length}, "the twiddles");
  Follow(context, job.transform.spectrum, job.transform.length, "the spectrum");
  Follow(context, job.peak, 1, "the batch's peak");
  return job;
}

void FilterPeak(CUcontext context, const hal_cuda_ramp_parameters &parameters) {
  const hal_cuda_ramp_parameters job = OnHost(context, parameters);
  for (int item = job.first_item; item < job.end_item; ++item) {
    *job.peak = std::max(*job.peak, job.gain * conebeam::cuda::PeakOfPair(OneThread(), job, item));
  }
}

void FilterRamp(CUcontext context, const hal_cuda_ramp_parameters &parameters) {
  const hal_cuda_ramp_parameters job = OnHost(context, parameters);
  Filtered filtered(context, job.filtered);
  std::vector<hal_cuda_complex> row(cone_hal_cuda_spread(job.transform.length), {NAN, NAN});
  for (int item = job.first_item; item < job.end_item; ++item) {
    conebeam::cuda::RampPair(OneThread(), job, item, row.data(),
                             [&](auto... pixel) { filtered.Store(pixel...); });
  }
}

void FilterSmooth(CUcontext context, const hal_cuda_smooth_parameters &parameters) {
  hal_cuda_smooth_parameters job = parameters;
  const int64_t reach = (job.radius + 2 * HAL_CUDA_SMOOTHED_ROWS) * int64_t{sizeof(float)};
  job.taps = static_cast<float *>(Reach(context, job.taps, -reach, reach, "the smoothing taps"));
  job.ramped.data = Array(context, static_cast<float *>(job.ramped.data), PixelCount(job.ramped),
                          "the ramped batch");
  Filtered filtered(context, job.filtered);
  for (int64_t item = job.first_item; item < job.end_item; ++item) {
    conebeam::cuda::Smooth(OneThread(), job, item,
                           [&](auto... pixel) { filtered.Store(pixel...); });
  }
}

} // namespace

std::function<void()> BindKernel(const std::string &name, const void *parameters,
                                 CUcontext context) {
  const auto begins = [&](const char *prefix) { return name.rfind(prefix, 0) == 0; };
  if (begins("cone_backproject_")) {
    return Bind(Backproject, parameters, context);
  }
  if (begins("cone_hierarchical_")) {
    return BindHierarchicalKernel(name, parameters, context);
  }
  if (begins("cone_project_")) {
    return BindProjectorKernel(name, parameters, context);
  }
  if (begins("cone_motion_")) {
    return BindMotionKernel(name, parameters, context);
  }
  if (begins("cone_clear_borders")) {
    return Bind(ClearBorders, parameters, context);
  }
  if (name == "cone_transpose_step") {
    return BindTransposeKernel(parameters, context);
  }
  if (begins("cone_filter_peak")) {
    return Bind(FilterPeak, parameters, context);
  }
  if (begins("cone_filter_ramp")) {
    return Bind(FilterRamp, parameters, context);
  }
  if (begins("cone_filter_smooth")) {
    return Bind(FilterSmooth, parameters, context);
  }
  if (begins("cone_mask_field")) {
    return Bind(MaskField, parameters, context);
  }
  if (begins("cone_vector_")) {
    return BindVectorKernel(parameters, context);
  }
  if (begins("cone_load_peak")) {
    return Bind(LoadPeak, parameters, context);
  }
  if (begins("cone_load_batch")) {
    return Bind(LoadBatch, parameters, context);
  }
  return [] {};
}

} // namespace fake_cuda
