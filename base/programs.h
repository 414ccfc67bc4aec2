// Finding and starting other programs.

#ifndef BASE_PROGRAMS_H_
#define BASE_PROGRAMS_H_

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandboxd {

bool IsProgram(const std::filesystem::path& file);

// Looks in those folders of PATH that are absolute.
std::optional<std::string> FindOnPath(std::string_view name);

// This process's variables, as NAME=VALUE.
std::vector<std::string> OwnEnvironment();

struct ProgramLaunch {
  std::string path;
  std::vector<std::string> argv;
  std::vector<std::string> environment;  // As NAME=VALUE.
  // From its number to ours. It gets no others. Gaps, and missing standard streams, are /dev/null.
  std::map<int, int> descriptors;
  int directory = -1;            // Its working directory.
  std::string directory_path;    // Or this. With neither, it has ours.
  bool own_session = false;      // Keeps a terminal's Ctrl-C from it.
  bool default_signals = false;  // Otherwise it ignores what this process does. It blocks none.
};

// Returns its pid, or minus an errno. The caller must reap it.
pid_t StartProgram(ProgramLaunch launch);

}  // namespace sandboxd

#endif  // BASE_PROGRAMS_H_
