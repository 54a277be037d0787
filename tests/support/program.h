// Runs a program as a user would, and handles the small files that go with that.
#ifndef CONEBEAM_TESTS_SUPPORT_PROGRAM_H
#define CONEBEAM_TESTS_SUPPORT_PROGRAM_H

#include <string>
#include <vector>

namespace conebeam::test {

struct Outcome {
  int exit_code; // 128 plus the signal, if one ended it
  std::string output, errors;
};

// Runs a shell command in `folder`. In it, `conebeam` is //tools/cli:conebeam, which the test must
// list as data.
Outcome Shell(const std::string &folder, const std::string &command);

std::string ReadFile(const std::string &path);
void WriteFile(const std::string &path, const std::string &bytes);

// The names in a folder, hidden ones too, in order.
std::vector<std::string> ListFolder(const std::string &folder);

// Makes `folder` a LOCPATH with a locale "comma" for LC_NUMERIC, whose decimal mark is a comma. Few
// machines have de_DE installed.
void MakeCommaLocale(const std::string &folder);

} // namespace conebeam::test

#endif
