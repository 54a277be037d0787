// The rule behind every weight, the volumes that follow from it, and the findings on the orbit.
#include <algorithm>
#include <random>

#include "recon/geometry/redundancy.h"
#include "tests/recon/fixture.h"

namespace conebeam::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using Hole = std::pair<double, double>; // the first angle and the width, in degrees

// Pixels are 1 mm at the axis.
struct Orbit {
  bool parallel = false;
  double start = 0, arc = 360, step = 2; // degrees; a negative step turns the other way
  double shift = 0;                      // of the detector, in pixels
  double in_plane = 0, out_of_plane = 0;
  double source_offset = 0;
  int rows = 24;
  std::vector<Hole> holes; // from the start
};

constexpr int kColumns = 96;
constexpr double kSid = 300;

Views ViewsOf(const Orbit &orbit) {
  const double pitch = orbit.parallel ? 1 : 1.5;
  Views views;
  for (int k = 0; k * std::abs(orbit.step) < orbit.arc - 1e-9; ++k) {
    const double angle = k * std::abs(orbit.step);
    if (std::none_of(orbit.holes.begin(), orbit.holes.end(), [&](Hole hole) {
          return angle > hole.first && angle < hole.first + hole.second;
        })) {
      views.push_back({kSid,
                       orbit.parallel ? 0 : pitch * kSid,
                       (orbit.start + std::copysign(angle, orbit.step)) * kDegree,
                       orbit.out_of_plane * kDegree,
                       orbit.in_plane * kDegree,
                       {orbit.source_offset, 0},
                       {orbit.shift * pitch - orbit.source_offset * (pitch - 1), 0}});
    }
  }
  return views;
}

Scene SceneOf(const Orbit &orbit, cone_hardware hardware = CONE_HARDWARE_CPU) {
  const double pitch = orbit.parallel ? 1 : 1.5;
  Scan scan;
  scan.views = 1;
  scan.detector = cone_detector_centred(kColumns, orbit.rows, pitch, pitch);
  scan.grid = cone_grid_centred(21, 3, 21, 5);
  Scene scene(hardware, scan);
  SetViews(scene, ViewsOf(orbit));
  return scene;
}

// A scan that measures every line of its field. The seed picks one of six kinds.
Orbit RandomOrbit(int seed) {
  std::mt19937 random(seed);
  const auto between = [&](double least, double most) {
    return least + (most - least) * static_cast<double>(random()) / std::mt19937::max();
  };
  const double sign = random() % 2 ? 1 : -1;
  Orbit orbit;
  orbit.parallel = seed / 6 % 3 == 2;
  orbit.start = between(0, 360);
  orbit.step = (random() % 2 ? 360.0 : -360.0) / static_cast<int>(between(240, 400));
  orbit.shift = between(-1, 1);
  orbit.in_plane = random() % 2 ? between(-2.5, 2.5) : between(-12, 12);
  orbit.out_of_plane = between(-6, 6);
  orbit.source_offset = orbit.parallel ? 0 : between(-5, 5);
  orbit.rows = 48;
  const double least_arc = orbit.parallel ? 180 : 199;
  switch (seed % 6) {
  case 0:
    orbit.arc = between(least_arc, 359);
    break;
  case 1:
    orbit.arc = least_arc;
    break;
  case 2:
    orbit.shift = sign * between(4, 30);
    break;
  case 3:
    orbit.holes = {{between(0, 20), between(6, 30)}, {between(75, 85), between(6, 30)}};
    break;
  case 4:
    orbit.arc = between(290, 330);
    orbit.holes = {{between(20, 40), between(6, 15)}};
    break;
  default:
    orbit.arc = between(360, 720);
  }
  return orbit;
}

class Acquisition : public cone_acquisition {
public:
  explicit Acquisition(const Scene &scene) {
    cone_error error{};
    EXPECT_EQ(cone_acquisition_open(this, scene.geometry.get(), &scene.scan.detector,
                                    &scene.settings, &error),
              CONE_OK)
        << error.message;
  }

  Acquisition(const Acquisition &) = delete;

  ~Acquisition() { cone_acquisition_close(this); }
};

// The redundancy weight of the ray through a point, found as a back end finds it.
double WeightThrough(const Acquisition &acquisition, const cone_aligned_view &view,
                     cone_vector point) {
  const cone_pose pose = cone_levelled_pose(&view);
  double m[12];
  cone_pose_matrix(&pose, acquisition.beam, m);
  const auto times = [&](int row) {
    return cone_dot(cone_vector_load(m + row), point) + m[row + 3];
  };
  const cone_column_map map = cone_column_map_of(&acquisition, &view);
  const double d = times(4) / times(8) - (acquisition.rows - 1) / 2.0;
  const double column = std::clamp(
      (times(0) / times(8) - map.shear * d) / (1 - map.convergence * d), 0.0, kColumns - 1.0);
  const int left = std::min(static_cast<int>(column), kColumns - 2);
  return (left + 1 - column) * cone_redundancy_weight(&acquisition, &view, left) +
         (column - left) * cone_redundancy_weight(&acquisition, &view, left + 1);
}

// If each line through a point has a total weight of 2, then the weights, as a function of the
// lines' direction, have a mean of 2 and no harmonics.
TEST(Weights, EveryLineAndItsRepeatsSumToTheSameWeight) {
  for (int seed = 0; seed < 90; ++seed) {
    const Acquisition acquisition(SceneOf(RandomOrbit(seed)));
    for (const double share : {0.03, 0.3, 0.85}) {
      const double radius = share * acquisition.field.radius;
      const cone_vector point = {radius * std::cos(seed), 15 * std::sin(3 * seed),
                                 radius * std::sin(seed)};
      double sums[5] = {-2 * kPi};
      for (int64_t k = 0; k < acquisition.view_count; ++k) {
        const cone_aligned_view &view = acquisition.views[k];
        const cone_vector s = view.source;
        const cone_vector ray = acquisition.beam == CONE_BEAM_CONE ? cone_minus(s, point) : s;
        const double turning = (s.x * ray.x + s.z * ray.z) / (ray.x * ray.x + ray.z * ray.z);
        const double weight = view.gap * turning * WeightThrough(acquisition, view, point);
        const double direction = std::atan2(ray.x, ray.z);
        const double terms[5] = {1, std::cos(2 * direction), std::sin(2 * direction),
                                 std::cos(4 * direction), std::sin(4 * direction)};
        for (int term = 0; term < 5; ++term) {
          sums[term] += weight * terms[term];
        }
      }
      for (const double sum : sums) {
        ASSERT_NEAR(sum / (2 * kPi), 0, 2e-3)
            << "seed " << seed << ", at " << share << " of the field";
      }
    }
  }
}

// This holds even where neither ray was measured, and the views beside a hole stand for both.
TEST(Weights, ARayAndItsOppositeAddUpToTwoAmongAnyHoles) {
  for (int seed = 0; seed < 60; ++seed) {
    Orbit orbit = RandomOrbit(seed);
    std::mt19937 random(seed);
    const auto uniform = [&] { return static_cast<double>(random()) / std::mt19937::max(); };
    for (int k = 0; k < seed % 5; ++k) {
      orbit.holes.emplace_back(orbit.arc * uniform(), 25 * uniform());
    }
    const Acquisition acquisition(SceneOf(orbit));
    const cone_arc arc = acquisition.tapered;
    const auto weight = [&](double angle, double fan, double place) {
      const bool outside =
          acquisition.short_scan && !orbit.parallel &&
          std::abs(std::remainder(angle - arc.start - arc.length / 2, 2 * kPi)) > arc.length / 2;
      return outside ? 0 : cone_ray_weight(&acquisition, angle, fan, place);
    };
    const double widest = acquisition.short_scan ? std::min((arc.length - kPi) / 2, 0.15) : 0.15;
    for (int ray = 0; ray < 200; ++ray) {
      const double angle = 2 * kPi * uniform(), place = 3 * uniform() - 1.5;
      const double fan = orbit.parallel ? 0 : widest * (2 * uniform() - 1);
      const double own = weight(angle, fan, place);
      ASSERT_GE(own, -1e-12) << seed;
      ASSERT_NEAR(own + weight(angle + kPi - 2 * fan, -fan, -place), 2, 1e-9) << seed;
    }
  }
}

cone_ellipsoid Ellipsoid(Point centre, Point semi_axes, double density = kSphereDensity) {
  return cone_ellipsoid_upright(centre.data(), semi_axes.data(), density);
}

// FDK is exact for an object that does not change along the axis.
Phantom Rod(double radius) {
  return {Ellipsoid({2, 0, -1}, {radius, 1e5, 0.9 * radius})};
}

std::vector<std::string> CodesOf(Scene scene) {
  const Warnings warnings(scene);
  (void)scene.Create();
  std::vector<std::string> codes;
  for (const std::string &warning : warnings) {
    char code[CONE_FINDING_CODE_SIZE];
    EXPECT_TRUE(cone_finding_code(warning.c_str(), code)) << warning;
    codes.emplace_back(code);
  }
  return codes;
}

class Weighting : public OnEachDevice {
protected:
  static double ErrorOf(const Orbit &orbit, const Phantom &phantom, double radius,
                        bool rtk = false) {
    Scene scene = SceneOf(orbit, GetParam());
    scene.settings.rtk_weights = rtk;
    scene.settings.window = CONE_WINDOW_HANN; // against the aliasing of the rod's edge
    Project(scene, phantom);
    return WorstError(scene, scene.Reconstruct(), radius);
  }
};

INSTANTIATE_ON_EACH_DEVICE(Weighting);

TEST_P(Weighting, ARodIsRightAndUnremarkedOnRandomOrbits) {
  for (int seed = 0; seed < 18; ++seed) {
    const Orbit orbit = RandomOrbit(seed);
    const double radius = 38 + 0.9 * std::abs(orbit.shift);
    EXPECT_LT(ErrorOf(orbit, Rod(radius), 0.6 * radius), 0.01) << seed;
    EXPECT_THAT(CodesOf(SceneOf(orbit)), IsEmpty()) << seed;
  }
}

TEST_P(Weighting, WhatRtkWeightsGetWrongIsRightByDefault) {
  const Phantom with_insert = {Rod(36)[0], Ellipsoid({24, 0, 16}, {5, 1e5, 5})};
  const std::tuple<const char *, void (*)(Orbit &), Phantom> cases[] = {
      {"half a turn", [](Orbit &o) { o.arc = 181, o.step = 1; }, Rod(36)},
      {"a hole", [](Orbit &o) { o.holes = {{50, 19}}, o.step = 1; }, with_insert},
      {"a tilted half fan", [](Orbit &o) { o.shift = 38, o.in_plane = 2; }, Rod(65)},
      {"a shifted parallel beam", [](Orbit &o) { o.parallel = true, o.shift = 10; }, Rod(52)},
      {"a parallel arc", [](Orbit &o) { o.parallel = true, o.arc = 304, o.step = 1; }, with_insert},
      {"a leaning axis", [](Orbit &o) { o.out_of_plane = 30, o.rows = 64; }, Rod(36)},
      {"a turned detector and a rod", [](Orbit &o) { o.in_plane = 10; }, Rod(36)},
      {"a turned detector and a disc",
       [](Orbit &o) { o.parallel = true, o.in_plane = -10, o.rows = 64; },
       {Ellipsoid({0, 0, 0}, {40, 20, 40})}},
  };
  for (const auto &[name, vary, phantom] : cases) {
    Orbit orbit;
    vary(orbit);
    EXPECT_LT(ErrorOf(orbit, phantom, 21), 0.006) << name;
    EXPECT_GT(ErrorOf(orbit, phantom, 21, true), 0.012) << name;
  }
}

TEST_P(Weighting, OrdinaryScansHaveRtksWeights) {
  const std::vector<Orbit> orbits = {
      {}, {false, 30, 220}, {false, 0, 360, 2, 30}, {true}, {true, 0, 180}};
  for (const Orbit &orbit : orbits) {
    Scene scene = SceneOf(orbit, GetParam());
    Project(scene, Rod(36));
    const Floats ours = scene.Reconstruct();
    scene.settings.rtk_weights = 1;
    EXPECT_TRUE(Agree(ours, scene.Reconstruct(), 1e-6));
  }
}

TEST_P(Weighting, AHalfFanScanKeepsItsWeightsAndItsFieldAmongHoles) {
  Orbit one{false, 0, 340, 2, 30}, gated{false, 0, 360, 1, -30};
  for (int cycle = 0; cycle < 12; ++cycle) {
    gated.holes.emplace_back(30 * cycle + 7, 23);
  }
  for (const Orbit &orbit : {one, gated}) {
    const Scene scene = SceneOf(orbit, GetParam());
    EXPECT_TRUE(scene.Plan().displaced_detector);
    EXPECT_FALSE(scene.Plan().short_scan);
    EXPECT_THAT(CodesOf(scene), ElementsAre("missing-directions"));
    EXPECT_LT(ErrorOf(orbit, {Ellipsoid({0, 0, 0}, {65, 1e5, 65})}, 40), 0.1);
  }
}

// The same views as vectors, after `change` has had each one with its share of the scan.
Scene AsVectors(const Orbit &orbit,
                const std::function<void(cone_view_vectors &, double)> &change) {
  Scene scene = SceneOf(orbit);
  std::vector<cone_view_vectors> views(cone_geometry_view_count(scene.geometry.get()));
  for (size_t k = 0; k < views.size(); ++k) {
    EXPECT_EQ(cone_geometry_get_vectors(scene.geometry.get(), k, &scene.scan.detector, &views[k],
                                        nullptr),
              CONE_OK);
    change(views[k], static_cast<double>(k) / static_cast<double>(views.size()));
  }
  std::shuffle(views.begin(), views.end(), std::mt19937(1));
  cone_geometry *made = nullptr;
  EXPECT_EQ(cone_geometry_from_vectors(orbit.parallel ? CONE_BEAM_PARALLEL : CONE_BEAM_CONE,
                                       views.data(), views.size(), kColumns, orbit.rows, &made,
                                       &scene.scan.detector, nullptr),
            CONE_OK);
  scene.geometry.reset(made, cone_geometry_destroy);
  return scene;
}

TEST_P(Weighting, ParametersMaySpellATiltedCircle) {
  const double cosine = std::cos(20 * kDegree), sine = std::sin(20 * kDegree);
  Scene scene = AsVectors({false, 0, 360, 2, 0, 0, 0, 0, 96}, [&](cone_view_vectors &view, double) {
    for (double *v : {view.source, view.centre, view.column_step, view.row_step}) {
      std::tie(v[0], v[1]) = std::pair(cosine * v[0] - sine * v[1], sine * v[0] + cosine * v[1]);
    }
  });
  SetViews(scene, test::ViewsOf(scene));
  scene.settings.hardware = GetParam();
  Project(scene, {Ball({0, 0, 0}, 36)});
  EXPECT_LT(WorstError(scene, scene.Reconstruct()), 0.005);
  EXPECT_THAT(CodesOf(scene), IsEmpty());
}

TEST(OrbitChecks, EveryGapCounts) {
  const std::pair<Orbit, std::vector<std::string>> cases[] = {
      {{false, 0, 200}, {}},
      {{false, 0, 190}, {"short-arc"}},
      {{true, 0, 180}, {}},
      {{true, 0, 170}, {"short-arc"}},
      {{false, 0, 360, 18}, {}},
      {{false, 0, 360, 30}, {"few-views"}},
      {{false, 0, 360, 2, 0, 0, 0, 0, 4, {{40, 50}, {130, 30}}}, {}},
      {{false, 0, 360, 2, 0, 0, 0, 0, 4, {{40, 16}, {220, 16}}}, {"missing-directions"}},
      {{true, 0, 360, 2, 0, 0, 0, 0, 4, {{40, 16}, {220, 16}}}, {"missing-directions"}},
      {{false, 0, 220, 2, 0, 0, 0, 0, 4, {{100, 12}}}, {"missing-directions"}},
      {{true, 0, 180, 2, 0, 0, 0, 0, 4, {{100, 12}}}, {"missing-directions"}},
      {{false, 0, 220, 2, 2}, {}},
      {{false, 0, 220, 2, 20}, {"shifted-short-scan"}},
  };
  for (const auto &each : cases) {
    EXPECT_EQ(CodesOf(SceneOf(each.first)), each.second) << &each - cases;
  }
}

TEST(OrbitChecks, WhatIsNoCircleIsFoundInAnyOrder) {
  for (const bool parallel : {false, true}) {
    const auto rise = [&](cone_view_vectors &view, double height) {
      view.source[1] += parallel ? 0 : height;
      view.centre[1] += height;
    };
    const Orbit turns{parallel, 0, 720, 3.1};
    EXPECT_THAT(CodesOf(AsVectors(turns, [](cone_view_vectors &, double) {})), IsEmpty());
    for (const Scene &scene :
         {AsVectors(turns, [&](auto &view, double done) { rise(view, 16 * done); }),
          AsVectors(turns, [&](auto &view, double done) { rise(view, done < 0.5 ? 0 : 12); })}) {
      // In a parallel beam only the detector moves, and the slices that all views see are right.
      if (parallel) {
        EXPECT_THAT(CodesOf(scene), ElementsAre("not-circular"));
      } else {
        EXPECT_THAT(Refusal(scene), ::testing::HasSubstr("sart, cg or tv"));
      }
    }
    EXPECT_THAT(CodesOf(AsVectors(turns,
                                  [](cone_view_vectors &view, double done) {
                                    for (int k = 0; k < 3; ++k) {
                                      view.centre[k] +=
                                          (done < 0.5 ? -30 : 30) * view.column_step[k];
                                    }
                                  })),
                ElementsAre("detector-moves"));
  }
  EXPECT_THAT(
      CodesOf(AsVectors({}, [](cone_view_vectors &view, double) { view.source[0] *= 1.2; })),
      ElementsAre("not-circular"));
}

TEST(OrbitChecks, ALeaningAxisIsNoDoubtAndItsFieldIsOnTheCentralRay) {
  for (const bool parallel : {false, true}) {
    const Orbit orbit{parallel, 0, 360, 4, 0, 0, 30};
    for (const Scene &scene : {SceneOf(orbit), AsVectors(orbit, [](auto &, double) {})}) {
      EXPECT_THAT(CodesOf(scene), IsEmpty());
      cone_orbit found;
      ASSERT_CONE_OK(
          cone_geometry_get_orbit(scene.geometry.get(), &scene.scan.detector, &found, &error));
      EXPECT_NEAR(found.pixel_size, 1, 1e-6);
      // The ends are where the outer rows' rays cross the axis, which in a cone beam is lopsided.
      const double half = (orbit.rows - 1) / 2.0, cosine = std::sqrt(0.75);
      const double tangent = parallel ? 0 : half / kSid;
      const double near = half / (cosine + tangent / 2), far = half / (cosine - tangent / 2);
      EXPECT_NEAR(found.field_top - found.field_bottom, near + far, 1e-3);
      EXPECT_NEAR(std::abs(found.field_centre[1] +
                           found.axis[1] * (found.field_top + found.field_bottom) / 2),
                  (far - near) / 2, 1e-3);
    }
  }
}

} // namespace
} // namespace conebeam::test
