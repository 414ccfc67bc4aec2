#include "base/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <system_error>

namespace sandboxd {
namespace {

std::vector<char*> PointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

class SpawnRecipe {
 public:
  SpawnRecipe() {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
  }
  SpawnRecipe(const SpawnRecipe&) = delete;
  SpawnRecipe& operator=(const SpawnRecipe&) = delete;
  ~SpawnRecipe() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  pid_t Start(ProgramLaunch& launch) {
    SetAttributes(launch);
    if (launch.directory >= 0) {
      Note(posix_spawn_file_actions_addfchdir_np(&actions_, launch.directory));
    } else if (!launch.directory_path.empty()) {
      Note(posix_spawn_file_actions_addchdir_np(&actions_, launch.directory_path.c_str()));
    }
    Arrange(launch.descriptors);
    pid_t pid = 0;
    if (error_ == 0) {
      Note(posix_spawn(&pid, launch.path.c_str(), &actions_, &attributes_,
                       PointersTo(launch.argv).data(), PointersTo(launch.environment).data()));
    }
    return error_ == 0 ? pid : -error_;
  }

 private:
  void SetAttributes(const ProgramLaunch& launch) {
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    if (launch.default_signals) sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    constexpr int kSignalFlags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    posix_spawnattr_setflags(&attributes_,
                             launch.own_session ? kSignalFlags | POSIX_SPAWN_SETSID : kSignalFlags);
  }

  // Each goes by way of a number that is neither a source nor a target, so that none is
  // overwritten before it is used.
  void Arrange(const std::map<int, int>& descriptors) {
    const int end =
        std::max(descriptors.empty() ? 0 : descriptors.rbegin()->first, STDERR_FILENO) + 1;
    std::map<int, int> parked;
    int spare = end;
    for (const auto& [target, source] : descriptors) {
      while (std::ranges::any_of(descriptors, [&](auto pair) { return pair.second == spare; })) {
        ++spare;
      }
      Note(posix_spawn_file_actions_adddup2(&actions_, source, spare));
      parked[target] = spare++;
    }
    for (int target = 0; target < end; ++target) {
      Note(parked.contains(target)
               ? posix_spawn_file_actions_adddup2(&actions_, parked[target], target)
               : posix_spawn_file_actions_addopen(&actions_, target, "/dev/null", O_RDWR, 0));
    }
    Note(posix_spawn_file_actions_addclosefrom_np(&actions_, end));
  }

  void Note(int error) { error_ = error_ != 0 ? error_ : error; }

  posix_spawn_file_actions_t actions_ = {};
  posix_spawnattr_t attributes_ = {};
  int error_ = 0;
};

}  // namespace

bool IsProgram(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

std::optional<std::string> FindOnPath(std::string_view name) {
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "/usr/bin:/bin" : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path file = std::filesystem::path(folder) / name;
    if (file.is_absolute() && IsProgram(file)) return file;
  }
  return std::nullopt;
}

std::vector<std::string> OwnEnvironment() {
  std::vector<std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    variables.emplace_back(*entry);
  }
  return variables;
}

pid_t StartProgram(ProgramLaunch launch) { return SpawnRecipe().Start(launch); }

}  // namespace sandboxd
