// What tests need of the machine: the measured scans, a GPU, and a place to write.
#ifndef CONEBEAM_TESTS_SUPPORT_TEST_DATA_H
#define CONEBEAM_TESTS_SUPPORT_TEST_DATA_H

#include <string>

#include <gtest/gtest.h>

namespace conebeam::test {

// The path of a file or folder under $CONEBEAM_TEST_DATA.
std::string DataPath(const std::string &relative);

// Whether the data is there. If it is not and $CI is "true", this also fails the running test.
bool HasData(const std::string &relative);

// Whether $CONEBEAM_REQUIRE_GPU is 1.
bool GpuIsRequired();

// A new, empty folder that Bazel removes.
std::string MakeScratchFolder();

} // namespace conebeam::test

// Ends a test whose data is missing: as a failure in CI, and as skipped elsewhere.
#define CONE_REQUIRE_DATA(relative)                                                                \
  if (!::conebeam::test::HasData(relative))                                                        \
  GTEST_SKIP() << "set CONEBEAM_TEST_DATA: there is no " << ::conebeam::test::DataPath(relative)

// Ends a test that this machine's GPU cannot run, or that has no GPU: as a failure if one is
// required, and as skipped otherwise.
#define CONE_SKIP_GPU_TEST(reason)                                                                 \
  do {                                                                                             \
    if (::conebeam::test::GpuIsRequired()) {                                                       \
      GTEST_FAIL() << "CONEBEAM_REQUIRE_GPU=1, but " << (reason);                                  \
    }                                                                                              \
    GTEST_SKIP() << (reason);                                                                      \
  } while (0)

#endif
