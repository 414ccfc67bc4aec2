#include "base/default_paths.h"

#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "absl/status/status.h"
#include "base/status_macros.h"

namespace sandboxd {
namespace {

std::optional<std::filesystem::path> PathIn(const char* variable) {
  const char* const value = std::getenv(variable);
  if (value == nullptr || value[0] != '/') return std::nullopt;
  return value;
}

}  // namespace

absl::StatusOr<std::filesystem::path> DefaultStateDirectory() {
  if (geteuid() == 0) return "/var/lib/sandboxd";
  if (const auto state = PathIn("XDG_STATE_HOME")) return *state / "sandboxd";
  if (const auto home = PathIn("HOME")) return *home / ".local/state/sandboxd";
  return absl::FailedPreconditionError(
      "there is no default state folder; set HOME or XDG_STATE_HOME to an absolute path");
}

absl::StatusOr<std::filesystem::path> DefaultSocketPath() {
  if (geteuid() == 0) return "/run/sandboxd/sandboxd.sock";
  if (const auto runtime = PathIn("XDG_RUNTIME_DIR")) return *runtime / "sandboxd/sandboxd.sock";
  ASSIGN_OR_RETURN(const std::filesystem::path state, DefaultStateDirectory());
  return state / "sandboxd.sock";
}

}  // namespace sandboxd
