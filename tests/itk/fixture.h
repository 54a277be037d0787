// A small scan as ITK images, for the tests of every filter.
#ifndef TESTS_ITK_FIXTURE_H
#define TESTS_ITK_FIXTURE_H

#include <gmock/gmock.h>

#include "conebeam/itk/fdk_image_filter.h"
#include "conebeam/testing/matchers.h"

namespace conebeam::test {

using cone_testing::IsNearVolume;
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

inline cone_testing::Image FromItk(const Image *image) {
  std::array<int64_t, 3> size;
  std::copy_n(image->GetBufferedRegion().GetSize().begin(), 3, size.begin());
  cone_testing::Image result(size);
  std::copy_n(image->GetBufferPointer(), result.values.size(), result.values.begin());
  return result;
}

inline cone_grid StackPlace(const cone_detector &detector) {
  return {{},
          {detector.spacing[0], detector.spacing[1], 1},
          {detector.origin[0], detector.origin[1], 0},
          {1, 0, 0, 0, 1, 0, 0, 0, 1}};
}

// No two of the nine parameters are alike, and the grid is turned, so that any mix-up shows.
inline cone_view_parameters View(int view) {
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

} // namespace conebeam::test

#endif
