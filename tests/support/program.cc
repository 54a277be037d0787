#include "tests/support/program.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test_data.h"

namespace conebeam::test {

Outcome Shell(const std::string &folder, const std::string &command) {
  const std::string streams = MakeScratchFolder();
  const std::string programs = std::filesystem::absolute("tools/cli");
  const std::string script =
      "cd \"$1\" && PATH=\"$2:$PATH\" && exec </dev/null >\"$3/output\" 2>\"$3/errors\" || exit\n" +
      command;
  const char *arguments[] = {
      "sh", "-c", script.c_str(), "sh", folder.c_str(), programs.c_str(), streams.c_str(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, "/bin/sh", nullptr, nullptr, const_cast<char **>(arguments), environ) !=
          0 ||
      waitpid(child, &status, 0) != child) {
    return {-1, "", "the shell could not be started"};
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          ReadFile(streams + "/output"), ReadFile(streams + "/errors")};
}

std::string ReadFile(const std::string &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteFile(const std::string &path, const std::string &bytes) {
  std::ofstream file(path, std::ios::binary);
  EXPECT_TRUE(file << bytes << std::flush) << path;
}

std::vector<std::string> ListFolder(const std::string &folder) {
  std::vector<std::string> names;
  for (const auto &entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void MakeCommaLocale(const std::string &folder) {
  // glibc's file: a magic number, a count, the items' offsets, and the items. They are the decimal
  // mark, the thousands separator, the grouping, the first two as wide characters, and the code
  // set.
  const uint32_t words[] = {0x20031114, 6, 32, 36, 36, 32, 36, 40, ',', 0};
  std::filesystem::create_directory(folder + "/comma");
  WriteFile(folder + "/comma/LC_NUMERIC",
            std::string(reinterpret_cast<const char *>(words), sizeof words) + "UTF-8" + '\0');
}

} // namespace conebeam::test
