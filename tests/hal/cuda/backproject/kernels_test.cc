// Every backprojection kernel against the reference, on a real GPU. The views are white noise,
// which the ramp makes rougher still, so that a wrong pixel or fraction cannot hide.
#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <string>

#include "tests/support/scene.h"

namespace conebeam::test {
namespace {

constexpr double kDegree = M_PI / 180;
// Relative L2 errors. A texture, with its 8-bit fractions, is at 4.4e-3 on milder noise than this.
constexpr double kFloatError = 1e-4, kHalfError = 4e-3, kDirectHalfError = 2.5e-3,
                 kTensorError = 1e-3;
// No voxel may be further off than this many times that, as a share of the volume's RMS.
constexpr double kWorstVoxel = 12;

struct Kernel {
  const char *name;
  double error;
  double magnification; // pixels for a voxel; with the tilts, a case for its own fastest path
  double in_plane, out_of_plane;
  int slices; // of its tile
};

constexpr Kernel kKernels[] = {
    {"general", kFloatError, 4, 30 * kDegree, 15 * kDegree, 16},
    {"general-half", kDirectHalfError, 4, 30 * kDegree, 15 * kDegree, 16},
    {"thin", kFloatError, 4, 30 * kDegree, 15 * kDegree, 2},
    {"thin-half", kDirectHalfError, 4, 30 * kDegree, 15 * kDegree, 2},
    {"sparse-half", kDirectHalfError, 4, 30 * kDegree, 15 * kDegree, 16},
    {"tile", kFloatError, 1.1, 3 * kDegree, 0, 32},
    {"tile-coarse", kFloatError, 2.2, 3 * kDegree, 5 * kDegree, 16},
    {"tile-half", kHalfError, 1.1, 3 * kDegree, 0.4 * kDegree, 32},
    {"tile-half-coarse", kHalfError, 2.3, 3 * kDegree, 0.3 * kDegree, 32},
    {"tensor", kTensorError, 1.05, 0, 0, 128},
};

void PrintTo(const Kernel &kernel, std::ostream *stream) {
  *stream << kernel.name;
}

// Voxels of 1 mm, on a detector twice as far from the source as they are.
struct Shape {
  int64_t size[3] = {21, 37, 18}; // the second is along the rotation axis
  int64_t columns = 33, rows = 41, views = 7;
  double magnification = 1, distance = 1500, in_plane = 0, out_of_plane = 0;
  double thickness = 1; // of a slice
};

Scan ScanOf(const Shape &shape) {
  Scan scan;
  scan.first = {shape.distance,     2 * shape.distance, 45 * kDegree,
                shape.out_of_plane, shape.in_plane,     {0, 0},
                {0.3, -0.7}};
  scan.views = shape.views;
  const double pitch = 2 / shape.magnification;
  scan.detector = cone_detector_centred(shape.columns, shape.rows, pitch, pitch);
  scan.grid = cone_grid_centred(shape.size[0], shape.size[1], shape.size[2], 1);
  scan.grid.spacing[1] *= shape.thickness;
  scan.grid.origin[1] *= shape.thickness;
  return scan;
}

class CudaKernel : public testing::TestWithParam<Kernel> {
protected:
  void SetUp() override {
    cone_error error;
    if (cone_device_check(CONE_DEVICE_AUTO, nullptr, &error) != CONE_OK) {
      CONE_SKIP_GPU_TEST(error.message);
    }
    device_ = Open(cone_hal_cuda, OptionsFor(CONE_DEVICE_AUTO)); // keeps the context alive
    if (!Accepts(Noise(ScanOf(Typical())))) {
      ASSERT_LT(device_->info.shared_memory_per_block, 96 * 1024);
      CONE_SKIP_GPU_TEST("the device has too little shared memory for this kernel");
    }
  }

  double Between(double low, double high) {
    return std::uniform_real_distribution<>(low, high)(random_);
  }

  static Shape Typical() {
    Shape shape;
    shape.magnification = GetParam().magnification;
    shape.in_plane = GetParam().in_plane;
    shape.out_of_plane = GetParam().out_of_plane;
    return shape;
  }

  Scene Noise(const Scan &scan, float scale = 1) {
    Scene scene(CONE_HARDWARE_CUDA, scan);
    std::generate(scene.pixels.begin(), scene.pixels.end(), [&] { return scale * Between(-1, 1); });
    scene.settings.kernel = GetParam().name;
    scene.settings.precision = CONE_PRECISION_MIXED;
    scene.settings.short_scan_gap = 360 * kDegree; // however few the views, all of each counts
    scene.settings.displaced_detector = 0;
    return scene;
  }

  static bool Accepts(const Scene &scene) {
    cone_fdk_report report;
    return cone_fdk_plan(scene.geometry.get(), &scene.scan.detector, &scene.scan.grid,
                         &scene.settings, &report, nullptr) == CONE_OK;
  }

  static void ExpectClose(const Floats &actual, const Floats &expected) {
    ASSERT_EQ(actual.size(), expected.size());
    double errors = 0, values = 0, worst = 0;
    for (size_t k = 0; k < actual.size(); ++k) {
      const double error = double{actual[k]} - expected[k];
      errors += error * error;
      values += double{expected[k]} * expected[k];
      worst = std::max(worst, std::abs(error));
    }
    ASSERT_GT(values, 0);
    const auto seen = std::count_if(expected.begin(), expected.end(), [](float v) { return v; });
    EXPECT_LT(std::sqrt(errors / values), GetParam().error);
    EXPECT_LT(worst / std::sqrt(values / seen), kWorstVoxel * GetParam().error);
  }

  // A few voxels say little about an RMS error, so a small volume is made from several draws.
  void ExpectRight(Scene scene) {
    constexpr size_t kFewestValues = 1000;
    scene.projections.data = scene.pixels.data();
    const FilterHandle filter = scene.Create();
    Floats actual, expected;
    while (filter && expected.size() < kFewestValues) {
      const Floats ours = scene.Update(filter.get()), reference = scene.Reference();
      actual.insert(actual.end(), ours.begin(), ours.end());
      expected.insert(expected.end(), reference.begin(), reference.end());
      std::shuffle(scene.pixels.begin(), scene.pixels.end(), random_);
    }
    ExpectClose(actual, expected);
  }

  // That kernel alone refuses some jobs.
  void ExpectRightUnlessTensor(const Scene &scene) {
    if (GetParam().name != std::string("tensor") || Accepts(scene)) {
      ExpectRight(scene);
    }
  }

  std::mt19937 random_{7};
  DeviceHandle device_{nullptr, nullptr};
};

TEST_P(CudaKernel, AgreesOnRandomGeometriesAndSizes) {
  const Kernel &kernel = GetParam();
  const int64_t sides[] = {1, 7, 15, 16, 17, 33};
  const int64_t depths[] = {1, kernel.slices - 1, kernel.slices, kernel.slices + 1,
                            2 * kernel.slices + 3};
  for (int trial = 0; trial < 20; ++trial) {
    SCOPED_TRACE(trial);
    Shape shape{{sides[trial % 6], depths[trial % 5], sides[(trial + 3 + trial / 6) % 6]}};
    shape.magnification = Between(0.3, 1) * kernel.magnification;
    shape.columns = Between(16, 70);
    shape.rows = 12 + Between(0.6, 1.2) * shape.size[1] * shape.magnification;
    shape.views = Between(3, 20);
    shape.distance = Between(1500, 4000);
    shape.in_plane = Between(-1, 1) * kernel.in_plane + trial % 2 * M_PI; // v falls or rises
    shape.out_of_plane = Between(-1, 1) * kernel.out_of_plane;
    Scan scan = ScanOf(shape);
    scan.first.gantry_angle = Between(0, 2 * M_PI);
    if (trial % 7 == 3) { // a parallel beam
      scan.first.source_to_detector = 0;
      scan.detector = cone_detector_centred(shape.columns, shape.rows, 1 / shape.magnification,
                                            1 / shape.magnification);
    } else {
      scan.first.source_offset[1] = Between(-3, 3);
    }
    if (trial % 3 == 2) { // the rotation axis along the volume's first index, or its last
      const int other = trial % 2 * 2;
      std::swap(scan.grid.size[1], scan.grid.size[other]);
      for (int row = 0; row < 9; row += 3) {
        std::swap(scan.grid.direction[row + 1], scan.grid.direction[row + other]);
      }
    }
    ExpectRight(Noise(scan));
  }
}

TEST_P(CudaKernel, AgreesUnderTheMostStrainThatItAccepts) {
  // Each takes a strain from 0, which the kernel accepts, to 1.
  const std::function<void(Shape &, double)> strains[] = {
      [](Shape &shape, double by) { shape.magnification *= 1 + 3 * by; },
      [](Shape &shape, double by) { shape.distance *= std::pow(0.02, by); },
      [](Shape &shape, double by) { shape.in_plane += 40 * kDegree * std::pow(by, 4); },
      [](Shape &shape, double by) { shape.out_of_plane += 30 * kDegree * std::pow(by, 4); },
      [](Shape &shape, double by) { // a wide cone, on voxels so fine that nothing else limits it
        shape.magnification /= 2;
        shape.distance *= std::pow(0.02, by);
      },
  };
  for (const auto &strain : strains) {
    SCOPED_TRACE(&strain - strains);
    const auto strained = [&](double by, int64_t columns) {
      Shape shape = Typical();
      shape.size[0] = shape.size[2] = 32;
      shape.size[1] = std::max(GetParam().slices, 32);
      shape.views = 8;
      strain(shape, by);
      shape.rows = 1.2 * shape.size[1] * shape.magnification;
      shape.columns = columns;
      return Noise(ScanOf(shape));
    };
    double accepted = Accepts(strained(1, 8)), refused = 1;
    for (int step = 0; step < 11 && accepted < refused; ++step) {
      const double middle = (accepted + refused) / 2;
      (Accepts(strained(middle, 8)) ? accepted : refused) = middle;
    }
    ExpectRight(strained(accepted, 120));
  }
}

// A kernel changes its path from tile to tile and from view to view. Each sweep crosses the limits
// of those paths in small steps, so that some tiles lie just on either side of each.
TEST_P(CudaKernel, AgreesWhereItChangesItsPath) {
  const std::function<void(Shape &, double)> sweeps[] = {
      [](Shape &shape, double by) { shape.magnification *= std::pow(3, by); },
      [](Shape &shape, double by) { shape.in_plane = 1e-7 * std::pow(1e7, by); },
      [](Shape &shape, double by) { shape.out_of_plane = 1e-5 * std::pow(1e5, by); },
      [](Shape &shape, double by) { // a steep lean, ever closer to the source
        shape.magnification /= 2;
        shape.out_of_plane = 30 * kDegree;
        shape.distance *= std::pow(0.03, by);
      },
      [](Shape &shape, double by) { shape.thickness = std::pow(12, by); },
  };
  constexpr int kSteps = 12;
  for (const auto &sweep : sweeps) {
    for (int step = 0; step < kSteps; ++step) {
      SCOPED_TRACE(testing::Message() << "sweep " << &sweep - sweeps << ", step " << step);
      Shape shape{{32, 33, 32}};
      shape.magnification = GetParam().magnification;
      shape.views = 5;
      sweep(shape, (step + Between(0, 1)) / kSteps);
      shape.columns = 38 * shape.magnification;
      shape.rows = 30 * shape.magnification * shape.thickness;
      Scan scan = ScanOf(shape);
      scan.first.gantry_angle = Between(0, 2 * M_PI);
      ExpectRightUnlessTensor(Noise(scan));
    }
  }
}

TEST_P(CudaKernel, AgreesOnEachPathWhenItIsForced) {
  for (const char *path : {":level", ":leaning", ":fallback"}) {
    for (const double tilt : {0, 1}) {
      SCOPED_TRACE(testing::Message() << path << ", tilt " << tilt);
      Shape shape = Typical();
      shape.in_plane *= tilt;
      shape.out_of_plane *= tilt;
      shape.rows *= shape.magnification;
      shape.columns *= shape.magnification;
      Scene scene = Noise(ScanOf(shape));
      const std::string name = GetParam().name + std::string(path);
      scene.settings.kernel = name.c_str();
      ExpectRightUnlessTensor(scene);
    }
  }
}

TEST_P(CudaKernel, AgreesWhereTheVolumeCrossesThePlaneOfTheSource) {
  Shape shape{{70, 20, 70}, 90, 60};
  shape.distance = 30;
  Scan scan = ScanOf(shape);
  scan.grid.origin[1] = 12; // above the orbit
  ExpectRightUnlessTensor(Noise(scan));
}

TEST_P(CudaKernel, WorksOnDataOfAnyMagnitude) {
  for (const float scale : {1e-6f, 1e6f, 1e-20f, 1e20f}) {
    SCOPED_TRACE(scale);
    ExpectRight(Noise(ScanOf(Typical()), scale));
  }
}

TEST_P(CudaKernel, GivesTheSameBitsOnEveryRun) {
  Shape shape = Typical();
  shape.views = 301; // several launches, the last with an odd count
  const Scene scene = Noise(ScanOf(shape));
  const FilterHandle filter = scene.Create();
  const Floats first = scene.Update(filter.get());
  ExpectClose(first, scene.Reference());
  EXPECT_TRUE(scene.Update(filter.get()) == first);
  EXPECT_TRUE(scene.Reconstruct() == first);
}

TEST_P(CudaKernel, TakesSlabsThatCutItsTiles) {
  Shape shape = Typical();
  shape.size[1] = 150;
  shape.rows = 140 * shape.magnification;
  Scene scene = Noise(ScanOf(shape));
  const Floats whole = scene.Reconstruct();
  scene.settings.slab_slices = 23;
  const Floats split = scene.Reconstruct();
  ExpectClose(split, scene.Reference());
  EXPECT_TRUE(Agree(split, whole, GetParam().error == kFloatError ? kSplitTolerance : 1e-3));
}

TEST_P(CudaKernel, KeepsItsPrecisionFarOutOnAWideDetector) {
  constexpr double kVoxel = 0.002;
  Shape shape = Typical();
  shape.columns = 8193;
  shape.rows = 24;
  shape.views = 2;
  shape.distance = 40000;
  shape.in_plane /= 200; // so that the far end of a row still sees the volume
  Scan scan = ScanOf(shape);
  scan.first = {shape.distance * kVoxel, 2 * shape.distance * kVoxel, 0, shape.out_of_plane,
                shape.in_plane};
  const double pitch = 2 * kVoxel / shape.magnification;
  scan.detector = cone_detector_centred(shape.columns, shape.rows, pitch, pitch);
  scan.grid = cone_grid_centred(shape.size[0], shape.size[1], shape.size[2], kVoxel);
  scan.grid.origin[0] += 4085 * kVoxel / shape.magnification;
  ExpectRight(Noise(scan));
}

TEST_P(CudaKernel, TakesPushedViewsUnlikeThePlannedOnes) {
  Shape shape = Typical();
  const Scan planned = ScanOf(shape);
  Scan measured = planned;
  measured.first.source_to_isocentre /= 5;
  measured.first.in_plane_angle += 10 * kDegree;
  Scene scene = Noise(planned);
  const Scene other(CONE_HARDWARE_CUDA, measured);
  scene.settings.streaming = 1;
  scene.settings.batch_views = 2;
  Floats volumes[2];
  for (Floats &volume : volumes) {
    const FilterHandle filter = scene.Create();
    for (int64_t view = 0; view < shape.views; ++view) {
      const cone_image frame = scene.Frame(view);
      const cone_frame_info info{sizeof info, view == 3 ? other.geometry.get() : nullptr, view};
      ASSERT_CONE_OK(cone_fdk_push(filter.get(), view, &frame, &info, &error));
    }
    volume = scene.BlankVolume();
    const cone_image image = scene.VolumeImage(volume.data());
    ASSERT_CONE_OK(cone_fdk_finish(filter.get(), &image, &error));
    scene.settings.hardware = CONE_HARDWARE_REFERENCE;
    scene.settings.kernel = nullptr;
  }
  ExpectClose(volumes[0], volumes[1]);
}

INSTANTIATE_TEST_SUITE_P(All, CudaKernel, testing::ValuesIn(kKernels), [](const auto &test) {
  std::string name = test.param.name;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
});

} // namespace
} // namespace conebeam::test
