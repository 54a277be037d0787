// The commands, run as a user runs them.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <random>
#include <string>

#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

#include "tests/cli/fixture.h"

extern "C" {
#include "tools/cli/terminal/messages.h"
#include "tools/cli/terminal/progress.h"
}

namespace conebeam::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Command = Folder;

const std::string kFdk = "conebeam fdk -g g.xml -p . --size 16 --spacing 3 --precision single ";

TEST_F(Command, EachHasHelpWithAnExample) {
  const std::string overview = Run("conebeam --help").output;
  for (const std::string name : {"fdk", "geometry", "phantom", "compare", "devices"}) {
    EXPECT_THAT(overview, HasSubstr("\n  " + name + " "));
    EXPECT_THAT(Run("conebeam " + name + " --help").output,
                HasSubstr("Example:\n  conebeam " + name));
  }
  EXPECT_THAT(Run("conebeam --version; conebeam fdk -V").output,
              testing::MatchesRegex("(conebeam [0-9.]+\n){2}"));
}

TEST_F(Command, HelpLoadsNeitherCudaNorFftw) {
  const std::string loaded = Run("LD_DEBUG=libs conebeam --help").errors;
  EXPECT_THAT(loaded, HasSubstr("libITKCommon"));
  EXPECT_THAT(loaded, testing::Not(ContainsRegex("libcuda|fftw|libmpi")));
}

TEST_F(Command, FdkIsQuietInAPipeUnlessVerbose) {
  Simulate();
  const Outcome quiet = Run(kFdk + "-r p.mha -o v.mha");
  EXPECT_EQ(quiet.output + quiet.errors, "");
  EXPECT_NEAR(Load("v.mha").At(6, 6, 6), 0.02, 0.001);
  EXPECT_THAT(Run(kFdk + "-r p.mha -o v.mha -v").errors,
              testing::AllOf(HasSubstr("24 views of 32 x 24 float32"), HasSubstr("kernel"),
                             ContainsRegex("backproject[^\n]*[0-9] s")));
}

TEST_F(Command, ThePreviewShowsThreeSlicesUpright) {
  Simulate();
  Run(kFdk + "-r p.mha -o v.mha --preview v.png");
  const Image picture = Load("v.png");
  ASSERT_THAT(picture.grid.size, testing::ElementsAre(3 * 384 + 2 * 8, 384, 1));
  // The first slice has x to the right and y upwards, at 8 pixels a millimetre.
  const float bead = picture.At(192 + 80, 192 - 48, 0), sphere = picture.At(192 + 80, 192 + 48, 0);
  EXPECT_GT(bead, sphere + 60);
  EXPECT_GT(sphere, picture.At(8, 8, 0) + 60);
}

// A scan as 16-bit readings, with an open beam of 50000.
class Readings : public Folder {
protected:
  Readings() {
    Simulate();
    stack_ = Load("p.mha");
    for (float &value : stack_.values) {
      value = std::round(50000 * std::exp(-value));
    }
    Save("whole.mha", stack_, CONE_UINT16);
    Run(kFdk + "-r whole.mha -o expected.mha --i0 50000");
  }

  void SaveView(const std::string &name, int64_t view) const {
    const int64_t count = stack_.grid.size[0] * stack_.grid.size[1];
    const auto first = stack_.values.begin() + view * count;
    Image image = {stack_.grid, {first, first + count}};
    image.grid.size[2] = 1;
    Save(name, image, CONE_UINT16);
  }

  void ExpectSame(const std::string &flags, const std::string &tolerance = "1e-6") const {
    Run(kFdk + "-o v.mha --newspacing 4 " + flags + " && conebeam compare v.mha expected.mha -t " +
        tolerance);
  }

  Image stack_;
};

TEST_F(Readings, EveryFormatGivesTheSameVolume) {
  for (const std::string name : {"s.mhd", "s.nrrd", "s.nii", "s.nii.gz", "s.tif"}) {
    Save(name, stack_, CONE_UINT16);
    ExpectSame("--i0 50000 --neworigin -62,-46 -r '^" + name + "$'");
  }
  Save("float.mha", stack_, CONE_FLOAT32);
  ExpectSame("--i0 50000 -r float");
}

TEST_F(Readings, NamesWithoutLeadingZerosEqualTheStack) {
  for (const std::string extension : {".tif", ".png"}) {
    for (int view = 0; view < 24; ++view) {
      SaveView("p" + std::to_string(view + 1) + extension, view);
    }
    ExpectSame("--i0 50000 --neworigin -62,-46 -r '\\" + extension + "'");
  }
}

TEST_F(Readings, ShuffledViewsWithTheirAnglesGiveTheSameVolume) {
  std::vector<int> order(24);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(3));
  std::string views;
  for (int place = 0; place < 24; ++place) {
    SaveView("q" + std::to_string(place) + ".nrrd", order[place]);
    views += "<Projection><Angle>" + std::to_string(15 * order[place]) + "</Angle></Projection>";
  }
  const std::string xml = ReadFile(Path("g.xml"));
  WriteFile(Path("g.xml"),
            xml.substr(0, xml.find("<Projection>")) + views + "</RTKThreeDCircularGeometry>");
  ExpectSame("--i0 50000 -r nrrd", "1e-5");
}

TEST_F(Readings, AFlippedDetectorGivesTheSameVolume) {
  for (auto row = stack_.values.begin(); row != stack_.values.end(); row += 32) {
    std::reverse(row, row + 32);
  }
  Save("flipped.mha", stack_, CONE_UINT16);
  ExpectSame("--i0 50000 -r flipped --neworigin 62,-46 --newdirection -1,0,0,0,1,0,0,0,1", "1e-5");
}

TEST_F(Readings, I0ZeroFindsEachViewsOpenBeam) {
  for (size_t index = 0; index < stack_.values.size(); ++index) {
    const size_t row = index / 32;
    // Saturated pixels end the histogram, in a row that no voxel needs.
    const float reading = row % 24 == 0 ? 60000 : stack_.values[index];
    stack_.values[index] = row / 24 % 2 == 0 ? reading : reading / 2;
  }
  Save("drifting.mha", stack_, CONE_UINT16);
  const std::string fdk = "conebeam fdk -g g.xml -p . --size 16,8,16 --spacing 3 --hardware cpu ";
  Run(fdk + "-r whole -o expected.mha --i0 50000 && " + fdk + "-r drifting -o v.mha --i0 0 && " +
      "conebeam compare v.mha expected.mha -t 1e-3");
}

TEST_F(Command, PixelsThatAreNotFiniteAreCountedOnce) {
  Simulate();
  Image stack = Load("p.mha");
  stack.values[12 * 32 + 16] = NAN;
  stack.values[36 * 32 + 9] = INFINITY;
  Save("p.mha", stack, CONE_FLOAT32);
  EXPECT_THAT(
      Run(kFdk + "-r p.mha -o v.mha").errors,
      testing::MatchesRegex("conebeam: warning: [^\n]*replaced[^\n]*: 2 .replaced-pixels.\n"));
  Run("conebeam compare v.mha v.mha"); // which refuses voxels that are not finite
}

TEST_F(Command, ADecimalCommaLocaleChangesNoByte) {
  MakeCommaLocale(folder_);
  const std::string script =
      "conebeam geometry -n 9 --proj_iso_x 0.127 -o g.xml && "
      "conebeam phantom -g g.xml -o p.mha --size 8 --spacing 40.5 && "
      "conebeam fdk -g g.xml -p . -r p.mha -o v.nrrd --size 4 --spacing 0.127 && "
      "cat g.xml p.mha v.nrrd";
  EXPECT_TRUE(Run("export LOCPATH=$PWD LC_ALL= LC_NUMERIC=comma; " + script).output ==
              Run(script).output);
}

TEST_F(Command, GeometryTakesTheFlagsOfRtksimulatedgeometry) {
  const std::string xml =
      Run("conebeam geometry -n 4 -f 10 -a -200 --proj_iso_x 1 --proj_iso_y 2 --source_x 3 "
          "--source_y 4 --out_angle 5 --in_angle -6 -o g.xml && cat g.xml")
          .output;
  for (const char *value :
       {"IsocenterDistance>1000<", "DetectorDistance>1536<", "GantryAngle>10<", "GantryAngle>220<",
        "ProjectionOffsetX>1<", "ProjectionOffsetY>2<", "SourceOffsetX>3<", "SourceOffsetY>4<",
        "OutOfPlaneAngle>5<", "InPlaneAngle>354<"}) {
    EXPECT_THAT(xml, HasSubstr(value));
  }
}

TEST_F(Command, ThePhantomIsAHeadOfTheGivenScale) {
  Run("conebeam phantom -o a.mha --size 15 --spacing 16 && "
      "conebeam phantom -o b.mha --size 15 --spacing 1 --phantomscale 8");
  EXPECT_FLOAT_EQ(Load("a.mha").At(7, 7, 7), 1.02F);
  EXPECT_EQ(Load("a.mha").values, Load("b.mha").values);
}

TEST_F(Command, APhantomIsDrawnWhereItsGridSays) {
  Run("conebeam phantom -o v.mha --size 3 --origin 0,0,0 --direction 0,0,1,1,0,0,0,1,0 "
      "--ellipsoid 2,0,1,0.5,0.5,0.5,7");
  const Image volume = Load("v.mha");
  EXPECT_EQ(volume.At(0, 1, 2), 7);
  EXPECT_EQ(std::count(volume.values.begin(), volume.values.end(), 0), 26);
}

TEST_F(Command, CompareMeasuresWithinTheMask) {
  const cone_grid grid = cone_grid_centred(3, 1, 1, 1);
  Save("a.mha", {grid, {3, 5, NAN}}, CONE_FLOAT32);
  Save("b.nrrd", {grid, {3, 4, 9}}, CONE_UINT16);
  Save("mask.mha", {grid, {1, 2, 0}}, CONE_UINT16);
  EXPECT_EQ(Run("conebeam compare a.mha b.nrrd -m mask.mha -t 0.21").output,
            "relative error: 0.2\nrms error: 0.7071\nlargest error: 1\nvoxels: 2\n");
  EXPECT_EQ(Try("conebeam compare a.mha b.nrrd -m mask.mha -t 0.19").exit_code, 1);
  EXPECT_THAT(Try("conebeam compare a.mha b.nrrd").errors, HasSubstr("a.mha: voxel (2, 0, 0)"));
  Save("wide.mha", {cone_grid_centred(3, 1, 1, 2), {3, 4, 9}}, CONE_UINT16);
  EXPECT_THAT(Run("conebeam compare wide.mha b.nrrd").errors, HasSubstr("differ in spacing"));
}

TEST_F(Command, DevicesListsTheCpuAndSaysWhyThereIsNoGpu) {
  const std::string command = "CUDA_VISIBLE_DEVICES= conebeam devices";
  EXPECT_THAT(Run(command).output, testing::MatchesRegex("CPU: [1-9][^\n]*\nCUDA: [^\n]+\n"));
  json_t *listing = json_loads(Run(command + " --json").output.c_str(), 0, nullptr);
  int threads = 0;
  const char *reason = nullptr;
  EXPECT_EQ(json_unpack(listing, "{s{si} s[!] sn ss}", "cpu", "threads", &threads, "devices",
                        "default_device", "reason", &reason),
            0);
  EXPECT_GT(threads, 0);
  json_decref(listing);
}

#ifdef CONEBEAM_FAKE_CUDA
TEST_F(Command, DevicesDescribesEachGpu) {
  const std::string command =
      "LD_LIBRARY_PATH='" + std::filesystem::absolute("tests/support/fake_cuda").string() +
      "' FAKE_CUDA='device name=Old compute=35 device name=New multiprocessors=7' conebeam devices";
  EXPECT_THAT(Run(command).output,
              ContainsRegex("device 0: Old\n.*unsuitable: [^\n]*3.5.*device 1: New .default.\n"
                            "  compute capability 9.0, 7 multiprocessors"));
  json_t *listing = json_loads(Run(command + " --json").output.c_str(), 0, nullptr);
  int suitable[2] = {}, chosen = 0, multiprocessors = 0;
  json_int_t memory = 0;
  EXPECT_EQ(json_unpack(listing, "{s[{sb} {sb si sI} !] si}", "devices", "suitable", &suitable[0],
                        "suitable", &suitable[1], "multiprocessors", &multiprocessors,
                        "total_memory", &memory, "default_device", &chosen),
            0);
  EXPECT_THAT(suitable, testing::ElementsAre(0, 1));
  EXPECT_EQ(chosen, 1);
  EXPECT_EQ(multiprocessors, 7);
  EXPECT_EQ(memory, json_int_t{8} << 30);
  json_decref(listing);
}
#endif

// What a bar prints on `screen` when it is a quarter done after 100 s, and a message follows.
void ShowProgress(int screen) {
  const int saved = dup(STDERR_FILENO);
  dup2(screen, STDERR_FILENO);
  cli_progress bar;
  cli_progress_start(&bar, "work");
  cli_progress_update(&bar, 0);
  bar.start_time -= 100;
  cli_progress_update(&bar, 0.25);
  cli_print_line("", "news");
  cli_progress_finish(&bar);
  dup2(saved, STDERR_FILENO);
  close(saved);
}

std::string ReadLine(int descriptor) {
  std::string text;
  for (char character = 0; character != '\n' && read(descriptor, &character, 1) == 1;) {
    text += character;
  }
  return text;
}

TEST(Progress, ShowsTheTimeLeftOnlyOnATerminal) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ShowProgress(ends[1]);
  EXPECT_EQ(ReadLine(ends[0]), "news\n");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || unlockpt(terminal) != 0) {
    GTEST_SKIP() << "there is no pseudo-terminal";
  }
  const int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
  ASSERT_GE(screen, 0);
  ShowProgress(screen);
  EXPECT_THAT(ReadLine(terminal),
              ContainsRegex("work \\[#{7}\\.{23}]  25%  0:05:[0-9]{2} left\r.\\[Knews"));
  for (const int descriptor : {ends[0], ends[1], terminal, screen}) {
    close(descriptor);
  }
}

} // namespace
} // namespace conebeam::test
