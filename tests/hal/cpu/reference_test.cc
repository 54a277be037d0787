// Each kernel against the reference filter, on seeded random scans of white noise.
#include "tests/hal/cpu/fixture.h"
#include "tests/support/scene.h"

namespace conebeam::test {
namespace {

constexpr double kDegree = 3.14159265358979323846 / 180;
constexpr int kScans = 30;

class CpuAgainstReference : public KernelTest {
protected:
  Scan RandomScan() {
    Scan scan;
    scan.first = {OneOf({90.0, 300.0, 1000.0}), 0};
    const double magnification = OneOf({1.0, 1.5, 1.5, 4.0});
    // A distance of 0 makes the beam parallel.
    scan.first.source_to_detector =
        magnification > 1 ? magnification * scan.first.source_to_isocentre : 0;
    scan.first.gantry_angle = OneOf({0.0, Between(0, 6)});
    scan.views = OneOf({19, 24});
    scan.arc = OneOf({360, -360, 230}) * kDegree;

    // The voxels are 1 mm, and the detector sees somewhat more or less than the volume's length.
    const int64_t length = OneOf({1, 3, 7, 17, 63, 64, 65});
    const double rows_a_voxel = OneOf({0.4, 1.0, 1.92, 2.1, 3.0, 5.0});
    const auto rows =
        1 + static_cast<int64_t>(Between(0.7, 1.3) * rows_a_voxel * static_cast<double>(length));
    const int64_t columns = OneOf({16, 23, 33});
    scan.detector = cone_detector_centred(columns, rows, magnification * Between(0.5, 1.5),
                                          magnification / rows_a_voxel);
    scan.first.projection_offset[0] =
        OneOf({0.0, 0.02, -0.3}) * scan.detector.spacing[0] * static_cast<double>(columns);
    scan.grid = cone_grid_centred(OneOf({1, 15, 16, 17}), length, OneOf({1, 3, 17}), 1);
    if (OneOf({false, true})) {
      TurnGrid(scan.grid);
    }
    return scan;
  }

  // Puts the rotation axis along the third index, backwards.
  static void TurnGrid(cone_grid &grid) {
    const double direction[9] = {1, 0, 0, 0, 0, -1, 0, 1, 0};
    std::copy_n(direction, 9, grid.direction);
    std::swap(grid.size[1], grid.size[2]);
    grid.origin[1] = -grid.origin[1];
  }

  // Tilts the detector, and lets it wobble from view to view.
  void Tilt(Scene &scene) {
    cone_detector &detector = scene.scan.detector;
    // More would take the rotation axis off a tall, narrow detector.
    const double most = 0.1 * detector.origin[0] / std::min(detector.origin[1], -1.0);
    const double tilt = std::clamp(OneOf({0.0, 0.0, 0.3, -0.8, 3.0, 20.0}) * kDegree, -most, most);
    const double in_plane = tilt + OneOf({0, 0, 90, 180}) * kDegree;
    const double out_of_plane = OneOf({0.0, 0.0, 0.3, -5.0}) * kDegree;
    std::vector<cone_view_parameters> views(scene.scan.views, scene.scan.first);
    for (size_t k = 0; k < views.size(); ++k) {
      views[k].gantry_angle +=
          scene.scan.arc * static_cast<double>(k) / static_cast<double>(views.size());
      views[k].in_plane_angle = in_plane;
      views[k].out_of_plane_angle = out_of_plane;
      views[k].projection_offset[0] += Between(-0.1, 0.1);
      views[k].projection_offset[1] += Between(-0.1, 0.1);
    }
    if (std::sin(in_plane) > std::sqrt(0.5)) {
      detector = cone_detector_centred(detector.size[1], detector.size[0], detector.spacing[1],
                                       detector.spacing[0]);
      scene.projections = cone_image_packed(scene.pixels.data(), CONE_FLOAT32, detector.size[0],
                                            detector.size[1], scene.scan.views);
      for (cone_view_parameters &view : views) {
        std::swap(view.projection_offset[0], view.projection_offset[1]);
      }
    }
    cone_geometry *geometry = nullptr;
    ASSERT_CONE_OK(
        cone_geometry_from_parameters(views.data(), nullptr, scene.scan.views, &geometry, &error));
    scene.geometry.reset(geometry, cone_geometry_destroy);
  }

  void Randomise(Scene &scene) {
    Tilt(scene);
    const Floats noise = Noise(static_cast<int64_t>(scene.pixels.size()));
    std::copy(noise.begin(), noise.end(), scene.pixels.begin());
    scene.settings.kernel = GetParam();
    scene.settings.window = OneOf({CONE_WINDOW_RAM_LAK, CONE_WINDOW_HANN});
    scene.settings.padding = OneOf({0.0, 0.4});
    scene.settings.axial_hann = OneOf({0.0, 0.0, 0.0, 0.8});
    scene.settings.batch_views = OneOf({0, 7});
  }
};

TEST_P(CpuAgainstReference, AgreesAndKeepsItsBitsForAnyThreadsAndSlabs) {
  // Every kernel meets the same scans, so each reference is computed once.
  static std::vector<Floats> references(kScans);
  for (int round = 0; round < kScans; ++round) {
    SCOPED_TRACE(round);
    Scene scene(CONE_HARDWARE_CPU, RandomScan());
    Randomise(scene);
    scene.settings.threads = 1;
    EXPECT_STREQ(scene.Plan().kernel, GetParam());
    if (references[round].empty()) {
      references[round] = scene.Reference();
    }
    const Floats whole = scene.Reconstruct();
    EXPECT_TRUE(Agree(whole, references[round], kSingleTolerance));
    scene.settings.threads = 3;
    scene.settings.slab_slices = OneOf({int64_t{0}, scene.Plan().slab_slices / 3 + 1});
    EXPECT_TRUE(scene.Reconstruct() == whole);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, CpuAgainstReference, AllKernels(), KernelName);

} // namespace
} // namespace conebeam::test
