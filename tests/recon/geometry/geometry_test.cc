// The three forms of a geometry, the frame that is fitted to them, and what is refused.
#include <cfloat>

#include "recon/geometry/pose.h"
#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;
using Vectors = std::vector<cone_view_vectors>;

// Full, short, half-fan, turned and parallel scans, none of them tidy.
std::vector<Scan> Scans() {
  std::vector<Scan> scans(7);
  for (Scan &scan : scans) {
    scan.first.gantry_angle = 0.3;
    scan.first.in_plane_angle = 0.02;
    scan.views = 30;
  }
  scans[1].arc = -230 * kDegree;
  scans[2].first.projection_offset[0] = 35;
  scans[3].first.source_offset[0] = 6;
  scans[3].first.in_plane_angle = 0;
  scans[3].arc = 240 * kDegree;
  scans[4].first.in_plane_angle += 90 * kDegree;
  scans[4].first.projection_offset[1] = -20;
  scans[5].first.source_to_detector = scans[6].first.source_to_detector = 0;
  scans[5].arc = 180 * kDegree;
  scans[6].first.projection_offset[0] = 45;
  return scans;
}

Vectors VectorsOf(const Scene &scene) {
  Vectors vectors(scene.scan.views);
  for (size_t k = 0; k < vectors.size(); ++k) {
    EXPECT_EQ(cone_geometry_get_vectors(scene.geometry.get(), k, &scene.scan.detector, &vectors[k],
                                        nullptr),
              CONE_OK);
  }
  return vectors;
}

void SetVectors(Scene &scene, const Vectors &vectors) {
  cone_geometry *made = nullptr;
  cone_detector &detector = scene.scan.detector;
  ASSERT_CONE_OK(cone_geometry_from_vectors(cone_geometry_beam(scene.geometry.get()),
                                            vectors.data(), vectors.size(), detector.size[0],
                                            detector.size[1], &made, &detector, &error));
  scene.geometry.reset(made, cone_geometry_destroy);
}

// Each matrix gets a factor of its own, of either sign.
void ThroughMatrices(Scene &scene) {
  std::vector<double> matrices(12 * scene.scan.views);
  for (int64_t k = 0; k < scene.scan.views; ++k) {
    ASSERT_CONE_OK(cone_geometry_get_matrix(scene.geometry.get(), k, &scene.scan.detector,
                                            &matrices[12 * k], &error));
    for (int m = 0; m < 12; ++m) {
      matrices[12 * k + m] *= k % 3 ? 0.01 * k : -7;
    }
  }
  cone_geometry *made = nullptr;
  ASSERT_CONE_OK(cone_geometry_from_matrices(matrices.data(), scene.scan.views,
                                             &scene.scan.detector, &made, &error));
  scene.geometry.reset(made, cone_geometry_destroy);
}

// Takes the geometry and the grid to another world together.
void Move(Scene &scene, const cone_basis &turn, cone_vector shift) {
  const auto move = [&](double *v, double times) {
    cone_vector_store(cone_step(cone_into(&turn, cone_vector_load(v)), times, shift), v);
  };
  Vectors vectors = VectorsOf(scene);
  for (cone_view_vectors &view : vectors) {
    move(view.source, cone_geometry_beam(scene.geometry.get()) == CONE_BEAM_CONE);
    move(view.centre, 1);
    move(view.column_step, 0);
    move(view.row_step, 0);
  }
  SetVectors(scene, vectors);
  move(scene.scan.grid.origin, 1);
  cone_vector_store(turn.x, scene.scan.grid.direction);
  cone_vector_store(turn.y, scene.scan.grid.direction + 3);
  cone_vector_store(turn.z, scene.scan.grid.direction + 6);
}

TEST(Geometry, FollowsRtksConventions) {
  Scan scan;
  scan.first = {600, 900, 90 * kDegree, 0, 0, {0, 0}, {10, 20}};
  const Scene scene(CONE_HARDWARE_CPU, scan);
  const auto near = [](const std::vector<double> &expected) {
    return testing::Pointwise(testing::DoubleNear(1e-9), expected);
  };
  const cone_view_vectors view = VectorsOf(scene)[0];
  EXPECT_THAT(view.source, near({600, 0, 0}));
  EXPECT_THAT(view.centre, near({-300, 20, -10}));
  EXPECT_THAT(view.column_step, near({0, 0, -3.5}));
  EXPECT_THAT(view.row_step, near({0, 3.5, 0}));
  double matrix[12];
  ASSERT_CONE_OK(cone_geometry_get_matrix(scene.geometry.get(), 0, nullptr, matrix, &error));
  EXPECT_THAT(matrix, near({-10, 0, 900, 6000, -20, -900, 0, 12000, 1, 0, 0, -600}));
}

TEST(Geometry, EveryFormInEveryWorldGivesTheSameVolume) {
  const cone_basis z_up = {{1, 0, 0}, {0, 0, -1}, {0, 1, 0}};
  const cone_basis mirrored = {{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  int number = 0;
  for (const Scan &scan : Scans()) {
    const Floats expected = Scene(CONE_HARDWARE_REFERENCE, scan).Reconstruct();
    for (const cone_basis &turn : {z_up, mirrored, cone_view_frame(2.1, -0.8, 2.9)}) {
      SCOPED_TRACE(number++);
      Scene scene(CONE_HARDWARE_REFERENCE, scan);
      Move(scene, turn, {900, -350, 1200});
      EXPECT_TRUE(Agree(scene.Reconstruct(), expected, 1e-6));
      ThroughMatrices(scene);
      EXPECT_TRUE(Agree(scene.Reconstruct(), expected, 1e-6));
    }
  }
}

TEST(Geometry, SurvivesARoundTripToParametersAboutAnyAxis) {
  for (const Scan &scan : Scans()) {
    for (const cone_basis &turn : {cone_basis{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}},
                                   cone_basis{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}) {
      Scene scene(CONE_HARDWARE_REFERENCE, scan);
      const Floats expected = scene.Reconstruct();
      Move(scene, turn, {0, 0, 0});
      ThroughMatrices(scene);
      SetViews(scene, ViewsOf(scene));
      EXPECT_TRUE(Agree(scene.Reconstruct(), expected, 1e-6));
    }
  }
}

TEST(Geometry, ReportsItsOrbitAndFieldOfView) {
  Scan scan = CentralPlane();
  scan.first.projection_offset[0] = 40;
  Scene scene(CONE_HARDWARE_CPU, scan);
  Move(scene, {{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}, {5, 6, 7});
  cone_orbit orbit;
  ASSERT_CONE_OK(
      cone_geometry_get_orbit(scene.geometry.get(), &scene.scan.detector, &orbit, &error));
  EXPECT_THAT(orbit.field_centre, testing::Pointwise(testing::DoubleNear(1e-6), {5, 6, 7}));
  EXPECT_THAT(orbit.axis, testing::Pointwise(testing::DoubleNear(1e-9), {0, 0, 1}));
  EXPECT_NEAR(orbit.field_radius, 200 * std::sin(std::atan(103.5 / 400)), 1e-6);
  EXPECT_NEAR(orbit.field_top, 0.75, 1e-5);
  EXPECT_NEAR(orbit.pixel_size, 0.5, 1e-9);
  EXPECT_NEAR(orbit.arc, 358 * kDegree, 1e-9);
}

TEST(Geometry, BadParametersAreRefusedByName) {
  const std::pair<cone_view_parameters, const char *> cases[] = {
      {{0, 400}, "must be positive"},
      {{-200, 400}, "must be positive"},
      {{200, -400}, "must be positive"},
      {{200, 0}, "mixes cone and parallel"},
      {{200, 400, NAN}, "gantry angle is nan"},
      {{200, 400, 0, 0, 0, {0, 0}, {0, INFINITY}}, "projection offset in y is inf"}};
  for (const auto &[bad, message] : cases) {
    const cone_view_parameters views[] = {{200, 400}, bad};
    cone_geometry *made = nullptr;
    cone_error error{};
    EXPECT_EQ(cone_geometry_from_parameters(views, nullptr, 2, &made, &error),
              CONE_INVALID_ARGUMENT);
    EXPECT_THAT(error.message, testing::AllOf(HasSubstr("view 1"), HasSubstr(message)));
    EXPECT_EQ(made, nullptr);
  }
}

TEST(Geometry, BadCountsVectorsAndMatricesAreRefused) {
  cone_geometry *made = nullptr;
  const cone_view_parameters view = {200, 400};
  cone_detector detector = cone_detector_centred(8, 8, 1, 1);
  const cone_collimation closed = {-5, 2, DBL_MAX, DBL_MAX};
  const cone_view_vectors flat = {{0, 0, 9}, {0, 0, 0}, {1, 0, 0}, {2, 0, 0}};
  const cone_view_vectors touching = {{3, 0, 0}, {0, 0, 0}, {1, 0, 0}, {0, 1, 0}};
  const double singular[12] = {1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1, 5};
  for (const cone_status status :
       {cone_geometry_circular(&view, 0, 1, &made, nullptr),
        cone_geometry_circular(&view, CONE_MAX_VIEWS + 1, 1, &made, nullptr),
        cone_geometry_circular(&view, 4, NAN, &made, nullptr),
        cone_geometry_circular(nullptr, 4, 1, &made, nullptr),
        cone_geometry_circular(&view, 4, 1, nullptr, nullptr),
        cone_geometry_from_parameters(&view, &closed, 1, &made, nullptr),
        cone_geometry_from_vectors(CONE_BEAM_CONE, &flat, 1, 8, 8, &made, &detector, nullptr),
        cone_geometry_from_vectors(CONE_BEAM_CONE, &touching, 1, 8, 8, &made, &detector, nullptr),
        cone_geometry_from_matrices(singular, 1, &detector, &made, nullptr),
        cone_geometry_from_matrices(singular, 1, nullptr, &made, nullptr),
        cone_geometry_get_matrix(nullptr, 0, nullptr, detector.origin, nullptr)}) {
    EXPECT_EQ(status, CONE_INVALID_ARGUMENT);
  }
  EXPECT_EQ(made, nullptr);
}

TEST(Geometry, AHelixHasALongerFieldButATiltedCircleHasNot) {
  for (const double turns : {1, 3}) {
    Scan scan;
    scan.views = 60;
    scan.arc *= turns;
    Scene scene(CONE_HARDWARE_CPU, scan);
    Views views = ViewsOf(scene);
    for (cone_view_parameters &view : views) {
      view.source_offset[1] = view.projection_offset[1] = 30 * std::sin(view.gantry_angle);
    }
    SetViews(scene, views);
    const auto length = [&] {
      cone_orbit orbit{};
      EXPECT_EQ(
          cone_geometry_get_orbit(scene.geometry.get(), &scene.scan.detector, &orbit, nullptr),
          CONE_OK);
      return orbit.field_top - orbit.field_bottom;
    };
    const double tilted = length();
    for (cone_view_parameters &view : views) {
      view.source_offset[1] = view.projection_offset[1] = 5 * view.gantry_angle;
    }
    SetViews(scene, views);
    EXPECT_GT(length(), tilted + 10);
    const double helical = length();
    SetVectors(scene, VectorsOf(scene));
    EXPECT_NEAR(length(), helical, 1);
  }
}

TEST(Geometry, AnAxisAtTheEdgeOfTheDetectorNamesTheLikelyCause) {
  for (const double origin : {0, 30, -200}) {
    Scene scene(CONE_HARDWARE_CPU);
    scene.scan.detector.origin[0] = origin;
    EXPECT_THAT(Refusal(scene), HasSubstr("--neworigin")) << origin;
  }
}

TEST(Geometry, VectorsNeedThreeSourcesToFitAnAxis) {
  Scan scan;
  scan.views = 2;
  Scene scene(CONE_HARDWARE_CPU, scan);
  EXPECT_EQ(Refusal(scene), "success: ");
  SetVectors(scene, VectorsOf(scene));
  EXPECT_THAT(Refusal(scene), HasSubstr("three sources"));
}

} // namespace
} // namespace conebeam::test
