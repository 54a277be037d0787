// The backprojection stage against its definition in hal/work.h. Matrices are written directly, to
// put them at the limits of each path.
#include <array>
#include <limits>

#include <sys/mman.h>

#include "tests/hal/cpu/fixture.h"

namespace conebeam::test {
namespace {

// Of the largest voxel, at the worst voxel, on white noise.
constexpr double kTolerance = 1e-4;

using Size = std::array<int32_t, 3>;

// How a view sees the volume, in pixels a voxel at its centre.
struct Sight {
  double across = 1;
  double along = 1;
  double drift = 0;       // of the column along z
  double perspective = 0; // change of w from one voxel to the next towards the detector
  double lean = 0;        // change of w along z
};

// On every path, float places a voxel to the tolerance only in a shadow of some hundreds of rows.
int32_t SlicesWithinFloat(int32_t slices, double step) {
  return std::abs(step) > 20 ? std::min(slices, 16) : slices;
}

struct Problem {
  Size size;
  int32_t columns, rows;
  std::vector<hal_view> views;
  std::vector<float> pixels;

  int64_t Voxels() const { return int64_t{size[0]} * size[1] * size[2]; }

  double Pixel(size_t view, double i, double j) const {
    const bool inside = i >= 0 && i < columns && j >= 0 && j < rows;
    return inside
               ? pixels[(view * rows + static_cast<size_t>(j)) * columns + static_cast<size_t>(i)]
               : 0;
  }

  double Voxel(double x, double y, double z) const {
    double sum = 0;
    for (size_t view = 0; view < views.size(); ++view) {
      const double *m = views[view].matrix;
      const double w = m[8] * x + m[9] * y + m[10] * z + m[11];
      if (w == 0) {
        continue;
      }
      const double u = (m[0] * x + m[1] * y + m[2] * z + m[3]) / w;
      const double v = (m[4] * x + m[5] * y + m[6] * z + m[7]) / w;
      const double i = std::floor(u);
      const double j = std::floor(v);
      sum +=
          ((i + 1 - u) * ((j + 1 - v) * Pixel(view, i, j) + (v - j) * Pixel(view, i, j + 1)) +
           (u - i) * ((j + 1 - v) * Pixel(view, i + 1, j) + (v - j) * Pixel(view, i + 1, j + 1))) /
          (w * w);
    }
    return sum;
  }

  std::vector<double> Expected() const {
    std::vector<double> volume;
    for (int32_t z = 0; z < size[2]; ++z) {
      for (int32_t y = 0; y < size[1]; ++y) {
        for (int32_t x = 0; x < size[0]; ++x) {
          volume.push_back(Voxel(x, y, z));
        }
      }
    }
    return volume;
  }

  hal_slab Slab(float *data, hal_range slices) const {
    return {data, {1, size[0], int64_t{size[0]} * size[1]}, {size[0], size[1]}, slices, 1, 0};
  }
};

class CpuBackprojector : public KernelTest {
protected:
  // The volume's centre falls within a pixel of the detector's, unless it is moved by `rise` rows.
  hal_view MakeView(const Problem &problem, const Sight &sight, double rise = 0) {
    const double angle = Between(0, 7);
    const double c = std::cos(angle);
    const double s = std::sin(angle);
    const double steps[3][3] = {{sight.across * c, sight.across * s, sight.drift},
                                {-sight.drift * c, -sight.drift * s, sight.along},
                                {-sight.perspective * s, sight.perspective * c, sight.lean}};
    const double centre[3] = {problem.columns / 2.0 - Between(0, 1),
                              problem.rows / 2.0 - Between(0, 1) + rise, 1};
    hal_view view{};
    for (size_t row = 0; row < 3; ++row) {
      double *const m = view.matrix + 4 * row;
      m[3] = centre[row];
      for (size_t axis = 0; axis < 3; ++axis) {
        m[axis] = steps[row][axis] + (row < 2 ? centre[row] * steps[2][axis] : 0);
        m[3] -= m[axis] * (problem.size[axis] - 1) / 2;
      }
    }
    return view;
  }

  Problem MakeProblem(Size size, int32_t columns, int32_t rows, const std::vector<Sight> &sights) {
    Problem problem{size, columns, rows, {}, {}};
    for (const Sight &sight : sights) {
      problem.views.push_back(MakeView(problem, sight));
    }
    problem.pixels = Noise(int64_t{columns} * rows * static_cast<int64_t>(sights.size()));
    return problem;
  }

  // One view for each way through the kernels.
  Problem MakeMixedProblem(Size size) {
    return MakeProblem(size, 30, 150,
                       {{1, 1, 0, 2e-3},
                        {1, -2.5, 0, 2e-3},
                        {1, -1, 0.02, 2e-3, 1e-5},
                        {1, 2.5, -0.02, 2e-3, 1e-5},
                        {1, -7, 0, 1e-3},
                        {1, 1, 0.1, 2e-3, 1e-3},
                        {1, 1, 0.5, 2e-3, 1e-3}});
  }

  static Backprojector Prepare(hal_device *device, const Problem &problem) {
    hal_backprojector_setup setup{};
    setup.columns = problem.columns;
    setup.rows = setup.max_rows = problem.rows;
    std::copy(problem.size.begin(), problem.size.end(), setup.size);
    setup.kernel = GetParam();
    setup.max_views = static_cast<int32_t>(problem.views.size());
    return MakeBackprojector(device, setup);
  }

  static cone_status Add(hal_backprojector *backprojector, const Problem &problem, hal_range band,
                         const hal_slab &slab) {
    const hal_batch batch{problem.views.data(), problem.views.data(),
                          static_cast<int32_t>(problem.views.size()), band};
    std::vector<float> plain;
    for (int64_t view = 0; view < batch.view_count; ++view) {
      const auto first =
          problem.pixels.begin() + (view * problem.rows + band.first) * problem.columns;
      plain.insert(plain.end(), first, first + int64_t{band.count} * problem.columns);
    }
    const cone_status status =
        cone_hal_cpu.backproject->load(backprojector, &batch, plain.data(), nullptr);
    return status != CONE_OK ? status
                             : cone_hal_cpu.backproject->run(backprojector, &batch, &slab, nullptr);
  }

  static void AddAll(const Problem &problem, const hal_slab &slab, int32_t threads = 1) {
    const Device device = OpenCpu(threads);
    EXPECT_EQ(Add(Prepare(device.get(), problem).get(), problem, {0, problem.rows}, slab), CONE_OK);
  }

  static std::vector<float> Backproject(const Problem &problem, int32_t threads = 1) {
    std::vector<float> volume(problem.Voxels(), std::numeric_limits<float>::quiet_NaN());
    AddAll(problem, problem.Slab(volume.data(), {0, problem.size[2]}), threads);
    return volume;
  }

  static double Error(const Problem &problem) {
    return WorstError(Backproject(problem), problem.Expected());
  }
};

TEST_P(CpuBackprojector, HandlesSizesAroundTilesAndVectors) {
  for (const Size &size : {Size{1, 1, 1}, Size{15, 2, 63}, Size{16, 1, 64}, Size{17, 1, 65},
                           Size{1, 17, 127}, Size{2, 16, 129}, Size{33, 15, 1}, Size{9, 17, 3},
                           Size{17, 2, 4}, Size{9, 3, 7}, Size{7, 3, 17}, Size{3, 33, 9}}) {
    EXPECT_LT(Error(MakeMixedProblem(size)), kTolerance) << testing::PrintToString(size);
  }
}

TEST_P(CpuBackprojector, HandlesEveryRowStepRisingOrFalling) {
  // One load serves up to 2 rows a voxel, and two shifted ones up to 2 + 2 / (lanes - 1). Each
  // doubling of the parts of a vector then about doubles the step, up to 2 (lanes - 1).
  for (const double step :
       {0.0,   1e-3,  0.3,  1.0,  1.97, 1.998, 2.0,  2.001, 2.133, 2.135, 2.285, 2.287,
        2.666, 2.668, 3.0,  3.7,  3.99, 4.0,   4.25, 4.3,   4.66,  5.3,   6.0,   8.0,
        9.0,   9.3,   9.95, 10.0, 13.0, 13.9,  14.0, 27.0,  29.9,  30.0}) {
    const int32_t slices = SlicesWithinFloat(40, step);
    const Problem problem = MakeProblem(
        {9, 2, slices}, 14, static_cast<int32_t>(slices * step) + 3,
        {{1, step}, {1, -step}, {1, step, 0.01}, {1, -step, 0.01, 1e-4}, {1, step, 0, 5e-3}});
    EXPECT_LT(Error(problem), kTolerance) << step;
  }
}

TEST_P(CpuBackprojector, HandlesTheStepsAtWhichLoadsAreShared) {
  // One start serves a tilted run up to 1.33 rows a voxel with four lanes, and 1.85 with eight.
  // With eight, coarse voxels keep to the halves of a load from about 4 to 12 rows a voxel.
  for (int k = 0; k < 120; ++k) {
    const double step = (k % 2 ? Between(0.3, 1.9) : Between(4, 12.5)) * OneOf({-1, 1});
    const Sight sight{1, step, k % 2 ? OneOf({0.01, 0.06, 0.13}) : 0, OneOf({0.0, 2e-3})};
    // Shadows end within the zeros around the detector, or just beyond them.
    const auto rows = static_cast<int32_t>(std::abs(step) * 24) - OneOf({-3, 40, 118, 130});
    const Problem problem = MakeProblem({16, 3, 24}, 20, std::max(rows, 9), {sight, sight});
    EXPECT_LT(Error(problem), kTolerance) << step;
  }
}

TEST_P(CpuBackprojector, HandlesEveryDriftAndLean) {
  // The tilted path ends at a drift of 1.99 / 15, or 1.99 / 7 with four lanes. From half of that
  // on, a run can cross two columns.
  for (const double drift :
       {1e-7, 2e-7, 1e-5, 1e-3, 0.065, 0.067, 0.1326, 0.1328, 0.143, 0.284, 0.285, 2.0}) {
    const Problem problem = MakeProblem(
        {9, 2, 64}, 40, 90,
        {{1, 1, drift}, {1, -1.2, -drift}, {1, 2.4, drift}, {1, 1, 0, 1e-3, drift / 200}});
    EXPECT_LT(Error(problem), kTolerance) << drift;
  }
}

TEST_P(CpuBackprojector, HandlesRandomViewsAtTheLimitsOfThePaths) {
  const auto near = [&](std::initializer_list<double> limits) {
    return OneOf(limits) * Between(0.95, 1.05) * OneOf({-1, 1});
  };
  for (int k = 0; k < 150; ++k) {
    Sight sight{OneOf({0.4, 1.0, 2.5}), near({1, 2, 4, 4.3, 8, 9.3, 14, 28})};
    sight.perspective = OneOf({0.0, 2e-4, 2e-3});
    if (k % 3) {
      sight.drift = near({1e-3, 1 / 15.0, 2 / 15.0, 2 / 7.0});
      // One lean serves a tile while lean x perspective x step is under about 2e-8.
      sight.lean = near({0, 2e-8 / 2e-4 / std::abs(sight.along), 2e-5, 1e-3});
    }
    const Size size{OneOf({5, 16, 18}), OneOf({2, 6}),
                    SlicesWithinFloat(OneOf({5, 20, 40}), sight.along)};
    // The detector is often smaller than the shadow, so that parts of a vector miss it.
    const auto rows = static_cast<int32_t>(std::abs(sight.along) * size[2] * Between(0.3, 1.1));
    const Problem problem = MakeProblem(size, OneOf({4, 20}), rows + 2, {sight, sight});
    EXPECT_LT(Error(problem), kTolerance) << k;
  }
}

TEST_P(CpuBackprojector, GivesCoarseSlicesTheSameBitsForAnySlabsAndBands) {
  const Problem problem =
      MakeProblem({17, 3, 70}, 24, 600, {{1, 8}, {1, 8, 0.05}, {1, 8, 0.1, 0, 1e-5}});
  const Device device = OpenCpu(2);
  const Backprojector backprojector = Prepare(device.get(), problem);
  std::vector<float> pieces(problem.Voxels());
  for (const hal_range slices : {hal_range{0, 3}, {3, 8}, {11, 30}, {41, 28}, {69, 1}}) {
    // Slice z is seen within 4 rows of 24 + 8 z.
    const hal_slab slab = problem.Slab(&pieces[size_t{17} * 3 * slices.first], slices);
    ASSERT_EQ(
        Add(backprojector.get(), problem, {8 * slices.first + 19, 8 * slices.count + 3}, slab),
        CONE_OK);
  }
  EXPECT_TRUE(pieces == Backproject(problem));
}

TEST_P(CpuBackprojector, TakesAllBeyondTheDetectorAsZero) {
  for (const int32_t rows : {1, 2, 31, 32, 33, 64}) {
    for (const int32_t columns : {1, 5}) {
      const Problem problem = MakeProblem({17, 2, 90}, columns, rows,
                                          {{1, 1.9},
                                           {1, -3.8},
                                           {1, 3.8, 0.05},
                                           {1, -1, 0.05},
                                           {1, 1, 0.13},
                                           {1, 8},
                                           {1, -8, 0.1},
                                           {1, 1, 0.4}});
      EXPECT_LT(Error(problem), kTolerance) << columns << " x " << rows;
    }
  }
}

TEST_P(CpuBackprojector, HandlesVoxelsAtAndBehindTheSource) {
  Problem problem = MakeProblem({20, 3, 20}, 40, 40, {{}});
  // w = (x - 4) / 8, and the source is the voxel (4, 1, 10).
  const double matrix[12] = {2.5, 1, 0, -11, 2.5, 0, 1, -20, 0.125, 0, 0, -0.5};
  std::copy_n(matrix, 12, problem.views[0].matrix);
  EXPECT_LT(Error(problem), kTolerance);
}

TEST_P(CpuBackprojector, StaysExactFarFromTheOrigin) {
  const Problem problem = MakeProblem({1, 1, 20000}, 3, 30000, {{1, 1.4999}, {1, -1.4999, 1e-4}});
  EXPECT_LT(Error(problem), kTolerance);
}

TEST_P(CpuBackprojector, GivesTheSameBitsForAnyThreadsSlabsAndBands) {
  Problem problem = MakeProblem({18, 17, 140}, 30, 230,
                                {{1, 1.5}, {1, 1.5, 0.02}, {1, 1.5, 0.12}, {1, 1.5, 0.4}});
  const std::vector<float> whole = Backproject(problem);
  EXPECT_TRUE(Backproject(problem, 3) == whole);

  const Device device = OpenCpu(2);
  const Backprojector backprojector = Prepare(device.get(), problem);
  std::vector<float> pieces(whole.size());
  for (const hal_range slices : {hal_range{0, 1}, {1, 70}, {71, 5}, {76, 52}, {128, 12}}) {
    // Slice z is seen within 7 rows of 115 + 1.5 (z - 69.5).
    const int32_t first = slices.first * 3 / 2 + 3;
    const hal_range band{first, std::min(slices.count * 3 / 2 + 16, problem.rows - first)};
    const hal_slab slab = problem.Slab(&pieces[size_t{18} * 17 * slices.first], slices);
    ASSERT_EQ(Add(backprojector.get(), problem, band, slab), CONE_OK);
  }
  EXPECT_TRUE(pieces == whole);
}

TEST_P(CpuBackprojector, WritesOnlyItsVoxelsWithAnyStrides) {
  const Problem problem = MakeMixedProblem({19, 2, 21});
  const std::vector<float> packed = Backproject(problem);
  using Strides = std::array<int64_t, 3>;
  for (const Strides &stride : {Strides{1, 500, 23}, Strides{23, -500, 1}, Strides{-1, 20, -45},
                                Strides{4, 2, 90}, Strides{50, 22, -1}}) {
    std::vector<float> memory(4001, 7);
    std::vector<float> expected = memory;
    hal_slab slab = problem.Slab(&memory[2000], {0, 21});
    std::copy(stride.begin(), stride.end(), slab.stride);
    slab.background = -3;
    AddAll(problem, slab);
    slab.overwrite = 0;
    AddAll(problem, slab);
    for (int64_t k = 0; k < problem.Voxels(); ++k) {
      expected[2000 + k % 19 * stride[0] + k / 19 % 2 * stride[1] + k / 38 * stride[2]] =
          (packed[k] - 3) + packed[k];
    }
    EXPECT_TRUE(memory == expected) << testing::PrintToString(stride);
  }
}

TEST_P(CpuBackprojector, ReachesVoxelsBeyond32Bits) {
  const Problem problem = MakeMixedProblem({3, 1, 3});
  const int64_t stride = int64_t{1} << 31;
  const size_t bytes = (2 * stride + 3) * sizeof(float);
  void *const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    GTEST_SKIP() << "cannot reserve 16 GiB of addresses";
  }
  hal_slab slab = problem.Slab(static_cast<float *>(memory), {0, 3});
  slab.stride[2] = stride;
  AddAll(problem, slab);
  EXPECT_EQ(slab.data[2 * stride + 2], Backproject(problem).back());
  munmap(memory, bytes);
}

TEST_P(CpuBackprojector, MasksWhatIsOutsideTheField) {
  const Problem problem = MakeProblem({19, 18, 70}, 1, 1, {{}});
  const Device device = OpenCpu(2);
  const Backprojector backprojector = Prepare(device.get(), problem);
  std::vector<float> volume(size_t{19} * 18 * 6, 1);
  hal_slab slab = problem.Slab(volume.data(), {61, 6});
  slab.background = -5;
  const hal_field field{{1, 0, 0, -9, 0, 0, 1, 0, 0, 1, 0, -9}, 8.5, 61.5, 0, 65.5, 0};
  ASSERT_EQ(cone_hal_cpu.backproject->mask(backprojector.get(), &field, &slab, nullptr), CONE_OK);
  for (int k = 0; k < 19 * 18 * 6; ++k) {
    const int slice = k / (19 * 18);
    const int y = k / 19 % 18;
    const bool inside = std::hypot(k % 19 - 9, y - 9) < 8.5 && slice > 0 && slice < 5;
    ASSERT_EQ(volume[k], inside ? 1 : -5) << k;
  }
  ASSERT_EQ(cone_hal_cpu.backproject->mask(backprojector.get(), nullptr, &slab, nullptr), CONE_OK);
  EXPECT_TRUE(volume == std::vector<float>(volume.size(), -5));
}

TEST_P(CpuBackprojector, StopsWhenCancelledAndRunsAgain) {
  const Problem problem = MakeMixedProblem({5, 4, 3});
  int cancelled = 1;
  const Device device = OpenCpu(2, &cancelled);
  const Backprojector backprojector = Prepare(device.get(), problem);
  std::vector<float> volume(problem.Voxels());
  const hal_slab slab = problem.Slab(volume.data(), {0, 3});
  const hal_batch batch{problem.views.data(), problem.views.data(), 5, {0, problem.rows}};
  EXPECT_EQ(Add(backprojector.get(), problem, batch.rows, slab), CONE_CANCELLED);
  cancelled = 0;
  EXPECT_EQ(Add(backprojector.get(), problem, batch.rows, slab), CONE_OK);
  EXPECT_TRUE(volume == Backproject(problem));
  cancelled = 1;
  EXPECT_EQ(cone_hal_cpu.backproject->run(backprojector.get(), &batch, &slab, nullptr),
            CONE_CANCELLED);
  EXPECT_EQ(cone_hal_cpu.backproject->mask(backprojector.get(), nullptr, &slab, nullptr),
            CONE_CANCELLED);
}

INSTANTIATE_TEST_SUITE_P(Each, CpuBackprojector, AllKernels(), KernelName);

} // namespace
} // namespace conebeam::test
