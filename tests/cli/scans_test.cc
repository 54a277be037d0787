// The program against RTK's volumes, a measured fan-beam scan, and two clinical geometries.
#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>

#include "conebeam/device.h"
#include "tests/cli/fixture.h"

namespace conebeam::test {
namespace {

struct BackEnd {
  const char *name, *flags, *tolerance;
};

constexpr BackEnd kBackEnds[] = {
    {"reference", "--hardware reference", "1e-4"},
    {"cpu", "--hardware cpu", "1e-4"},
    {"gpu_single", "--hardware cuda --precision single", "1e-4"},
    {"gpu_mixed", "--hardware cuda --precision mixed", "1e-3"},
};

constexpr const char *kCases[] = {"cylinder",
                                  "detector_offsets",
                                  "full_scan",
                                  "half_fan",
                                  "half_fan_collimated",
                                  "half_fan_wobble",
                                  "hann",
                                  "offcentre_volume",
                                  "parallel",
                                  "parallel_half_turn",
                                  "projection_origin",
                                  "rotated_volume",
                                  "short_scan",
                                  "short_scan_offset",
                                  "short_scan_reversed",
                                  "source_offset",
                                  "tilted",
                                  "truncated",
                                  "uint16_tiff",
                                  "uneven_angles"};

// Why there is no GPU, or nothing.
std::string GpuProblem() {
  cone_error error = {};
  (void)cone_device_check(CONE_DEVICE_AUTO, nullptr, &error);
  return error.message;
}

class RtkCase : public Folder,
                public testing::WithParamInterface<std::tuple<BackEnd, const char *>> {};

TEST_P(RtkCase, MatchesRtk) {
  const BackEnd back_end = std::get<0>(GetParam());
  const std::string name = std::get<1>(GetParam());
  const bool measured = name == "cylinder";
  const std::string data = measured ? name : "rtk-cases/" + name;
  CONE_REQUIRE_DATA(data);
  if (std::string(back_end.flags).find("cuda") != std::string::npos && !GpuProblem().empty()) {
    CONE_SKIP_GPU_TEST(GpuProblem());
  }
  const Outcome outcome =
      Run("ln -s '" + DataPath(data) + "' case && conebeam fdk -g case/geometry.xml -p case/" +
          (measured ? "projections" : "") +
          " -r \"$(cat case/regexp)\" -o out.mha $(cat case/args) --rtk-weights " + back_end.flags +
          " && conebeam compare out.mha case/expected.mha --mask case/mask.mha " + "--tolerance " +
          back_end.tolerance);
  if (name == "short_scan_offset") {
    EXPECT_THAT(outcome.errors, testing::MatchesRegex("conebeam: warning: [^\n]*narrow[^\n]*\n"));
  } else {
    EXPECT_EQ(outcome.errors, ""); // compare would warn of another grid
  }
}

std::string CaseName(const testing::TestParamInfo<RtkCase::ParamType> &test) {
  return std::get<0>(test.param).name + std::string("_") + std::get<1>(test.param);
}

INSTANTIATE_TEST_SUITE_P(, RtkCase,
                         testing::Combine(testing::ValuesIn(kBackEnds), testing::ValuesIn(kCases)),
                         CaseName);

constexpr const char *kProjectorCases[] = {"back_joseph",         "cg_plain",
                                           "cg_weighted",         "forward_anisotropic",
                                           "forward_border",      "forward_coarse_voxels",
                                           "forward_cylindrical", "forward_cylindrical_off_source",
                                           "forward_direction",   "forward_helical",
                                           "forward_offsets",     "forward_parallel",
                                           "forward_plain",       "forward_tilted",
                                           "sart_default",        "sart_sirt",
                                           "sart_subsets"};

class ProjectorCase : public RtkCase {};

// Each case is RTK's command line with only the program's name changed.
TEST_P(ProjectorCase, MatchesRtk) {
  const BackEnd back_end = std::get<0>(GetParam());
  const std::string name = std::get<1>(GetParam()), kind = name.substr(0, name.find('_'));
  CONE_REQUIRE_DATA("projector-cases/" + name);
  if (std::string(back_end.flags).find("cuda") != std::string::npos && !GpuProblem().empty()) {
    CONE_SKIP_GPU_TEST(GpuProblem());
  }
  const std::string command =
      kind == "forward" ? "project -i volume.mha"
                        : (kind == "back" ? "backproject" : kind) + " -p . -r \"$(cat regexp)\"";
  const Outcome outcome = Run(
      "ln -s '" + DataPath("projector-cases/" + name) + "'/* . && conebeam " + command +
      " -g geometry.xml -o out.mha $(cat args) " + back_end.flags +
      " && expected=expected_zero_border.mha && { [ -e $expected ] || expected=expected.mha; }" +
      " && conebeam compare out.mha $expected $([ -e mask.mha ] && echo --mask mask.mha)" +
      " --tolerance " + back_end.tolerance);
  EXPECT_EQ(outcome.errors, "");
}

INSTANTIATE_TEST_SUITE_P(, ProjectorCase,
                         testing::Combine(testing::ValuesIn(kBackEnds),
                                          testing::ValuesIn(kProjectorCases)),
                         CaseName);

using Scan = Folder;

TEST_F(Scan, TheMeasuredCylinderRunsThroughATileKernelOnAGpu) {
  CONE_REQUIRE_DATA("cylinder");
  if (!GpuProblem().empty()) {
    CONE_SKIP_GPU_TEST(GpuProblem());
  }
  const Outcome outcome =
      Run("ln -s '" + DataPath("cylinder") + "' case && conebeam fdk -g case/geometry.xml " +
          "-p case/projections -r png -o out.mha $(cat case/args) --precision single -v");
  EXPECT_THAT(outcome.errors, testing::HasSubstr("kernel tile"));
}

double Position(const cone_grid &grid, int axis, int64_t index) {
  return grid.origin[axis] + grid.spacing[axis] * static_cast<double>(index);
}

TEST_F(Scan, HelsinkiMatchesItsSegmentation) {
  CONE_REQUIRE_DATA("helsinki");
  Run("ln -s '" + DataPath("helsinki") + "' case && conebeam fdk -g case/geometry.xml -p case " +
      "-r projections.mha -o out.mha --size 512,1,512 --spacing 0.1483223");
  const Image volume = Load("out.mha"), segmentation = Load("case/segmentation.png");
  double found = 0, marked = 0, both = 0, sum = 0;
  for (int64_t z = 0; z < 512; ++z) {
    for (int64_t x = 0; x < 512; ++x) {
      const double radius = std::hypot(Position(volume.grid, 0, x), Position(volume.grid, 2, z));
      const bool is_found = volume.At(x, 0, z) > 0.018 && radius <= 39;
      const bool is_marked = segmentation.At(x, z, 0) != 0;
      found += is_found;
      marked += is_marked;
      both += is_found && is_marked;
      sum += is_marked ? volume.At(x, 0, z) : 0;
    }
  }
  EXPECT_GE(2 * both / (found + marked), 0.999);
  EXPECT_NEAR(sum / marked, 0.0330, 0.0001);
}

class Clinical : public Folder,
                 public testing::WithParamInterface<std::tuple<const char *, const char *>> {
protected:
  // The detector has only the rows that the central plane needs.
  Image Reconstruct(const std::string &ellipsoid, const std::string &grid) const {
    const auto [file, pitch] = GetParam();
    const std::string geometry = " -g '" + DataPath("metadata/rtk-xml/") + file + "'";
    Run("conebeam phantom -o p.mha --size 512,32 --spacing " + std::string(pitch) + geometry +
        " --ellipsoid " + ellipsoid + " && conebeam fdk -p . -r p.mha -o v.mha " + grid + geometry);
    return Load("v.mha");
  }
};

// Whether the circle of 5 mm about a point lies within the ellipse of semi-axes 170 and 120 mm.
bool IsWellInside(double x, double z) {
  constexpr int kDirections = 72;
  for (int direction = 0; direction < kDirections; ++direction) {
    const double angle = 2 * M_PI * direction / kDirections;
    if (std::hypot((x + 5 * std::cos(angle)) / 170, (z + 5 * std::sin(angle)) / 120) > 1) {
      return false;
    }
  }
  return true;
}

TEST_P(Clinical, AnEllipsoidIsWithinHalfAPercent) {
  CONE_REQUIRE_DATA("metadata/rtk-xml");
  const Image volume = Reconstruct("0,0,0,170,150,120,0.02", "--size 171,1,121 --spacing 2");
  double worst = 0;
  int count = 0;
  for (int64_t z = 0; z < volume.grid.size[2]; ++z) {
    for (int64_t x = 0; x < volume.grid.size[0]; ++x) {
      if (IsWellInside(Position(volume.grid, 0, x), Position(volume.grid, 2, z))) {
        worst = std::max(worst, std::abs(volume.At(x, 0, z) / 0.02 - 1));
        ++count;
      }
    }
  }
  EXPECT_GT(count, 14000);
  EXPECT_LT(worst, 0.005);
}

TEST_P(Clinical, ABeadIsWithinATenthOfAMillimetre) {
  CONE_REQUIRE_DATA("metadata/rtk-xml");
  // The grid is off the bead's centre, so that a blank or smeared volume would not pass.
  const Image volume =
      Reconstruct("80,0,40,0.75,0.75,0.75,1", "--size 24 --spacing 0.25 --origin 78,-2,36.5");
  const float peak = *std::max_element(volume.values.begin(), volume.values.end());
  double mass = 0, moments[3] = {};
  for (int64_t index = 0; index < 24 * 24 * 24; ++index) {
    const double value = std::max(volume.values[index] - peak / 10.0, 0.0);
    const int64_t at[3] = {index % 24, index / 24 % 24, index / 24 / 24};
    mass += value;
    for (int axis = 0; axis < 3; ++axis) {
      moments[axis] += value * Position(volume.grid, axis, at[axis]);
    }
  }
  EXPECT_LT(std::hypot(moments[0] / mass - 80, moments[1] / mass, moments[2] / mass - 40), 0.1);
}

INSTANTIATE_TEST_SUITE_P(, Clinical,
                         testing::Values(std::tuple{"elekta-v3.xml", "0.8"},
                                         std::tuple{"varian-v3.xml", "0.776"}));

} // namespace
} // namespace conebeam::test
