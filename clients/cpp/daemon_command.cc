#include "clients/cpp/daemon_command.h"

#include <unistd.h>

#include <filesystem>
#include <optional>
#include <utility>

#include "base/programs.h"

namespace sandboxd::client {
namespace {

namespace fs = std::filesystem;

}  // namespace

absl::StatusOr<std::string> FindDaemon() {
  std::error_code unknown;
  const fs::path beside = fs::read_symlink("/proc/self/exe", unknown).parent_path() / "sandboxd";
  if (!unknown && IsProgram(beside)) return beside.string();
  if (std::optional<std::string> found = FindOnPath("sandboxd")) return *std::move(found);
  return absl::NotFoundError(
      "found no `sandboxd` beside this program or on PATH; install it there, or name a running "
      "daemon in SANDBOXD_ADDRESS");
}

std::vector<std::string> DelegatedScope() {
  const std::optional<std::string> systemd_run = FindOnPath("systemd-run");
  if (!systemd_run || access("/run/systemd/system", F_OK) != 0 ||
      access("/sys/fs/cgroup/cgroup.controllers", F_OK) != 0) {
    return {};
  }
  std::vector<std::string> argv = {*systemd_run};
  if (geteuid() != 0) argv.emplace_back("--user");
  argv.insert(argv.end(),
              {"--scope", "--quiet", "--collect", "--no-ask-password", "-p", "Delegate=yes", "--"});
  return argv;
}

}  // namespace sandboxd::client
