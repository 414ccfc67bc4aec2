#ifndef INTEGRATION_TESTS_CONTRACT_TAR_H_
#define INTEGRATION_TESTS_CONTRACT_TAR_H_

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sandboxd::test {

struct TarEntry {
  std::string path;
  mode_t type = S_IFREG;
  mode_t mode = 0644;
  std::string contents;
  std::string symlink;
  std::string hardlink;
  int64_t mtime = 1'700'000'000;
  int64_t uid = 0;
};

// Writes the entries as they are, however wrong.
std::string MakeTar(const std::vector<TarEntry>& entries);

// By path, without a directory's closing slash. Fails the test on a broken archive.
std::map<std::string, TarEntry> ParseTar(std::string_view tar);

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_CONTRACT_TAR_H_
