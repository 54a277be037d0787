#include "conebeam/io/files.h"

#include <cfloat>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using Geometry = std::unique_ptr<cone_geometry, decltype(&cone_geometry_destroy)>;
using testing::HasSubstr;

std::string Element(const std::string &name, const std::string &text) {
  return "<" + name + ">" + text + "</" + name + ">";
}

std::string Document(const std::string &body, const std::string &version = "3") {
  return "<?xml version=\"1.0\"?>\n<!DOCTYPE RTKGEOMETRY>\n<RTKThreeDCircularGeometry version=\"" +
         version + "\">" + Element("SourceToIsocenterDistance", "600") +
         Element("SourceToDetectorDistance", "900") + "\n" + body + "</RTKThreeDCircularGeometry>";
}

std::string View(const std::string &name, const std::string &text) {
  return Element("Projection", Element(name, text));
}

std::string Repeat(const std::string &text, int count) {
  std::string all;
  while (count-- > 0) {
    all += text;
  }
  return all;
}

class RtkXml : public testing::Test {
protected:
  Geometry Load(const std::string &path) {
    cone_geometry *geometry = nullptr;
    error_ = {};
    const cone_status status = cone_geometry_read_rtk_xml(path.c_str(), &geometry, &error_);
    EXPECT_EQ(status == CONE_OK, geometry != nullptr);
    return {geometry, cone_geometry_destroy};
  }

  Geometry Parse(const std::string &text) {
    WriteFile(path_, text);
    return Load(path_);
  }

  std::string Write(const Geometry &geometry) {
    EXPECT_EQ(cone_geometry_write_rtk_xml(path_.c_str(), geometry.get(), &error_), CONE_OK)
        << error_.message;
    return ReadFile(path_);
  }

  cone_view_parameters Get(const Geometry &geometry, int64_t view) {
    cone_view_parameters parameters = {};
    EXPECT_EQ(cone_geometry_get_parameters(geometry.get(), view, &parameters, &jaws_, nullptr),
              CONE_OK)
        << error_.message;
    return parameters;
  }

  std::string folder_ = MakeScratchFolder(), path_ = folder_ + "/geometry.xml";
  cone_error error_ = {};
  cone_collimation jaws_ = {};
};

TEST_F(RtkXml, AValueHoldsUntilTheNextOfItsName) {
  const Geometry geometry =
      Parse(Document(View("ProjectionOffsetX", " 5\n") + View("Angle", "90") +
                         Element("Comment", "any text") + View("projectionoffsetx", "-7e0"),
                     "2"));
  ASSERT_EQ(cone_geometry_view_count(geometry.get()), 3) << error_.message;
  EXPECT_EQ(Get(geometry, 1).projection_offset[0], 5);
  EXPECT_EQ(Get(geometry, 2).projection_offset[0], -7);
  EXPECT_DOUBLE_EQ(Get(geometry, 2).gantry_angle, M_PI / 2);
  EXPECT_EQ(Get(geometry, 2).source_to_detector, 900);
}

TEST_F(RtkXml, AMatrixIsCheckedOnlyWhereItIsGiven) {
  EXPECT_TRUE(Parse(Document(View("Matrix", "-900.0009 0 0 0  0 -900 0 0  0 0 1 -600") +
                             View("GantryAngle", "10"))))
      << error_.message;
  EXPECT_FALSE(Parse(Document(View("Matrix", "-900.03 0 0 0  0 -900 0 0  0 0 1 -600"))));
  EXPECT_THAT(error_.message, HasSubstr("the Matrix of view 0 has -900.03 in row 1, column 1"));
}

TEST_F(RtkXml, AnOpenJawAsRtkRoundsItIsOpen) {
  Get(Parse(Document(View("CollimationUInf", "1.79769313486232e+308"))), 0);
  EXPECT_EQ(jaws_.u_lower, DBL_MAX);
}

TEST_F(RtkXml, ABadFileIsRefusedWithItsCause) {
  const std::string good = Document(View("GantryAngle", "0"));
  const std::string cases[][2] = {
      {"", "is empty"},
      {good.substr(0, good.size() - 9), "malformed XML"},
      {"<Scan/>", "the root is <Scan>"},
      {"<RTKThreeDCircularGeometry/>", "not 2 or 3"},
      {Document("<Projection/>", "4"), "'4', not 2 or 3"},
      {Document(""), "no views"},
      {Document(View("GantryAngle", "ten")), "line 4: <GantryAngle> holds 'ten'"},
      {Document(View("GantryAngle", "nan")), "'nan'"},
      {Document(View("GantryAngle", "1e999")), "'1e999'"},
      {Document(View("GantryAngle", "1,5")), "'1,5'"},
      {Document(View("GantryAngle", "1 2")), "'1 2'"},
      {Document(View("GantryAngle", "")), "''"},
      {Document(View("GantryAngle", Repeat("0", 5000))), "limit of 4095 characters"},
      {Document(View("Matrix", "1 2 3")), "not 12 finite numbers"},
      {Document(View("RadiusCylindricalDetector", "-900")), "cylindrical"},
      {Document(View("SourceToIsocenterDistance", "0")), "view 0"},
      {Document(View("SourceToIsocenterDistance", "-600")), "-600"},
      {Document("<Projection/>" + View("SourceToDetectorDistance", "0")), "view 1"},
      {Document(Repeat("<a>", 100)), "nested over 64 deep"},
      {Document("<a b='" + std::string(2 << 20, 'x') + "'/>"), "over 1 MiB"},
      {"<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", "DOCTYPE"},
  };
  for (const auto &[text, cause] : cases) {
    EXPECT_FALSE(Parse(text)) << cause;
    EXPECT_THAT(error_.message, testing::AllOf(testing::StartsWith(path_), HasSubstr(cause)));
  }
  std::filesystem::resize_file(path_, (1 << 30) + 1);
  EXPECT_FALSE(Load(path_));
  EXPECT_THAT(error_.message, HasSubstr("1 GiB"));
}

TEST_F(RtkXml, ConstantsAreWrittenOnceAndAnglesWithinATurn) {
  const std::string text =
      Write(Parse(Document(View("GantryAngle", "-90") + View("GantryAngle", "-1e-14"))));
  EXPECT_THAT(text, HasSubstr("900</SourceToDetectorDistance>\n  <Projection>\n"
                              "    <GantryAngle>270</GantryAngle>\n    <Matrix>"));
  EXPECT_THAT(text, HasSubstr("<GantryAngle>0</GantryAngle>"));
  EXPECT_THAT(text, testing::Not(testing::ContainsRegex("Offset|Collimation")));
}

TEST_F(RtkXml, RandomGeometriesSurviveARoundTrip) {
  std::mt19937 engine(7);
  const auto random = [&engine] { return std::uniform_real_distribution<>(-1, 1)(engine); };
  for (const double source_to_detector : {900, 0}) {
    std::vector<cone_view_parameters> views;
    std::vector<cone_collimation> jaws;
    for (int view = 0; view < 50; ++view) {
      views.push_back({600 + random(),
                       source_to_detector * (1 + random() / 9),
                       9 * random(),
                       random(),
                       random(),
                       {random(), random()},
                       {99 * random(), random()}});
      jaws.push_back({view % 2 ? DBL_MAX : 50, 60, DBL_MAX, DBL_MAX});
    }
    cone_geometry *made = nullptr;
    ASSERT_EQ(cone_geometry_from_parameters(views.data(), jaws.data(), 50, &made, nullptr),
              CONE_OK);
    const Geometry copy = Parse(Write({made, [](cone_geometry *) {}}));
    for (int view = 0; view < 50; ++view) {
      double expected[12], found[12];
      ASSERT_EQ(cone_geometry_get_matrix(made, view, nullptr, expected, nullptr), CONE_OK);
      ASSERT_EQ(cone_geometry_get_matrix(copy.get(), view, nullptr, found, nullptr), CONE_OK);
      EXPECT_THAT(found, testing::Pointwise(testing::DoubleNear(1e-8), expected));
      Get(copy, view);
      EXPECT_EQ(jaws_.u_lower, jaws[view].u_lower);
      EXPECT_EQ(jaws_.u_upper, 60);
    }
    cone_geometry_destroy(made);
  }
}

TEST_F(RtkXml, ReadsTheClinicalFiles) {
  CONE_REQUIRE_DATA("metadata/rtk-xml");
  EXPECT_TRUE(Load(DataPath("metadata/rtk-xml/elekta-v3.xml"))) << error_.message;
  const Geometry varian = Load(DataPath("metadata/rtk-xml/varian-v3.xml"));
  EXPECT_EQ(Get(varian, 1).projection_offset[0], -159.999552741444);
}

TEST_F(RtkXml, ADecimalCommaLocaleChangesNothingAndIsLeftAlone) {
  const std::string text = Document(View("ProjectionOffsetX", "0.127"));
  const std::string plain = Write(Parse(text));
  MakeCommaLocale(folder_);
  setenv("LOCPATH", folder_.c_str(), 1);
  ASSERT_NE(std::setlocale(LC_NUMERIC, "comma"), nullptr);
  EXPECT_EQ(Get(Parse(text), 0).projection_offset[0], 0.127);
  EXPECT_EQ(Write(Parse(text)), plain);
  EXPECT_EQ(std::to_string(0.5), "0,500000");
  std::setlocale(LC_NUMERIC, "C");
  unsetenv("LOCPATH");
}

} // namespace
} // namespace conebeam::test
