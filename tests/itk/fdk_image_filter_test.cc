#include "conebeam/itk/fdk_image_filter.h"

#include <cstdlib>
#include <limits>

#include <gmock/gmock.h>
#include <itkImageFileReader.h>
#include <itkImageFileWriter.h>
#include <itkMetaImageIOFactory.h>
#include <itkOutputWindow.h>
#include <itkStreamingImageFilter.h>

#include "conebeam/testing/matchers.h"
#include "tests/itk/fixture.h"
#include "tests/support/test_data.h"

namespace conebeam::test {
namespace {

using testing::HasSubstr;

TEST_F(ItkFilter, EqualsTheCApiAndReusesTheInputsMemory) {
  const float *memory = filter->GetInput()->GetBufferPointer();
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
  EXPECT_EQ(filter->GetOutput()->GetBufferPointer(), memory);
  EXPECT_EQ(filter->GetReport().backprojection, CONE_HARDWARE_CPU);
}

TEST_F(ItkFilter, AddsToTheInputVolumeAndKeepsItUnlessInPlace) {
  const cone_testing::Image once = Expected();
  cone_testing::Image twice = once;
  for (float &value : twice.values) {
    value *= 2;
  }
  filter->SetInput(0, ToItk(once, grid));
  filter->InPlaceOff();
  EXPECT_THAT(Updated(), IsNearVolume(twice, kRounding));
  EXPECT_THAT(FromItk(filter->GetInput()), IsNearVolume(once, 0));
}

TEST_F(ItkFilter, RunsAgainWhenASettingChanges) {
  filter->InPlaceOff();
  filter->Update();
  filter->SetHannCutFrequency(0.7);
  filter->SetHannCutFrequencyY(0.6);
  filter->SetTruncationCorrection(0.2);
  settings.window = CONE_WINDOW_HANN;
  settings.cutoff = 0.7;
  settings.axial_hann = 0.6;
  settings.padding = 0.2;
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
}

TEST_F(ItkFilter, StreamsOnlyTheRequestedRegions) {
  auto streamer = itk::StreamingImageFilter<Image, Image>::New();
  streamer->SetInput(filter->GetOutput());
  streamer->SetNumberOfStreamDivisions(3);
  streamer->Update();
  EXPECT_THAT(FromItk(streamer->GetOutput()), IsNearVolume(Expected(), kRounding));
  EXPECT_EQ(filter->GetOutput()->GetBufferedRegion().GetSize(2), 4U);
}

TEST_F(ItkFilter, ReadsCountsWhoseRegionDoesNotStartAtZero) {
  using Counts = itk::Image<uint16_t, 3>;
  for (float &value : projections.values) {
    value = std::round(50000 * std::exp(-value));
  }
  cone_corrections corrections;
  cone_default_corrections(&corrections);
  corrections.logarithm = 1;
  corrections.open_beam = 50000;
  settings.corrections = &corrections;

  cone_grid place = StackPlace(detector);
  place.origin[0] -= 5 * place.spacing[0];
  place.origin[1] += 3 * place.spacing[1];
  auto counts = ToItk<Counts>(projections, place);
  counts->SetRegions({{{5, -3, 7}}, counts->GetBufferedRegion().GetSize()});

  auto mixed = conebeam::FDKImageFilter<Image, Counts>::New(CONE_HARDWARE_CPU);
  mixed->SetInput(filter->GetInput());
  mixed->SetProjections(counts);
  mixed->SetGeometry(direct);
  mixed->SetSettings(settings);
  mixed->Update();
  EXPECT_THAT(FromItk(mixed->GetOutput()), IsNearVolume(Expected(), kRounding));
}

TEST_F(ItkFilter, SetsTheWeights) {
  cone_grid place = StackPlace(detector);
  place.origin[0] += 30;
  filter->SetInput(1, ToItk(projections, place));
  filter->InPlaceOff();
  const cone_testing::Image half_fan = Updated();
  filter->DisplacedDetectorOff();
  EXPECT_THAT(Updated(), testing::Not(IsNearVolume(half_fan, 0.05)));
  filter->RTKWeightsOn();
  filter->SetAngularGapThreshold(1);
  EXPECT_EQ(filter->GetSettings().rtk_weights, 1);
  EXPECT_EQ(filter->GetSettings().short_scan_gap, 1);
  filter->SetMethod(CONE_METHOD_HIERARCHICAL);
  EXPECT_EQ(filter->GetSettings().method, CONE_METHOD_HIERARCHICAL);
}

class ItkFindings : public ItkFilter {
protected:
  struct Window : itk::OutputWindow {
    void DisplayText(const char *text) override { lines.emplace_back(text); }

    std::vector<std::string> lines;
  };

  ItkFindings() {
    window->UnRegister();
    itk::OutputWindow::SetInstance(window);
    filter->InPlaceOff();
  }

  ~ItkFindings() override { itk::OutputWindow::SetInstance(nullptr); }

  void GiveReadings() {
    cone_testing::Image readings = projections;
    for (float &value : readings.values) {
      value = 50000 * std::exp(-value);
    }
    filter->SetInput(1, ToItk(readings, StackPlace(detector)));
  }

  const itk::SmartPointer<Window> window = new Window;
};

TEST_F(ItkFindings, EachWarningReachesTheOutputWindowOnceWithItsCode) {
  GiveReadings();
  auto streamer = itk::StreamingImageFilter<Image, Image>::New();
  streamer->SetInput(filter->GetOutput());
  streamer->SetNumberOfStreamDivisions(3);
  streamer->Update();
  ASSERT_EQ(filter->GetFindings().size(), 1U);
  EXPECT_EQ(filter->GetFindings()[0].code, "no-logarithm");
  EXPECT_THAT(window->lines, testing::ElementsAre(HasSubstr("[no-logarithm]")));

  filter->SetInput(1, ToItk(projections, StackPlace(detector)));
  streamer->Update();
  EXPECT_TRUE(filter->GetFindings().empty());
}

TEST_F(ItkFindings, AWarningFromTheRunReachesTheHostsLogger) {
  std::string log;
  settings.logger = {&log, [](void *user, cone_log_level, const char *message) {
                       *static_cast<std::string *>(user) += message;
                     }};
  filter->SetSettings(settings);
  projections.values[48 * 18 + 24] = std::numeric_limits<float>::quiet_NaN();
  filter->SetInput(1, ToItk(projections, StackPlace(detector)));
  filter->Update();
  EXPECT_THAT(log, HasSubstr("NaN"));
  EXPECT_EQ(filter->GetFindings().size(), 1U);
  EXPECT_TRUE(window->lines.empty());
}

TEST_F(ItkFindings, CheckScanFindsAViewWithoutTheObject) {
  std::fill_n(&projections.values[7 * 48 * 36], 48 * 36, 0.0F);
  filter->SetInput(1, ToItk(projections, StackPlace(detector)));
  filter->Update();
  EXPECT_TRUE(window->lines.empty());
  filter->CheckScanOn();
  filter->Update();
  EXPECT_THAT(window->lines, testing::Contains(HasSubstr("-views]")));
}

TEST_F(ItkFindings, StrictFailsAtAWarningEveryTime) {
  filter->StrictOn();
  EXPECT_EQ(Failure(), "nothing was thrown");
  GiveReadings();
  EXPECT_THAT(Failure(), HasSubstr("[no-logarithm]"));
  EXPECT_THAT(Failure(), HasSubstr("[no-logarithm]"));
}

// The getters of rtk::ThreeDCircularProjectionGeometry that FromRTK calls.
struct RtkGeometry : itk::Object {
  using Values = std::vector<double>;

  static Values All(double value) { return Values(kViews, value); }

  // clang-format off
  double GetRadiusCylindricalDetector() const { return radius; }
  Values GetSourceToIsocenterDistances() const { return All(source); }
  Values GetSourceToDetectorDistances() const { return All(distance); }
  Values GetGantryAngles() const { return angles; }
  Values GetOutOfPlaneAngles() const { return All(2 * kDegree); }
  Values GetInPlaneAngles() const { return All(3 * kDegree); }
  Values GetSourceOffsetsX() const { return All(0.5); }
  Values GetSourceOffsetsY() const { return All(1.5); }
  Values GetProjectionOffsetsX() const { return All(1); }
  Values GetProjectionOffsetsY() const { return All(-2); }
  Values GetCollimationUInf() const { return All(DBL_MAX); }
  Values GetCollimationUSup() const { return All(DBL_MAX); }
  Values GetCollimationVInf() const { return All(DBL_MAX); }
  Values GetCollimationVSup() const { return All(DBL_MAX); }

  // clang-format on

  double radius = 0, source = 200, distance = 400;
  Values angles;
};

TEST_F(ItkFilter, TakesRtksGeometryWithItsDetectorsRadius) {
  const itk::SmartPointer<RtkGeometry> owner = new RtkGeometry;
  owner->UnRegister();
  RtkGeometry &rtk = *owner;
  for (const cone_view_parameters &view : views) {
    rtk.angles.push_back(view.gantry_angle);
  }
  filter->SetGeometry(conebeam::Geometry::FromRTK(rtk));
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
  rtk.radius = 400;
  EXPECT_EQ(cone_geometry_detector_radius(conebeam::Geometry::FromRTK(rtk)->GetHandle().get()),
            400);
}

TEST_F(ItkFilter, FollowsRtksGeometryAsItChanges) {
  const itk::SmartPointer<RtkGeometry> rtk = new RtkGeometry;
  rtk->UnRegister();
  filter->InPlaceOff();
  filter->SetGeometry(rtk);
  for (const cone_view_parameters &view : views) {
    rtk->angles.push_back(view.gantry_angle);
  }
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));

  rtk->distance = 0; // a parallel beam
  rtk->Modified();
  direct = conebeam::Geometry::FromRTK(*rtk);
  EXPECT_EQ(cone_geometry_beam(direct->GetHandle().get()), CONE_BEAM_PARALLEL);
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
  rtk->source = -200; // as RTK makes it from vectors, with no effect on the rays
  rtk->Modified();
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
  filter->SetGeometry(static_cast<const RtkGeometry *>(nullptr));
  EXPECT_THAT(Failure(), HasSubstr("must both be set"));
}

TEST(ItkGeometry, KeepsTheRaysOfRtksDetectorBehindTheSource) {
  const itk::SmartPointer<RtkGeometry> rtk = new RtkGeometry;
  rtk->UnRegister();
  rtk->angles = {0.3};
  rtk->source = -200;
  double m[12];
  ASSERT_EQ(cone_geometry_get_matrix(conebeam::Geometry::FromRTK(*rtk)->GetHandle().get(), 0,
                                     nullptr, m, nullptr),
            CONE_OK);
  // RTK takes the isocentre to sx - px - sx sdd / sid, and likewise in y.
  EXPECT_NEAR(m[3] / m[11], 0.5 - 1 + 0.5 * 2, 1e-9);
  EXPECT_NEAR(m[7] / m[11], 1.5 + 2 + 1.5 * 2, 1e-9);
}

TEST_F(ItkFilter, FiresRisingProgressEvents) {
  std::vector<float> progress;
  settings.batch_views = 8;
  filter->SetSettings(settings);
  filter->AddObserver(itk::ProgressEvent(),
                      [&](const itk::EventObject &) { progress.push_back(filter->GetProgress()); });
  filter->Update();
  EXPECT_THAT(progress, testing::Contains(testing::AllOf(testing::Gt(0), testing::Lt(1))));
  EXPECT_TRUE(std::is_sorted(progress.begin(), progress.end()));
  EXPECT_EQ(filter->GetProgress(), 1);
}

TEST_F(ItkFilter, AnAbortLeavesNoPartialSumBehindAndTheFilterUsable) {
  settings.batch_views = 8;
  filter->SetSettings(settings);
  filter->AddObserver(itk::ProgressEvent(),
                      [&](const itk::EventObject &) { filter->AbortGenerateDataOn(); });
  EXPECT_THROW(filter->Update(), itk::ProcessAborted);
  filter->RemoveAllObservers();
  EXPECT_THAT(Failure(), HasSubstr("input 0 holds no voxels"));
  filter->SetInput(0, ToItk(cone_testing::Image(grid), grid));
  EXPECT_THAT(Updated(), IsNearVolume(Expected(), kRounding));
}

TEST_F(ItkFilter, AnObserversExceptionReachesTheCaller) {
  filter->AddObserver(itk::ProgressEvent(),
                      [](const itk::EventObject &) { throw std::logic_error("from the host"); });
  EXPECT_THROW(filter->Update(), std::logic_error);
}

TEST_F(ItkFilter, SaysWhatIsWrongWithTheGeometry) {
  filter->InPlaceOff();
  filter->Update();
  geometry->AddProjection(200, 400, 1);
  EXPECT_THAT(Failure(), HasSubstr("40 projections, but the geometry has 41 views"));
  geometry->AddProjection(200, 400, std::numeric_limits<double>::quiet_NaN());
  EXPECT_THAT(Failure(), HasSubstr("view 41"));
  filter->SetGeometry(nullptr);
  EXPECT_THAT(Failure(), HasSubstr("must both be set"));
  EXPECT_THROW(direct->AddProjection(200, 400, 0), itk::ExceptionObject);
}

TEST_F(ItkFilter, ANamedDeviceThatIsMissingIsAnError) {
  auto onGpu = Filter::New(999);
  onGpu->SetInput(0, filter->GetInput(0));
  onGpu->SetInput(1, filter->GetInput(1));
  onGpu->SetGeometry(geometry);
  EXPECT_THROW(onGpu->Update(), itk::ExceptionObject);
}

TEST(ItkExample, WritesTheSphereThroughAStreamedWriter) {
  itk::MetaImageIOFactory::RegisterOneFactory();
  const std::string folder = conebeam::test::MakeScratchFolder();
  const cone_detector detector = cone_detector_centred(64, 64, 2, 2);
  const auto stack =
      cone_testing::Project(cone_testing::Sphere({0, 0, 0}, 20, 0.02),
                            cone_testing::CircularOrbit(200, 400, 180).get(), detector);
  itk::WriteImage(ToItk(stack, StackPlace(detector)), folder + "/in.mha");
  const std::string command =
      "docs/examples/itk_example " + folder + "/in.mha " + folder + "/out.mha";
  ASSERT_EQ(std::system(command.c_str()), 0); // NOLINT(bugprone-command-processor)
  const auto volume = itk::ReadImage<Image>(folder + "/out.mha");
  for (const int slice : {20, 32, 44}) {
    EXPECT_NEAR(volume->GetPixel({{32, 32, slice}}), 0.02, 0.0002);
  }
}

TEST(IsNearVolume, NamesTheWorstVoxelAndRejectsNanAndOtherSizes) {
  const cone_grid grid = cone_grid_centred(4, 5, 5, 1);
  const auto ones = cone_testing::Draw(cone_testing::Sphere({0, 0, 0}, 10, 1), grid);
  cone_testing::Image volume = ones;
  volume.values[3 + 4 * (2 + 5 * 1)] = 2;
  EXPECT_THAT(volume, IsNearVolume(ones, 0.101));
  testing::StringMatchResultListener reason;
  EXPECT_FALSE(testing::ExplainMatchResult(IsNearVolume(ones, 0.099), volume, &reason));
  EXPECT_EQ(reason.str(), "whose relative error is 0.1; voxel (3, 2, 1) is 2 and should be 1");
  volume.values[0] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(volume, testing::Not(IsNearVolume(ones, 1e9)));
  volume = ones;
  volume.size = {5, 4, 5};
  EXPECT_THAT(volume, testing::Not(IsNearVolume(ones, 1e9)));
}

} // namespace
} // namespace conebeam::test
