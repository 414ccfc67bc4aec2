#include "backends/linux/freezer.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <string_view>
#include <thread>

#include "absl/strings/match.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/system/files.h"
#include "backends/system/linux_calls.h"
#include "backends/system/process_table.h"

namespace sandboxd {
namespace {

// The files of one version of cgroups, and the words in them.
struct FreezerFiles {
  bool IsFrozen() const {
    const Result<std::string> text = ReadSmallFile(AT_FDCWD, state);
    return text.ok() && absl::StrContains(*text, frozen);
  }

  std::string control;
  std::string_view freeze;
  std::string_view thaw;
  std::string state;
  std::string_view frozen;
};

std::optional<FreezerFiles> FindFreezer(const std::vector<std::string>& cgroups) {
  for (const std::string& cgroup : cgroups) {
    const std::string v1 = cgroup + "/freezer.state";
    if (access(v1.c_str(), F_OK) == 0) return {{v1, "FROZEN", "THAWED", v1, "FROZEN"}};
    const std::string v2 = cgroup + "/work/cgroup.freeze";
    if (access(v2.c_str(), F_OK) == 0) {
      return {{v2, "1", "0", cgroup + "/work/cgroup.events", "frozen 1"}};
    }
  }
  return std::nullopt;
}

// A process stops only once its system call has returned.
Result<> AwaitStillness(const std::function<bool()>& is_still) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (std::chrono::microseconds pause{50}; !is_still();) {
    if (std::chrono::steady_clock::now() > deadline) {
      return Failure{.message = "a process of the sandbox would not stop within 30 s"};
    }
    std::this_thread::sleep_for(pause);
    pause = std::min<std::chrono::microseconds>(2 * pause, std::chrono::milliseconds(20));
  }
  return Ok();
}

}  // namespace

Result<> MarkThatStartsMayStall(const std::vector<std::string>& cgroups) {
  for (const std::string& cgroup : cgroups) {
    const bool is_v1 = access((cgroup + "/memory.limit_in_bytes").c_str(), F_OK) == 0;
    const std::string path = is_v1 ? cgroup : cgroup + "/work";
    const Result<UniqueFd> commands = OpenAt(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (commands.FailedWith(ENOENT)) continue;
    RETURN_IF_ERROR(commands);
    const int fd = commands->get();
    RETURN_IF_ERROR(AwaitStillness([&] { return flock(fd, LOCK_EX | LOCK_NB) == 0; }));
    struct stat status = {};
    RETURN_IF_ERROR(Checked(fstat(fd, &status), "stat", path));
    const mode_t mode = (status.st_mode & ACCESSPERMS) | kStartsMayStallMark;
    return Checked(fchmod(fd, mode), "mark", path);
  }
  return Ok();
}

Result<bool> FreezeCommands(const std::vector<std::string>& cgroups) {
  const std::optional<FreezerFiles> files = FindFreezer(cgroups);
  if (!files) return Failure{.message = "the sandbox has no cgroup that can freeze it"};
  ASSIGN_OR_RETURN(const std::string before, ReadSmallFile(AT_FDCWD, files->control));
  const bool was_frozen = !before.starts_with(files->thaw);
  RETURN_IF_ERROR(MarkThatStartsMayStall(cgroups));
  // Version 1 misses a process that was in vfork, until it is asked again.
  const Result<> frozen = AwaitStillness([&] {
    return WriteControlFile(AT_FDCWD, files->control, files->freeze).ok() && files->IsFrozen();
  });
  if (!frozen.ok() && !was_frozen) RETURN_IF_ERROR(ThawCommands(cgroups));
  RETURN_IF_ERROR(frozen);
  return was_frozen;
}

Result<> ThawCommands(const std::vector<std::string>& cgroups) {
  const std::optional<FreezerFiles> files = FindFreezer(cgroups);
  if (!files) return Ok();
  const Result<> thawed = WriteControlFile(AT_FDCWD, files->control, files->thaw);
  return thawed.FailedWith(ENOENT) || thawed.FailedWith(ENODEV) ? Ok() : thawed;
}

Result<> StopGuest(const GuestProcess& guest) {
  RETURN_IF_ERROR(Checked(SignalPidFd(guest.handle.get(), SIGSTOP), "stop the guest"));
  return AwaitStillness([&] {
    const std::optional<ProcessStatus> status = ReadProcessStatus(guest.pid);
    return !status || status->stopped || status->zombie;
  });
}

void ContinueGuest(const GuestProcess& guest) { SignalPidFd(guest.handle.get(), SIGCONT); }

}  // namespace sandboxd
