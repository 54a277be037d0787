// --auto-centre, --rings and `conebeam calibrate`, as a user runs them.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <jansson.h>

#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Values = std::vector<double>;

// A number or a truth value of a JSON text, by its keys. An array gives its last item.
double Lookup(const std::string &text, const std::vector<const char *> &keys) {
  const std::unique_ptr<json_t, void (*)(json_t *)> root(json_loads(text.c_str(), 0, nullptr),
                                                         json_decref);
  json_t *value = root.get();
  for (const char *key : keys) {
    value = json_object_get(value, key);
  }
  value = json_is_array(value) ? json_array_get(value, json_array_size(value) - 1) : value;
  return json_is_boolean(value)  ? json_is_true(value)
         : json_is_number(value) ? json_number_value(value)
                                 : NAN;
}

class Command : public testing::Test {
protected:
  Outcome Succeed(const std::string &command) const {
    Outcome outcome = Shell(folder, command);
    EXPECT_EQ(outcome.exit_code, 0) << command << '\n' << outcome.errors;
    return outcome;
  }

  // The truth is 2.5 pixels and 1 degree from claimed.xml, and turns the other way.
  void Simulate() const {
    Succeed("conebeam geometry -n 60 --sid 500 --sdd 1000 -o claimed.xml && "
            "conebeam geometry -n 60 --sid 500 --sdd 1000 --arc=-360 --proj_iso_x=-20 "
            "--in_angle 1 -o true.xml && "
            "conebeam phantom -g true.xml -o views.mha --size 72,64 --spacing 8");
  }

  std::string folder = MakeScratchFolder();
};

TEST_F(Command, CalibrateWritesTheGeometryThatAutoCentreUses) {
  Simulate();
  const Outcome outcome =
      Succeed("conebeam calibrate -g claimed.xml -p . -r views.mha -o found.xml "
              "--json --sheet sheet.png --sheet-count 3");
  EXPECT_NEAR(Lookup(outcome.output, {"calibration", "offset", "pixels"}), 2.5, 0.1);
  EXPECT_THAT(outcome.errors, HasSubstr("turns the other way"));
  EXPECT_THAT(outcome.errors, HasSubstr("degrees anticlockwise"));
  EXPECT_EQ(ReadFile(folder + "/sheet.png").substr(1, 3), "PNG");
  const std::string fdk = "conebeam fdk -p . -r views.mha --size 32 --spacing 8 ";
  Succeed(fdk + "-g found.xml -o a.mha && " + fdk + "-g claimed.xml --auto-center -o b.mha && " +
          "conebeam compare a.mha b.mha --tolerance 1e-5");
}

TEST_F(Command, KeepsTheGeometryWithAWarningWhenTheDataCannotTell) {
  const Outcome outcome =
      Succeed("conebeam geometry -n 20 --arc 90 -o claimed.xml && "
              "conebeam phantom -g claimed.xml -o views.mha --size 32 --spacing 16 && "
              "conebeam calibrate -g claimed.xml -p . -r views.mha -o found.xml");
  EXPECT_THAT(outcome.errors, HasSubstr("do not tell where the rotation axis is"));
  const std::string found = ReadFile(folder + "/found.xml");
  EXPECT_THAT(found, HasSubstr("<GantryAngle>4.5<"));
  EXPECT_THAT(found, Not(testing::ContainsRegex("Offset|InPlane")));
}

TEST_F(Command, RefusesWhatCannotBeDone) {
  Simulate();
  const std::string claimed = ReadFile(folder + "/claimed.xml");

  const struct {
    const char *command;
    int exit_code;
    const char *cause;
  } cases[] = {{"calibrate -o claimed.xml", 1, "claimed.xml"},
               {"calibrate -o volume.mha", 2, ".xml"},
               {"calibrate --sheet sheet.tif", 2, ".png"},
               {"calibrate --sheet-step 2", 2, "--sheet"},
               {"calibrate --sheet s.png --sheet-height 900", 1, "outside the field of view"},
               {"calibrate --no-auto-centre", 2, "does not apply"},
               {"calibrate --memory 100K", 1, "memory budget"},
               {"fdk -o v.mha --auto-centre --no-auto-center", 2, "cannot be given with"},
               {"fdk -o v.mha --ring-window 8", 2, "odd"},
               {"fdk -o v.mha --rings --watch", 2, "whole scan"}};

  for (const auto &each : cases) {
    const Outcome outcome = Shell(folder, std::string("conebeam ") + each.command +
                                              " -g claimed.xml -p . -r views.mha");
    EXPECT_EQ(outcome.exit_code, each.exit_code) << each.command;
    EXPECT_THAT(outcome.errors, HasSubstr(each.cause)) << each.command;
  }
  EXPECT_EQ(ReadFile(folder + "/claimed.xml"), claimed);
}

double Mean(const Values &values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double Dot(const Values &a, const Values &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The standard deviation about a fitted parabola.
double Ripple(Values values) {
  const double count = values.size();
  for (int degree = 0; degree < 3; ++degree) {
    Values basis; // orthogonal polynomials
    for (size_t k = 0; k < values.size(); ++k) {
      const double x = k - (count - 1) / 2;
      basis.push_back(std::pow(x, degree) - (degree == 2 ? (count * count - 1) / 12 : 0));
    }
    const double share = Dot(values, basis) / Dot(basis, basis);
    for (size_t k = 0; k < values.size(); ++k) {
      values[k] -= share * basis[k];
    }
  }
  return std::sqrt(Dot(values, values) / count);
}

// Slices of the cylinder from z = 0 up, centred on the axis, with voxels of nearly 0.5 mm.
class Slices {
public:
  explicit Slices(const std::string &file) {
    std::istringstream(file.substr(file.find("DimSize =") + 9)) >> side_;
    std::istringstream(file.substr(file.find("ElementSpacing =") + 16)) >> spacing_;
    const std::string data = file.substr(file.find("LOCAL\n") + 6);
    voxels_.resize(data.size() / sizeof(float));
    std::memcpy(voxels_.data(), data.data(), data.size());
  }

  // Circles from `inner` to `outer` mm, in the mean of some slices.
  std::vector<Values> Circles(int first, int last, double inner, double outer) const {
    std::vector<Values> circles;
    for (int step = 0; inner + step / 2.0 <= outer; ++step) {
      const double radius = (inner + step / 2.0) / spacing_;
      Values &circle = circles.emplace_back(360);
      for (int k = 0; k < 360; ++k) {
        for (int slice = first; slice <= last; ++slice) {
          circle[k] +=
              At(radius * std::cos(k * M_PI / 180), radius * std::sin(k * M_PI / 180), slice) /
              (last - first + 1);
        }
      }
    }
    return circles;
  }

private:
  double At(double x, double y, size_t slice) const {
    double i, j;
    const double u = std::modf(x + (side_ - 1) / 2.0, &i), v = std::modf(y + (side_ - 1) / 2.0, &j);
    const float *p = &voxels_.at((slice * side_ + size_t(j)) * side_ + size_t(i));
    return (1 - v) * ((1 - u) * p[0] + u * p[1]) + v * ((1 - u) * p[side_] + u * p[side_ + 1]);
  }

  size_t side_ = 0;
  double spacing_ = 0;
  std::vector<float> voxels_;
};

// The solid disc lies at z = 0 to 0.5 mm, and the wall and the lattice are judged at 14.5 to 16.5.
struct Quality {
  double rings, disc, wall = 0, lattice = 0;
  std::vector<Values> circles; // through the lattice

  explicit Quality(const Slices &slices) {
    Values means;
    for (const Values &circle : slices.Circles(0, 1, 2, 22)) {
      means.push_back(Mean(circle));
    }
    rings = Ripple(means);
    disc = Mean(means);
    for (const Values &circle : slices.Circles(29, 33, 22, 30)) {
      wall = std::max(wall, Mean(circle));
    }
    circles = slices.Circles(29, 33, 4, 22);
    for (const Values &circle : circles) {
      lattice += (Dot(circle, circle) / circle.size() - std::pow(Mean(circle), 2)) / circles.size();
    }
    lattice = std::sqrt(lattice);
  }

  double DistanceFrom(const Quality &other) const {
    double square = 0;
    for (size_t k = 0; k < circles.size(); ++k) {
      const Values &a = circles[k], &b = other.circles[k];
      square += Dot(a, a) - 2 * Dot(a, b) + Dot(b, b);
    }
    return std::sqrt(square);
  }
};

constexpr char kKnownAxis[] = "--axis-offset 1.05 --axis-tilt=-0.84";

class Cylinder : public Command {
protected:
  void SetUp() override { CONE_REQUIRE_DATA("cylinder"); }

  Quality Reconstruct(const std::string &flags) {
    errors = Succeed("conebeam fdk " + scan + " " + grid + " -o out.mha " + flags).errors;
    return Quality(Slices(ReadFile(folder + "/out.mha")));
  }

  const std::string images = "'" + DataPath("cylinder/projections") + "' --pixel 0.74052";
  std::string scan = images + " --sid 308.7 --sdd 457.7 --axis horizontal";
  std::string grid = "--size 128,128,34 --spacing 0.49945 --origin=-31.715075,-31.715075,0";
  std::string errors;
};

TEST_F(Cylinder, BecomesSharpAndLosesItsRings) {
  const Quality blurred = Reconstruct("--no-auto-centre");
  EXPECT_THAT(errors, HasSubstr("give --axis-offset 1.0"));

  const Quality sharp = Reconstruct("--auto-centre");
  const std::string report = ReadFile(folder + "/out.mha.json");
  EXPECT_NEAR(Lookup(report, {"geometry", "calibration", "axis_pixel"}), 88.05, 0.3);
  EXPECT_NEAR(Lookup(report, {"geometry", "calibration", "tilt", "degrees_clockwise"}), -0.84, 0.2);
  EXPECT_EQ(Lookup(report, {"geometry", "calibration", "direction", "found"}), 1);
  EXPECT_EQ(Lookup(report, {"geometry", "calibration", "direction", "reversed"}), 0);
  EXPECT_GT(sharp.lattice, blurred.lattice);
  const Quality known = Reconstruct(kKnownAxis);
  EXPECT_THAT(errors, Not(HasSubstr("warning")));
  EXPECT_LT(sharp.DistanceFrom(known), blurred.DistanceFrom(known) / 10);

  // The axis is sought by default, and a wrong direction is put right.
  const Quality clean = Reconstruct("--rings --clockwise");
  EXPECT_THAT(errors, HasSubstr("turns the other way"));
  EXPECT_LT(clean.rings, 0.2 * sharp.rings);
  EXPECT_NEAR(clean.disc / sharp.disc, 1, 0.01);
  EXPECT_GT(clean.wall, 0.95 * sharp.wall);
  EXPECT_GT(clean.lattice, 0.95 * sharp.lattice);
  std::printf("rings %.5f to %.5f; kept: disc %.4f, wall %.3f, lattice %.3f\n", sharp.rings,
              clean.rings, clean.disc / sharp.disc, clean.wall / sharp.wall,
              clean.lattice / sharp.lattice);
}

TEST_F(Cylinder, IsSharpThroughTheGeometryFileOfABinnedCalibration) {
  const Quality known = Reconstruct(kKnownAxis);
  Succeed("conebeam calibrate " + scan + " --bin 2 -o found.xml");
  scan = images + " -g found.xml";
  grid = "--slices 87,120"; // that world has its axis along y
  const Quality found = Reconstruct("");
  EXPECT_NEAR(found.lattice / known.lattice, 1, 0.03);
  EXPECT_NEAR(found.wall / known.wall, 1, 0.03);
}

} // namespace
} // namespace conebeam::test
