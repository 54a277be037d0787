// Kernel choice is a pure function of the views and the device, so these tests need no GPU.
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "hal/cuda/backproject/backprojector.h"
#include "hal/cuda/backproject/choice.h"
#include "tests/support/scene.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

constexpr double kDegree = M_PI / 180;
constexpr int kHopperShared = 227 * 1024, kAdaShared = 99 * 1024, kTuringShared = 64 * 1024;

// A circular scan of a centred volume. The defaults are micro-CT at native resolution.
struct Job {
  int size[3] = {1024, 1024, 1024};
  int columns = 1024, rows = 1024;
  double magnification = 0.96; // pixels for a voxel, at the axis
  double distance = 4000;      // of the source, in voxels
  double in_plane = 0, out_of_plane = 0;
  double thickness = 1; // of a slice, in voxels
  double rising = 1;    // -1 if v falls with z
  cone_precision precision = CONE_PRECISION_MIXED;
  const char *kernel = nullptr;
  int shared_bytes = kHopperShared;
  int64_t memory = int64_t{80} << 30;
};

hal_view ViewOf(const Job &job, double angle) {
  const double sine = std::sin(angle), cosine = std::cos(angle);
  const double lean = std::sin(job.out_of_plane), stand = std::cos(job.out_of_plane);
  const double turn = std::sin(job.in_plane), keep = std::cos(job.in_plane);
  const double ray[] = {-cosine * stand, -sine * stand, lean}, across[] = {-sine, cosine, 0};
  const double up[] = {cosine * lean, sine * lean, stand};
  hal_view view{};
  double *m = view.matrix;
  m[3] = (job.columns - 1) / 2.0;
  m[7] = (job.rows - 1) / 2.0;
  m[11] = 1;
  for (int k = 0; k < 3; ++k) {
    m[8 + k] = ray[k] / job.distance;
    m[k] = job.magnification * (keep * across[k] + turn * up[k]) + m[3] * m[8 + k];
    m[4 + k] = job.rising * job.magnification * (keep * up[k] - turn * across[k]) + m[7] * m[8 + k];
  }
  for (int k = 2; k < 12; k += 4) {
    m[k] *= job.thickness;
  }
  for (int k = 0; k < 12; ++k) {
    m[k | 3] -= k % 4 < 3 ? m[k] * (job.size[k % 4] - 1) / 2 : 0;
  }
  return view;
}

struct Asked {
  explicit Asked(const Job &job) {
    constexpr int kViews = 72; // includes the diagonals, where a tile is widest
    for (int view = 0; view < kViews; ++view) {
      views.push_back(ViewOf(job, 360 * kDegree * view / kViews));
    }
    device.info.compute_major = 9;
    device.info.multiprocessors = 132;
    device.info.clock_khz = 1980000;
    device.info.total_memory = job.memory;
    device.info.shared_memory_per_block = job.shared_bytes;
    setup = {job.columns,   job.rows,   {job.size[0], job.size[1], job.size[2]},
             job.precision, job.kernel, views.data(),
             kViews};
    status = cone_hal_cuda_advise(&device, &setup, &advice, &error);
  }

  std::vector<hal_view> views;
  hal_device device{};
  hal_backprojector_setup setup{};
  hal_advice advice{};
  cone_error error{};
  cone_status status;
};

void Tilt(Job &job) {
  job.in_plane = 0.8 * kDegree;
  job.out_of_plane = 0.3 * kDegree;
}

void Nikon(Job &job) {
  job = {{1000, 1000, 1000}, 1000, 1000, 1.0, 2818.7, 0.3 * kDegree};
}

void Coarse(Job &job) {
  job = {{512, 512, 512}, 1248, 960, 2.34, 2000};
}

TEST(CudaKernelChoice, GoesByTheGeometryAndThePrecision) {
  const struct {
    const char *what;
    void (*change)(Job &);
    const char *mixed, *single;
  } cases[] = {
      {"upright", [](Job &) {}, "tensor", "tile"},
      {"v falls with z", [](Job &job) { job.rising = -1; }, "tensor", "tile"},
      {"parallel", [](Job &job) { job.distance = INFINITY; }, "tensor", "tile"},
      {"odd sizes", [](Job &job) { job = {{999, 1001, 1013}}; }, "tensor", "tile"},
      {"tilted", Tilt, "tile-half", "tile"},
      {"Nikon", Nikon, "tile-half", "tile"},
      {"coarse", Coarse, "general-half", "tile-coarse"},
      {"coarse and tilted", [](Job &job) { Coarse(job), Tilt(job); }, "tile-half-coarse",
       "tile-coarse"},
      {"thick slices",
       [](Job &job) { job = {{512, 512, 93}, 1024, 768, 2, 1957}, job.thickness = 4; },
       "general-half", "general"},
      {"a hair of tilt", [](Job &job) { job.in_plane = 1e-4; }, "tile-half", "tile"},
      {"leaning far", [](Job &job) { job.out_of_plane = 20 * kDegree; }, "tile-half", "tile"},
      {"a corner near the source", [](Job &job) { job.distance = 1100; }, "tile-half", "tile"},
      {"one slice", [](Job &job) { job.size[2] = job.rows = 1; }, "thin-half", "thin"},
      {"four slices", [](Job &job) { job.size[2] = job.rows = 4; }, "thin-half", "thin"},
      {"a preview", [](Job &job) { job = {{200, 200, 200}, 2000, 2000, 10, 600}; }, "sparse-half",
       "general"},
      {"Ada", [](Job &job) { job.shared_bytes = kAdaShared; }, "tensor", "tile"},
      {"Turing", [](Job &job) { job.shared_bytes = kTuringShared; }, "tile-half", "tile"},
      {"room for thin slabs only", [](Job &job) { job.memory = 400 << 20; }, "tile-half", "tile"},
  };

  for (const auto &test : cases) {
    SCOPED_TRACE(test.what);
    Job job;
    test.change(job);
    EXPECT_STREQ(Asked(job).advice.kernel, test.mixed);
    job.precision = CONE_PRECISION_SINGLE;
    const Asked single(job);
    EXPECT_STREQ(single.advice.kernel, test.single);
    EXPECT_EQ(single.advice.precision, CONE_PRECISION_SINGLE);
  }
}

TEST(CudaKernelChoice, SaysWhyAForcedKernelCannotDoTheJob) {
  const struct {
    const char *kernel;
    void (*change)(Job &);
    const char *reason;
  } cases[] = {
      {"texture", [](Job &) {}, "there are general, sparse-half,"},
      {"tile:sideways", [](Job &) {}, "there is no CUDA kernel"},
      {"tensor", Tilt, "is tilted"},
      {"tensor", Coarse, "too many pixels"},
      {"tensor", [](Job &job) { job.precision = CONE_PRECISION_SINGLE; }, "binary16"},
      {"tensor", [](Job &job) { job.shared_bytes = kTuringShared; }, "shared memory"},
      {"tensor", [](Job &job) { job.distance = 800; }, "source comes too close"},
  };

  for (const auto &test : cases) {
    Job job;
    test.change(job);
    job.kernel = test.kernel;
    const Asked asked(job);
    EXPECT_EQ(asked.status, CONE_UNSUPPORTED) << test.reason;
    EXPECT_THAT(asked.error.message, HasSubstr(test.kernel));
    EXPECT_THAT(asked.error.message, HasSubstr(test.reason));
  }
}

TEST(CudaKernelChoice, TakesReleasedNamesAndPathsForAnyGeometry) {
  const struct {
    const char *asked, *reported, *kernel;
    hal_cuda_path path;
  } cases[] = {
      {"general", "general", "general", HAL_CUDA_UPRIGHT},
      {"tile-upright", "tile-upright", "tile", HAL_CUDA_UPRIGHT},
      {"tile", "tile", "tile", HAL_CUDA_UPRIGHT},
      {"tile-leaning", "tile-leaning", "tile", HAL_CUDA_LEANING},
      {"tile-coarse", "tile-coarse", "tile-coarse", HAL_CUDA_UPRIGHT},
      {"tile-half", "tile-half", "tile-half", HAL_CUDA_UPRIGHT},
      {"tile-half-coarse", "tile-half-coarse", "tile-half-coarse", HAL_CUDA_UPRIGHT},
      {"general-half:level", "general-half", "general-half", HAL_CUDA_LEVEL},
      {"tile-half:fallback", "tile-half", "tile-half", HAL_CUDA_FALLBACK},
  };

  for (const auto &test : cases) {
    Job job;
    Tilt(job);
    job.distance = 600; // the source is inside the volume
    job.kernel = test.asked;
    const Asked asked(job);
    ASSERT_EQ(asked.status, CONE_OK) << asked.error.message;
    EXPECT_STREQ(asked.advice.kernel, test.reported);
    EXPECT_STREQ(cone_hal_cuda_advised_variant(&asked.advice)->name, test.kernel);
    EXPECT_EQ(cone_hal_cuda_advised_path(&asked.advice), test.path);
    EXPECT_GT(asked.advice.updates_per_call, 0);
  }
}

TEST(CudaKernelChoice, AViewUnlikeThePlannedOnesDoesNotFit) {
  Job job;
  Asked asked(job);
  const hal_cuda_variant *variant = cone_hal_cuda_advised_variant(&asked.advice);
  EXPECT_EQ(cone_hal_cuda_fit(variant, &asked.device.info, &asked.setup).objection, nullptr);
  Tilt(job);
  asked.views[17] = ViewOf(job, 1);
  EXPECT_NE(cone_hal_cuda_fit(variant, &asked.device.info, &asked.setup).objection, nullptr);
}

// The first and last element that a kernel may read for a tile, along one axis of the detector.
std::pair<int, int> Shadow(const hal_view &view, const hal_cuda_tiling &tiling, const int *first,
                           int axis) {
  double low = INFINITY, high = -INFINITY;
  for (int corner = 0; corner < 8; ++corner) {
    double pixel = view.matrix[4 * axis + 3], w = view.matrix[11];
    for (int k = 0; k < 3; ++k) {
      const double inset = k < 2 ? tiling.inset : 0;
      const double at = first[k] + (corner >> k & 1 ? tiling.tile[k] - 1 - inset : inset);
      pixel += view.matrix[4 * axis + k] * at;
      w += view.matrix[8 + k] * at;
    }
    low = std::min(low, pixel / w);
    high = std::max(high, pixel / w);
  }
  return {std::floor(low - (axis ? tiling.up_down : tiling.left) - HAL_CUDA_WINDOW_SLACK),
          std::floor(high + (axis ? tiling.up_down : tiling.right) + HAL_CUDA_WINDOW_SLACK)};
}

// Shared memory is sized for each batch. If that ever cost a tile its window, the batches would
// change the path. The tensor kernel has no other path, so all of its windows must fit.
TEST(CudaKernelChoice, WindowsHoldTheShadowsOfTheCornerTiles) {
  std::mt19937 random(4);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution<>(low, high)(random);
  };
  int checked = 0;
  for (int trial = 0; trial < 120; ++trial) {
    Job job{{int(between(1, 500)), int(between(1, 500)), int(between(1, 500))}, 400, 400};
    job.magnification = between(0.3, trial % 3 ? 1.2 : 2.8);
    job.distance = between(900, 5000);
    job.in_plane = trial % 2 * between(-0.1, 0.1);
    job.out_of_plane = trial % 4 == 1 ? between(-0.1, 0.1) : 0;
    job.kernel = trial % 3 == 0 ? "tile-half-coarse" : trial % 2 ? "tile-half" : "tensor";
    const Asked asked(job);
    if (asked.status != CONE_OK) {
      continue;
    }
    const hal_cuda_variant *variant = cone_hal_cuda_advised_variant(&asked.advice);
    const bool must_fit = variant->module == HAL_CUDA_TENSOR_MODULE;
    const hal_cuda_tiling &tiling = variant->tiling;
    const int rows = cone_hal_cuda_fit(variant, &asked.device.info, &asked.setup).window_rows;
    if (!must_fit && rows == tiling.rows) {
      continue;
    }
    ++checked;
    for (int item = 0; item < 8 * asked.setup.view_count; ++item) {
      int first[3];
      for (int k = 0; k < 3; ++k) {
        first[k] = item >> k & 1 ? (job.size[k] - 1) / tiling.tile[k] * tiling.tile[k] : 0;
      }
      const auto [left, right] = Shadow(asked.views[item / 8], tiling, first, 0);
      const auto [top, bottom] = Shadow(asked.views[item / 8], tiling, first, 1);
      ASSERT_TRUE(!must_fit || (right - left) * tiling.element_bytes <=
                                   (tiling.chunks - 1) * HAL_CUDA_CHUNK_BYTES);
      ASSERT_LT(bottom - top, rows) << variant->name << " in trial " << trial;
    }
  }
  EXPECT_GT(checked, 80);
}

} // namespace
} // namespace conebeam::test
