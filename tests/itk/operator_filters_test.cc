#include <itkStreamingImageFilter.h>

#include "conebeam/itk/projection_image_filters.h"
#include "conebeam/itk/solver_image_filter.h"
#include "tests/itk/fixture.h"

namespace conebeam::test {
namespace {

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

} // namespace
} // namespace conebeam::test
