#include <gmock/gmock.h>

#include "conebeam/fdk.h"
#include "conebeam/testing/matchers.h"
#include "conebeam/testing/phantoms.h"

TEST(Sphere, ComesBackWithItsDensity) {
  const auto phantom = cone_testing::Sphere({0, 0, 0}, 20, 0.02);
  const auto geometry = cone_testing::CircularOrbit(200, 400, 90);
  const cone_detector detector = cone_detector_centred(128, 64, 1, 1);
  const cone_grid grid = cone_grid_centred(16, 16, 16, 1); // All of it lies inside the sphere.
  cone_testing::Image projections = cone_testing::Project(phantom, geometry.get(), detector);
  cone_testing::Image volume(grid);

  cone_fdk *fdk = nullptr;
  cone_error error;
  ASSERT_EQ(cone_fdk_create(geometry.get(), &detector, &grid, nullptr, &fdk, &error), CONE_OK)
      << error.message;
  const cone_image input = projections.View();
  const cone_image output = volume.View();
  EXPECT_EQ(cone_fdk_update(fdk, &input, &output, &error), CONE_OK) << error.message;
  cone_fdk_destroy(fdk);

  EXPECT_THAT(volume, cone_testing::IsNearVolume(cone_testing::Draw(phantom, grid), 0.01));
}
