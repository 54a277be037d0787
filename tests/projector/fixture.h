// Seeded jobs for the projector, of every kind of geometry.
#ifndef TESTS_PROJECTOR_FIXTURE_H
#define TESTS_PROJECTOR_FIXTURE_H

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/scene.h"

namespace conebeam::test {

using ProjectorHandle = std::unique_ptr<cone_projector, void (*)(cone_projector *)>;

constexpr cone_operator kOperators[] = {CONE_OPERATOR_FORWARD, CONE_OPERATOR_TRANSPOSE,
                                        CONE_OPERATOR_VOXEL, CONE_OPERATOR_VOXEL_UNWEIGHTED};

enum Kind {
  kPlain,
  kTilted,
  kAnyPose,
  kParallel,
  kParallelDiagonal, // every ray of some views ties for its main axis
  kFan,
  kCylinder,
  kCylinderOffSource,
  kTurned,
  kHelix,
  kFinePixels,
  kCoarsePixels,
  kDetectorCuts,
  kSourceInside,
  kKindCount
};

inline Floats Noise(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float &value : values) {
    value = std::uniform_real_distribution<float>(-0.25, 1)(random);
  }
  return values;
}

inline double Dot(const Floats &a, const Floats &b) {
  double sum = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    sum += double{a[k]} * b[k];
  }
  return sum;
}

// The L2 norm of the difference, over that of `expected`.
inline double Distance(const Floats &actual, const Floats &expected) {
  double sum = 0;
  for (size_t k = 0; k < expected.size(); ++k) {
    sum += std::pow(double{actual[k]} - expected[k], 2);
  }
  return std::sqrt(sum / Dot(expected, expected));
}

class Job {
public:
  // The volume has two tiles of a GPU along a and b, and `scale` times as many voxels a side.
  Job(cone_hardware hardware, int kind, int64_t scale = 1) {
    std::mt19937 random(kind);
    const auto within = [&](double limit) {
      return std::uniform_real_distribution<double>(-limit, limit)(random);
    };
    const double voxel = 1.0 / static_cast<double>(scale);
    const double pitch = voxel * (kind == kFinePixels ? 0.7 : kind == kCoarsePixels ? 5 : 2.1);
    const int64_t rows = kind == kFan ? 1 : 35 * scale;
    detector = cone_detector_centred(43 * scale, rows, pitch, 0.9 * pitch);
    grid = cone_grid_centred(39 * scale, kind == kFan ? 1 : 33 * scale, 14 * scale, voxel);
    if (kind == kTurned) {
      const double swapped[] = {0, -1, 1, 0};
      std::copy(swapped, swapped + 4, detector.direction);
      detector.origin[0] = -detector.origin[0];
    }
    if (kind == kAnyPose || kind == kTurned) {
      const double turned[] = {0.6, 0.8, 0, 0.8, -0.6, 0, 0, 0, 1};
      std::copy(turned, turned + 9, grid.direction);
      grid.spacing[2] *= 1.7;
      grid.origin[0] = -22, grid.origin[1] = -7;
    }
    std::vector<cone_view_parameters> all(views);
    for (int k = 0; k < views; ++k) {
      cone_view_parameters &view = all[k];
      view = {kind == kSourceInside ? 12.3 : 80, kind == kDetectorCuts ? 91.7 : 170,
              kind == kParallelDiagonal ? k * std::atan(1) : 0.9 * k + within(0.4)};
      if (kind == kParallel || kind == kParallelDiagonal) {
        view.source_to_detector = 0;
      }
      if (kind == kTilted || kind == kAnyPose || kind == kParallel || kind == kCylinderOffSource) {
        view.out_of_plane_angle = within(kind == kAnyPose ? 1.5 : 0.1);
        view.in_plane_angle = within(kind == kAnyPose ? 3 : 0.1);
        view.source_offset[0] = within(9), view.source_offset[1] = within(9);
        view.projection_offset[0] = within(9), view.projection_offset[1] = within(9);
      }
      if (kind == kHelix) {
        view.source_offset[1] = view.projection_offset[1] = 13.1 * k - 40;
      }
    }
    const double radius = kind == kCylinder ? 170 : kind == kCylinderOffSource ? 110 : 0;
    SetViews(all, radius);
    cone_projector_default_settings(&settings);
    settings.operators = CONE_OPERATOR_BIT(CONE_OPERATOR_COUNT) - 1;
    settings.hardware = hardware;
    settings.precision = CONE_PRECISION_SINGLE;
    settings.threads = 2;
  }

  void SetViews(const std::vector<cone_view_parameters> &all, double radius = 0) {
    cone_geometry *flat = nullptr, *curved = nullptr;
    views = static_cast<int>(all.size());
    ASSERT_CONE_OK(cone_geometry_from_parameters(all.data(), nullptr, views, &flat, &error));
    geometry.reset(flat, cone_geometry_destroy);
    if (radius != 0) {
      ASSERT_CONE_OK(cone_geometry_cylindrical(flat, radius, &curved, &error));
      geometry.reset(curved, cone_geometry_destroy);
    }
  }

  cone_status TryCreate(ProjectorHandle &projector, cone_error *error) const {
    cone_projector *made = nullptr;
    const cone_status status =
        cone_projector_create(geometry.get(), &detector, &grid, &settings, &made, error);
    projector.reset(made);
    return status;
  }

  static ProjectorHandle None() { return {nullptr, cone_projector_destroy}; }

  ProjectorHandle Create() const {
    ProjectorHandle projector = None();
    cone_error error{};
    EXPECT_EQ(TryCreate(projector, &error), CONE_OK) << error.message;
    return projector;
  }

  // The image of an operator's input or output, with no data.
  cone_image Shape(cone_operator operation, bool is_input, int64_t count = 0) const {
    return (operation == CONE_OPERATOR_FORWARD) == is_input
               ? cone_image_packed(nullptr, CONE_FLOAT32, grid.size[0], grid.size[1], grid.size[2])
               : cone_image_packed(nullptr, CONE_FLOAT32, detector.size[0], detector.size[1],
                                   count ? count : views);
  }

  static size_t Count(const cone_image &image) {
    return image.size[0] * image.size[1] * image.size[2];
  }

  Floats Input(cone_operator operation) const {
    return Noise(Count(Shape(operation, true)), operation == CONE_OPERATOR_FORWARD);
  }

  cone_status TryApply(cone_projector *projector, cone_operator operation, Floats input,
                       Floats &output, cone_error *error,
                       const cone_subset *subset = nullptr) const {
    cone_image from = Shape(operation, true, subset ? subset->count : 0);
    cone_image to = Shape(operation, false, subset ? subset->count : 0);
    output.assign(Count(to), NAN);
    from.data = input.data(), to.data = output.data();
    return cone_projector_apply(projector, operation, subset, &from, &to, error);
  }

  Floats Apply(cone_projector *projector, cone_operator operation, const Floats &input,
               const cone_subset *subset = nullptr) const {
    Floats output;
    cone_error error{};
    EXPECT_EQ(TryApply(projector, operation, input, output, &error, subset), CONE_OK)
        << error.message;
    return output;
  }

  Floats Apply(cone_projector *projector, cone_operator operation) const {
    return Apply(projector, operation, Input(operation));
  }

  Job On(cone_hardware hardware) const {
    Job other = *this;
    other.settings.hardware = hardware;
    other.settings.kernel = nullptr;
    return other;
  }

  int views = 7;
  std::shared_ptr<cone_geometry> geometry;
  cone_detector detector;
  cone_grid grid;
  cone_projector_settings settings;
};

class Projector : public testing::TestWithParam<cone_hardware> {
protected:
  void SetUp() override {
    cone_error error;
    if (GetParam() == CONE_HARDWARE_CUDA) {
      if (cone_device_check(CONE_DEVICE_AUTO, nullptr, &error) != CONE_OK) {
        CONE_SKIP_GPU_TEST(error.message);
      }
      // An open device keeps its context alive from one projector to the next.
      static hal_device *const kept = Open(cone_hal_cuda, OptionsFor(CONE_DEVICE_AUTO)).release();
      gpu_ = kept;
    }
  }

  hal_device *gpu_ = nullptr;
};

} // namespace conebeam::test

#endif
