#include "conebeam/itk/fdk_image_filter.h"

#include <cstdlib>
#include <limits>

#include <gmock/gmock.h>
#include <itkImageFileReader.h>
#include <itkImageFileWriter.h>
#include <itkMetaImageIOFactory.h>
#include <itkOutputWindow.h>
#include <itkStreamingImageFilter.h>

#include "conebeam/itk/projection_image_filters.h"
#include "conebeam/itk/solver_image_filter.h"
#include "conebeam/testing/matchers.h"
#include "tests/support/test_data.h"

namespace {

using cone_testing::IsNearVolume;
using testing::HasSubstr;
using Image = itk::Image<float, 3>;
using Filter = conebeam::FDKImageFilter<Image>;

constexpr int kViews = 40;
constexpr double kDegree = itk::Math::pi_over_180;
constexpr double kRounding = 1e-5;

template <typename TImage = Image>
typename TImage::Pointer ToItk(const cone_testing::Image &source, const cone_grid &place) {
  auto image = TImage::New();
  typename TImage::SizeType size;
  typename TImage::DirectionType direction;
  std::copy_n(source.size.begin(), 3, size.begin());
  std::copy_n(place.direction, 9, direction.GetVnlMatrix().begin());
  image->SetRegions(size);
  image->SetSpacing(place.spacing);
  image->SetOrigin(place.origin);
  image->SetDirection(direction);
  image->Allocate();
  std::copy(source.values.begin(), source.values.end(), image->GetBufferPointer());
  return image;
}

cone_testing::Image FromItk(const Image *image) {
  std::array<int64_t, 3> size;
  std::copy_n(image->GetBufferedRegion().GetSize().begin(), 3, size.begin());
  cone_testing::Image result(size);
  std::copy_n(image->GetBufferPointer(), result.values.size(), result.values.begin());
  return result;
}

cone_grid StackPlace(const cone_detector &detector) {
  return {{},
          {detector.spacing[0], detector.spacing[1], 1},
          {detector.origin[0], detector.origin[1], 0},
          {1, 0, 0, 0, 1, 0, 0, 0, 1}};
}

// No two of the nine parameters are alike, and the grid is turned, so that any mix-up shows.
cone_view_parameters View(int view) {
  return {200, 400, 9 * view * kDegree, 2 * kDegree, 3 * kDegree, {0.5, 1.5}, {1, -2}};
}

class ItkFilter : public testing::Test {
protected:
  ItkFilter() {
    for (int view = 0; view < kViews; ++view) {
      geometry->AddProjection(200, 400, 9 * view, 1, -2, 2, 3, 0.5, 1.5);
      views.push_back(View(view));
    }
    cone_geometry *made = nullptr;
    EXPECT_EQ(cone_geometry_from_parameters(views.data(), nullptr, kViews, &made, nullptr),
              CONE_OK);
    direct = conebeam::Geometry::Adopt(made);
    projections = cone_testing::Project(cone_testing::Sphere({4, 2, -3}, 12, 0.02), made, detector);
    cone_fdk_default_settings(&settings);
    settings.hardware = CONE_HARDWARE_CPU;
    filter->SetInput(0, ToItk(cone_testing::Image(grid), grid));
    filter->SetInput(1, ToItk(projections, StackPlace(detector)));
    filter->SetGeometry(geometry);
  }

  // What the C API makes of the fixture.
  cone_testing::Image Expected() {
    cone_testing::Image volume(grid);
    const cone_image input = projections.View();
    const cone_image output = volume.View();
    cone_fdk *fdk = nullptr;
    cone_error error{};
    cone_fdk_create(direct->GetHandle().get(), &detector, &grid, &settings, &fdk, &error);
    EXPECT_EQ(cone_fdk_update(fdk, &input, &output, nullptr), CONE_OK) << error.message;
    cone_fdk_destroy(fdk);
    return volume;
  }

  cone_testing::Image Updated() {
    filter->Update();
    return FromItk(filter->GetOutput());
  }

  std::string Failure() {
    try {
      filter->Update();
    } catch (const itk::ExceptionObject &error) {
      return error.GetDescription();
    }
    return "nothing was thrown";
  }

  const cone_detector detector = cone_detector_centred(48, 36, 2, 2.5);
  const cone_grid grid{{14, 10, 12}, {2, 3, 2.5}, {-13, -13, 14}, {0, 1, 0, 1, 0, 0, 0, 0, -1}};
  std::vector<cone_view_parameters> views;
  conebeam::Geometry::Pointer geometry = conebeam::Geometry::New();
  conebeam::Geometry::Pointer direct;
  cone_testing::Image projections{cone_grid{}};
  cone_fdk_settings settings{};
  Filter::Pointer filter = Filter::New(CONE_HARDWARE_CPU);
};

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

class ItkOperators : public ItkFilter {
protected:
  template <typename TFilter>
  typename TFilter::Pointer Make(const Image *first, const Image *second) const {
    auto made = TFilter::New(CONE_HARDWARE_CPU);
    made->SetInput(0, first);
    made->SetInput(1, second);
    made->SetGeometry(geometry);
    return made;
  }

  static cone_testing::Image Streamed(const Image *image) {
    const auto streamer = itk::StreamingImageFilter<Image, Image>::New();
    streamer->SetInput(image);
    streamer->SetNumberOfStreamDivisions(3);
    streamer->Update();
    return FromItk(streamer->GetOutput());
  }

  // `to` plus the operator's result, by the C API.
  cone_testing::Image Applied(cone_operator operation, cone_testing::Image from,
                              cone_testing::Image to, const cone_grid &place) const {
    cone_projector_settings asked;
    cone_projector_default_settings(&asked);
    asked.operators = CONE_OPERATOR_BIT(operation);
    asked.hardware = CONE_HARDWARE_CPU;
    cone_projector *projector = nullptr;
    cone_projector_create(direct->GetHandle().get(), &detector, &place, &asked, &projector,
                          nullptr);
    cone_testing::Image result = to;
    const cone_image input = from.View(), output = result.View();
    EXPECT_EQ(cone_projector_apply(projector, operation, nullptr, &input, &output, nullptr),
              CONE_OK);
    cone_projector_destroy(projector);
    std::transform(to.values.begin(), to.values.end(), result.values.begin(), to.values.begin(),
                   std::plus<>());
    return to;
  }

  cone_testing::Image Solved(cone_solver_settings asked, const cone_solver_inputs *inputs) {
    asked.hardware = CONE_HARDWARE_CPU;
    cone_solver *solver = nullptr;
    cone_solver_create(direct->GetHandle().get(), &detector, &grid, &asked, &solver, nullptr);
    cone_testing::Image volume(grid);
    const cone_image input = projections.View(), output = volume.View();
    EXPECT_EQ(cone_solver_update(solver, &input, inputs, &output, nullptr), CONE_OK);
    cone_solver_destroy(solver);
    return volume;
  }

  Image::Pointer Stack() const { return ToItk(projections, StackPlace(detector)); }

  cone_testing::Image ball = cone_testing::Draw(cone_testing::Sphere({4, 2, -3}, 12, 0.02), grid);
};

TEST_F(ItkOperators, ForwardProjectionAddsToTheViewsThatAreRequested) {
  const auto forward =
      Make<conebeam::ForwardProjectionImageFilter<Image>>(Stack(), ToItk(ball, grid));
  forward->InPlaceOff();
  EXPECT_THAT(Streamed(forward->GetOutput()),
              IsNearVolume(Applied(CONE_OPERATOR_FORWARD, ball, projections, grid), kRounding));
}

// The grid's third index runs along the axis, and its last third is out of the beam.
TEST_F(ItkOperators, BackProjectionAddsToEachRegionOfTheVolume) {
  const cone_grid tall{{9, 8, 30}, {3, 3, 3}, {-12, -15, -11}, {1, 0, 0, 0, 0, 1, 0, 1, 0}};
  const cone_testing::Image first =
      cone_testing::Draw(cone_testing::Sphere({0, 50, 0}, 20, 1), tall);
  const auto back = Make<conebeam::BackProjectionImageFilter<Image>>(ToItk(first, tall), Stack());
  back->InPlaceOff();
  back->SetOperator(CONE_OPERATOR_TRANSPOSE);
  EXPECT_THAT(Streamed(back->GetOutput()),
              IsNearVolume(Applied(CONE_OPERATOR_TRANSPOSE, projections, first, tall), kRounding));
  EXPECT_THROW(back->SetOperator(CONE_OPERATOR_FORWARD), itk::ExceptionObject);
}

TEST_F(ItkOperators, ASolverFromZerosTakesItsOwnStartAndAnnouncesEachPass) {
  const auto tv =
      Make<conebeam::TVImageFilter<Image>>(ToItk(cone_testing::Image(grid), grid), Stack());
  tv->SetNumberOfIterations(2);
  std::vector<size_t> known;
  tv->AddObserver(itk::IterationEvent(),
                  [&](const itk::EventObject &) { known.push_back(tv->GetPasses().size()); });
  EXPECT_THAT(Streamed(tv->GetOutput()), IsNearVolume(Solved(tv->GetSettings(), nullptr), 0));
  EXPECT_THAT(known, testing::ElementsAre(1, 2));
  EXPECT_EQ(tv->GetReport().start, CONE_START_FDK);

  tv->SetInput(0, ToItk(ball, grid));
  tv->AddObserver(itk::IterationEvent(),
                  [&](const itk::EventObject &) { tv->AbortGenerateDataOn(); });
  EXPECT_THROW(tv->Update(), itk::ProcessAborted);
  EXPECT_EQ(tv->GetPasses().size(), 1);
}

TEST_F(ItkOperators, ASolverTakesAStartWeightsAndAMask) {
  const auto cg = Make<conebeam::ConjugateGradientImageFilter<Image>>(ToItk(ball, grid), Stack());
  cone_testing::Image mask = cone_testing::Draw(cone_testing::Sphere({4, 2, -3}, 14, 1), grid);
  cg->UseRTKDefaults();
  cg->SetGamma(5);
  cg->SetInputWeights(Stack());
  cg->SetSupportMask(ToItk(mask, grid));
  cg->Update();

  cone_solver_settings asked;
  cone_solver_rtk_settings(&asked, CONE_ALGORITHM_CG);
  asked.gamma = 5;
  asked.weighting = CONE_WEIGHTING_GIVEN;
  asked.masked = 1;
  asked.start = CONE_START_GIVEN;
  const cone_image images[] = {projections.View(), mask.View(), ball.View()};
  const cone_solver_inputs inputs = {sizeof inputs, &images[0], &images[1], &images[2]};
  EXPECT_THAT(FromItk(cg->GetOutput()), IsNearVolume(Solved(asked, &inputs), 0));
  cg->SetInput(0, ToItk(ball, grid));
  cg->SetEnforcePositivity(true);
  EXPECT_THROW(cg->Update(), itk::ExceptionObject);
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
