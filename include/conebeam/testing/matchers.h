/* A GoogleTest matcher for volumes. C++17, header-only.
 *
 *   EXPECT_THAT(volume, cone_testing::IsNearVolume(expected, 1e-4));
 *
 * The tolerance has no unit. The matcher owns a copy of `expected`, and is thread-safe. It fails
 * with the error and the worst voxel in its message.
 */
#ifndef CONEBEAM_TESTING_MATCHERS_H
#define CONEBEAM_TESTING_MATCHERS_H

#include <cmath>
#include <cstdint>

#include <gmock/gmock.h>

#include "conebeam/testing/phantoms.h"

namespace cone_testing {

/* Holds if the sizes agree, every voxel is finite, and |arg - expected| <= tolerance * |expected|
 * in the Euclidean norm. */
MATCHER_P2(IsNearVolume, expected, tolerance,
           std::string(negation ? "is not" : "is") + " within " +
               ::testing::PrintToString(tolerance) + " of the expected " +
               ::testing::PrintToString(expected)) {
  if (arg.size != expected.size || arg.values.size() != expected.values.size()) {
    *result_listener << "whose size differs";
    return false;
  }
  double difference = 0;
  double norm = 0;
  double worst = 0;
  size_t worst_at = 0;
  for (size_t at = 0; at < arg.values.size() && std::isfinite(difference); ++at) {
    const double wanted = expected.values[at];
    const double error = std::abs(arg.values[at] - wanted);
    difference += error * error;
    norm += wanted * wanted;
    if (error > worst || std::isnan(error)) {
      worst = error;
      worst_at = at;
    }
  }
  if (difference != 0) {
    const auto at = static_cast<int64_t>(worst_at);
    *result_listener << "whose relative error is " << std::sqrt(difference / norm) << "; voxel ("
                     << at % arg.size[0] << ", " << at / arg.size[0] % arg.size[1] << ", "
                     << at / arg.size[0] / arg.size[1] << ") is " << arg.values[worst_at]
                     << " and should be " << expected.values[worst_at];
  }
  return std::isfinite(difference) && std::sqrt(difference) <= tolerance * std::sqrt(norm);
}

} // namespace cone_testing

#endif
