// The parsers, on text and bytes in memory.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "recon/io/readers/panels/his_image.h"
#include "recon/io/readers/panels/varian_image.h"
#include "recon/io/scanners/folder.h"
#include "recon/io/text/angle_list.h"
#include "recon/io/text/metadata.h"
#include "recon/io/text/vector_list.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

const char kBowtie[] = "metadata/varian-xim/FilterBowtie.xim";

cone_io_span Span(const std::string &text) {
  return {text.data(), static_cast<int>(text.size())};
}

const uint8_t *Bytes(const std::string &text) {
  return reinterpret_cast<const uint8_t *>(text.data());
}

std::string Repeated(const std::string &text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) {
    all += text;
  }
  return all;
}

// Angles in steps of one degree, beside a monitor's readings.
std::string WithMonitor(int count) {
  std::string rows;
  for (int k = 0; k < count; ++k) {
    rows += std::to_string(k) + " " + std::to_string(9000 + k % 50) + "\n";
  }
  return rows;
}

// The angles, or else the error.
std::pair<std::vector<double>, std::string> ParseAngles(const std::string &text) {
  double *angles = nullptr;
  int64_t count = 0;
  cone_error error{};
  if (cone_io_parse_angles(Span(text), &angles, &count, &error) != CONE_OK) {
    return {{}, error.message};
  }
  const std::vector<double> list(angles, angles + count);
  std::free(angles);
  return {list, ""};
}

TEST(AngleList, ReadsTheFormsThatUsersHave) {
  for (const char *text : {
           "-10\n22.5\n180\n",
           "\xEF\xBB\xBF-10\r\n+22.5\r\n1.8e2",
           "\u221210\n22.5\n180",
           ",0\n0,-10.0\n1,22.5\n2,180.0\n",
           "-10\r22.5\r180\r",
           "angle\n\n-10,0\n\n22,5\n180,0\n\n",
           "-10,0\n22,5\n180,0\n",
           "# scan 7\n  -10\n\t22.5 \n180;;\n;;\n",
           "Scan 12 of 2024\nNr;Winkel [\xB0]\n1;-10,0\n2;22,5\n3;180\n",
           "index,theta\n0,-10\n1,22.5\n2,180\n",
           "0,-10.0\n1,22.5\n2,180.0\n",
           "0, -10\n1, 22.5\n2, 180\n",
           "\"n\",\"Angle\"\n\"1\",\"-10,0\"\n\"2\",\"22,5\"\n\"3\",\"180,0\"\n",
           "file,time,angle\na.tif,4,-10\nb.tif,5,22.5\nc.tif,9,180\n",
           "Proj Angle(deg)\n1: -10\n2: 22.5\n3: 180\n",
           "Projection\tAngle(deg)\tTime(s)\n1\t-10\t0.5\n2\t22.5\t1\n3\t180\t2\n",
           "tilt angle,theta,T (deg)\n1,-10,20\n1,22.5,29\n1,180,40\n",
           "7,angle: -10\n8,angle: 22.5\n9,angle: 180\n",
           "angle (rad)\n-0.17453292520\n0.39269908170\n3.14159265359\n",
       }) {
    const auto [angles, error] = ParseAngles(text);
    EXPECT_THAT(angles, testing::Pointwise(testing::DoubleNear(1e-8), {-10.0, 22.5, 180.0}))
        << text << error;
  }
}

TEST(AngleList, NamesWhatIsWrongOrAmbiguous) {
  const std::pair<std::string, const char *> cases[] = {
      {"", "empty"},
      {"angle\n", "line 1: \"angle\" has no number"},
      {"0\n10\n2O\n30\n40\n50\n", "line 3: \"2O\""},
      {"0\n10\nnan\n30\n40\n50\n", "line 3: \"nan\""},
      {"0,0\n1,20\n2,40\n3,60\n", "line 2: \"1,20\" could be one number or two"},
      {"angle\n1O\n20\n30\n40\n50\n", "line 2: \"1O\""},
      {"n;angle\n0;\n1;20\n2;30\n3;40\n", "line 2: \"0;\""},
      {"n;angle\n0;\n1;\n2;\n", "column \"angle\" has no numbers"},
      {"angle;theta\n0;5\n20;90\n40;175\n", "column 1 and column 2 could both be"},
      {"frame;time\n0;0\n1;20\n2;40\n", "column 2 is titled \"time\""},
      {"kind,counter\na,0\na,1\na,2\n", "column 2 is titled \"counter\""},
      {WithMonitor(360), "column 1 and column 2 could both be"},
      {"5;0\n7;20\n9;40\n", "2 columns"},
      {"0\n1.57\n3.14\n4.71\n", "if they are in radians"},
      {std::string("\xFF\xFE\x30\0\n\0", 6), "UTF-16"},
      {Repeated("1\n", 1000100), "limit"},
  };
  for (const auto &[text, message] : cases) {
    EXPECT_THAT(ParseAngles(text).second, HasSubstr(message));
  }
}

TEST(VectorList, TakesTwelveNumbersAfterAnOptionalIndex) {
  for (const char *text : {"1 2 3 4 5 6 7 8 9 10 11 12.5\n", "0;1;2;3;4;5;6;7;8;9;10;11;12,5\n",
                           "1,2,3,4,5,6,7,8,9,10,11,12.5\n"}) {
    cone_view_vectors *views = nullptr;
    int64_t count = 0;
    ASSERT_EQ(cone_io_parse_vectors(Span(text), &views, &count, nullptr), CONE_OK) << text;
    EXPECT_EQ(count, 1);
    EXPECT_EQ(views->source[0], 1);
    EXPECT_EQ(views->column_step[1], 8);
    EXPECT_EQ(views->row_step[2], 12.5);
    std::free(views);
  }
  cone_view_vectors *views = nullptr;
  int64_t count = 0;
  cone_error error{};
  EXPECT_NE(cone_io_parse_vectors(Span("1 2 3\n"), &views, &count, &error), CONE_OK);
  EXPECT_THAT(error.message, HasSubstr("have 3 numbers, and need 12"));
}

std::string ParseError(cone_io_metadata_parser *parse, const std::string &text) {
  cone_io_metadata metadata{};
  cone_error error{};
  (void)parse(Span(text), &metadata, &error);
  cone_io_metadata_free(&metadata);
  return error.message;
}

TEST(Metadata, LimitsAreRefusedByName) {
  EXPECT_THAT(ParseError(cone_io_parse_xml, Repeated("<a>", 65)), HasSubstr("limit of 64"));
  EXPECT_THAT(ParseError(cone_io_parse_xml, "<a>" + Repeated("<b>1</b>", 100001)),
              HasSubstr("limit of 100000"));
  EXPECT_THAT(ParseError(cone_io_parse_xml, "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>"),
              HasSubstr("DOCTYPE"));
  EXPECT_THAT(ParseError(cone_io_parse_ini, Repeated("\n", 100001)), HasSubstr("limit of 100000"));
  EXPECT_THAT(ParseError(cone_io_parse_ini, "[a]\n" + Repeated("b", 256) + "=1"),
              HasSubstr("limit of 255"));
  EXPECT_THAT(ParseError(cone_io_parse_ini, "[a]\nb=1\nb=2\n"), HasSubstr("line 3: duplicate"));
}

TEST(VarianImage, ARealFrameDecodesToItsKnownSum) {
  CONE_REQUIRE_DATA(kBowtie);
  const std::string file = ReadFile(DataPath(kBowtie));
  cone_io_varian_image image{};
  ASSERT_EQ(cone_io_parse_xim(Bytes(file), file.size(), &image, nullptr), CONE_OK);
  ASSERT_THAT(image.size, testing::ElementsAre(1024, 768));
  std::vector<int32_t> pixels(1024 * 768);
  ASSERT_EQ(cone_io_varian_decode(&image, pixels.data(), nullptr), CONE_OK);
  EXPECT_EQ(std::accumulate(pixels.begin(), pixels.end(), int64_t{0}), 6087751423);
  EXPECT_EQ(*std::max_element(pixels.begin(), pixels.end()), 26122);
  EXPECT_DOUBLE_EQ(image.spacing[0], 0.388);
  EXPECT_NEAR(image.angle, 180, 0.01);
  EXPECT_EQ(image.chamber, 90870);

  // A bow-tie filter is thinnest on the central ray, which confirms the sign of the panel's shift.
  const auto row = pixels.begin() + 1024 * 384;
  EXPECT_NEAR(std::max_element(row, row + 1024) - row,
              511.5 - image.detector_shift[0] / image.spacing[0], 100);
}

TEST(VarianImage, ACutOffOrDamagedFrameIsRefusedOrDecodedWithinBounds) {
  CONE_REQUIRE_DATA(kBowtie);
  const std::string file = ReadFile(DataPath(kBowtie));
  cone_io_varian_image image{};
  for (const size_t size : {size_t{0}, size_t{30}, size_t{500000}, file.size() - 1}) {
    EXPECT_NE(cone_io_parse_xim(Bytes(file.substr(0, size)), size, &image, nullptr), CONE_OK);
  }
  std::mt19937 random(1);
  int refused = 0;
  for (size_t place = 12; place < 44; ++place) {
    std::string damaged = file;
    damaged[place] = static_cast<char>(random());
    cone_status status = cone_io_parse_xim(Bytes(damaged), damaged.size(), &image, nullptr);
    if (status == CONE_OK) {
      ASSERT_LE(image.size[0] * image.size[1], static_cast<int64_t>(file.size()));
      std::vector<int32_t> pixels(image.size[0] * image.size[1]);
      status = cone_io_varian_decode(&image, pixels.data(), nullptr);
    }
    refused += status != CONE_OK;
  }
  EXPECT_GT(refused, 16);
}

TEST(HisImage, AHeaderThatClaimsMoreThanTheFileHoldsIsRefused) {
  uint8_t bytes[CONE_IO_HIS_HEADER_BYTES] = {0, 0x70, 68, 0};
  std::fill_n(bytes + 16, 6, 0xFF);
  cone_io_his_header header{};
  cone_error error{};
  EXPECT_EQ(cone_io_parse_his(bytes, 1000, &header, &error), CONE_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("65536 x 65536 x 65535"));
}

TEST(Folder, AGrowingScanListsItsViewsUpToTheFirstGap) {
  const std::string folder = MakeScratchFolder();
  for (const char *name : {"flat1.tif", "p8.tif", "p9.tif", "p10.tif", "p11.tif", "p13.tif"}) {
    WriteFile(folder + "/" + name, "unfinished");
  }
  cone_io_folder_options options{};
  options.growing = 1;
  options.view_count = 90;
  cone_io_file_list views{};
  ASSERT_EQ(cone_io_folder_views(folder.c_str(), &options, &views, nullptr), CONE_OK);
  ASSERT_EQ(views.count, 4);
  EXPECT_EQ(views.paths[3], folder + "/p11.tif");
  cone_io_file_list_free(&views);
}

} // namespace
} // namespace conebeam::test
