// A scratch folder in which a test runs commands and handles their images.
#ifndef CONEBEAM_TESTS_CLI_FIXTURE_H
#define CONEBEAM_TESTS_CLI_FIXTURE_H

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "recon/io/readers/image_file.h"
#include "recon/io/readers/itk_bridge.h"
#include "tests/support/program.h"
#include "tests/support/test_data.h"

namespace conebeam::test {

struct Image {
  cone_grid grid = {};
  std::vector<float> values;

  float At(int64_t a, int64_t b, int64_t c) const {
    return values.at((c * grid.size[1] + b) * grid.size[0] + a);
  }
};

inline Image LoadImage(const std::string &path) {
  cone_io_image_file file;
  cone_error error = {};
  cone_status status = cone_io_image_file_open(path.c_str(), nullptr, &file, &error);
  const int64_t *size = file.grid.size;
  Image image = {file.grid, std::vector<float>(size[0] * size[1] * size[2])};
  for (int64_t slice = 0; status == CONE_OK && slice < size[2]; ++slice) {
    const cone_region region = {{0, 0, slice}, {size[0], size[1], 1}};
    status = cone_io_image_file_read_floats(&file, &region,
                                            &image.values[slice * size[0] * size[1]], &error);
  }
  EXPECT_EQ(status, CONE_OK) << error.message;
  cone_io_image_file_close(&file);
  return image;
}

class Folder : public testing::Test {
protected:
  std::string Path(const std::string &name) const { return folder_ + "/" + name; }

  Outcome Try(const std::string &command) const { return Shell(folder_, command); }

  // Runs a command that must succeed.
  Outcome Run(const std::string &command) const {
    Outcome outcome = Try(command);
    EXPECT_EQ(outcome.exit_code, 0) << command << "\n" << outcome.errors;
    return outcome;
  }

  Image Load(const std::string &name) const { return LoadImage(Path(name)); }

  // `type` is float32 or uint16.
  void Save(const std::string &name, const Image &image, cone_pixel_type type) const {
    std::vector<uint16_t> counts;
    const void *pixels = image.values.data();
    if (type == CONE_UINT16) {
      counts.assign(image.values.begin(), image.values.end());
      pixels = counts.data();
    }
    const cone_io_itk_header header = {image.grid.size[2] > 1 ? 3 : 2, image.grid, type};
    ASSERT_EQ(cone_io_itk_write(Path(name).c_str(), &header, pixels, nullptr), CONE_OK) << name;
  }

  // Makes g.xml and p.mha: 24 views of 32 x 24 pixels of a sphere of 0.02 /mm with a bead in it.
  void Simulate() const {
    static const std::string made = [] {
      std::string folder = MakeScratchFolder();
      Shell(folder, "conebeam geometry -n 24 --sid 200 --sdd 400 -o g.xml && "
                    "conebeam phantom -g g.xml -o p.mha --size 32,24 --spacing 4 "
                    "--ellipsoid 0,0,0,20,20,20,0.02 --ellipsoid 10,6,4,5,5,5,0.02");
      return folder;
    }();
    Run("cp '" + made + "'/* .");
  }

  std::string folder_ = MakeScratchFolder();
};

} // namespace conebeam::test

#endif
