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
  double rising = 1; // -1 if v falls with z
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

void Cylinder(Job &job) {
  job = {{176, 176, 12}, 175, 175, 1.0, 617.4, 0.84 * kDegree};
}

TEST(CudaKernelChoice, GoesByTheGeometryAndThePrecision) {
  const struct {
    const char *what;
    void (*change)(Job &);
    const char *mixed, *single;
  } cases[] = {
      {"upright", [](Job &) {}, "tensor", "tile-upright"},
      {"v falls with z", [](Job &job) { job.rising = -1; }, "tensor", "tile-upright"},
      {"parallel", [](Job &job) { job.distance = INFINITY; }, "tensor", "tile-upright"},
      {"odd sizes", [](Job &job) { job = {{999, 1001, 1013}}; }, "tensor", "tile-upright"},
      {"tilted", Tilt, "tile-half", "tile-leaning"},
      {"Nikon", Nikon, "tile-half", "tile"},
      {"coarse", Coarse, "tile-half-coarse", "tile-coarse"},
      {"cylinder", Cylinder, "tile-half", "tile-coarse"},
      {"a hair of tilt", [](Job &job) { job.in_plane = 1e-4; }, "tile-half", "tile"},
      {"leaning far", [](Job &job) { job.out_of_plane = 8 * kDegree; }, "tile-leaning",
       "tile-leaning"},
      {"wide cone", [](Job &job) { job = {{256, 256, 1024}, 256, 1024, 0.9, 1500}; }, "tile-half",
       "tile-upright"},
      {"one slice", [](Job &job) { job.size[2] = job.rows = 1; }, "tile-half", "general"},
      {"very coarse", [](Job &job) { job.magnification = 6; }, "general", "general"},
      {"source inside", [](Job &job) { job.distance = 600; }, "general", "general"},
      {"Ada", [](Job &job) { job.shared_bytes = kAdaShared; }, "tensor", "tile-upright"},
      {"Turing", [](Job &job) { job.shared_bytes = kTuringShared; }, "tile-half", "tile-upright"},
      {"Nikon on Turing", [](Job &job) { Nikon(job), job.shared_bytes = kTuringShared; },
       "tile-half-coarse", "tile-coarse"},
      {"room for thin slabs only", [](Job &job) { job.memory = 400 << 20; }, "tile-half",
       "tile-upright"},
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
      {"texture", [](Job &) {}, "there are general, tile-upright, tile,"},
      {"tensor", Tilt, "is tilted"},
      {"tensor", Coarse, "too many pixels"},
      {"tensor", [](Job &job) { job.precision = CONE_PRECISION_SINGLE; }, "binary16"},
      {"tensor", [](Job &job) { job.shared_bytes = kTuringShared; }, "shared memory"},
      {"tile-upright", Nikon, "is tilted"},
      {"tile", Tilt, "out of its plane"},
      {"tile-half", [](Job &job) { job.distance = 800; }, "source comes too close"},
      {"tile-coarse", [](Job &job) { job.distance = 600; }, "source comes too close"},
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
    const Asked asked(job);
    const hal_cuda_variant *variant = cone_hal_cuda_advised_variant(&asked.advice);
    const hal_cuda_tiling &tiling = variant->tiling;
    const int rows = cone_hal_cuda_fit(variant, &asked.device.info, &asked.setup).window_rows;
    checked += rows > 0;
    for (int item = 0; rows > 0 && item < 8 * asked.setup.view_count; ++item) {
      int first[3];
      for (int k = 0; k < 3; ++k) {
        first[k] = item >> k & 1 ? (job.size[k] - 1) / tiling.tile[k] * tiling.tile[k] : 0;
      }
      const auto [left, right] = Shadow(asked.views[item / 8], tiling, first, 0);
      const auto [top, bottom] = Shadow(asked.views[item / 8], tiling, first, 1);
      ASSERT_LE((right - left) * tiling.element_bytes, (tiling.chunks - 1) * HAL_CUDA_CHUNK_BYTES);
      ASSERT_LT(bottom - top, rows) << variant->name << " in trial " << trial;
    }
  }
  EXPECT_GT(checked, 80);
}

} // namespace
} // namespace conebeam::test
