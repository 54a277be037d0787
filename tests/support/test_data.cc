#include "tests/support/test_data.h"

#include <cstdlib>
#include <unistd.h>

namespace conebeam::test {
namespace {

std::string Variable(const char *name, const char *fallback) {
  const char *value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

} // namespace

std::string DataPath(const std::string &relative) {
  return Variable("CONEBEAM_TEST_DATA", "../shared/data") + "/" + relative;
}

bool HasData(const std::string &relative) {
  const bool found = access(DataPath(relative).c_str(), R_OK) == 0;
  if (!found && Variable("CI", "") == "true") {
    ADD_FAILURE() << "CI may not skip a test for lack of " << DataPath(relative);
  }
  return found;
}

bool GpuIsRequired() {
  return Variable("CONEBEAM_REQUIRE_GPU", "") == "1";
}

std::string MakeScratchFolder() {
  std::string path = testing::TempDir() + "conebeam-XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr) << "cannot create " << path;
  return path;
}

} // namespace conebeam::test
