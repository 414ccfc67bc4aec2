// How a backend starts the guest: with no arguments and no environment, and these descriptors. One
// that cannot pass descriptors runs `sandboxd-guest serve`, and calls ConfigureGuest.

#ifndef BACKENDS_GUEST_PROTOCOL_GUEST_CONFIG_H_
#define BACKENDS_GUEST_PROTOCOL_GUEST_CONFIG_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <tuple>

#include "daemon/core/exec_values.h"

namespace sandboxd {

// Holds an encoded GuestConfig. The guest exits if it ends early, so a backend that writes it only
// after recording the guest can never leave an unrecorded one behind.
inline constexpr int kGuestConfigFd = 3;
// A listening Unix socket that the workload cannot reach.
inline constexpr int kGuestListenerFd = 4;
// With cgroups: the directory in which the guest makes one for each command.
inline constexpr int kGuestCgroupFd = 5;
// That directory has this bit in its mode if more than the workload can hold up a command before
// its exec: the freezer, a CPU limit, or whoever else uses a mounted folder. It is set under an
// exclusive flock, so a guest that holds a shared one and does not find it may wait for a child.
inline constexpr unsigned kStartsMayStallMark = 01000;
// With a trust_directory: that directory, open for writing even if its path is read-only.
inline constexpr int kGuestTrustFd = 6;
// The guest leaves this one open and does not use it, so a backend can keep something there.
inline constexpr int kGuestDiskFd = 7;
// With cgroup v1: from here on, the `tasks` files of the other hierarchies that commands join.
inline constexpr int kGuestFirstTasksFd = 8;

enum class CgroupVersion : uint8_t { kNone = 0, kV1 = 1, kV2 = 2 };

struct GuestConfig {
  std::string key;
  std::chrono::nanoseconds backstop{0};
  uint32_t max_commands = 0;

  std::string default_user;  // The backend's own. The guest's if empty.
  std::string user;          // The sandbox's. `default_user` if empty.
  bool multiple_users = false;

  std::string workspace;
  std::string working_directory;  // Relative to `workspace`.
  Environment environment;

  // The guest has CAP_SYS_ADMIN in a user namespace. Each command gets a cgroup namespace by it,
  // and then gives up what only the guest may have.
  bool confine_commands = false;
  CgroupVersion cgroups = CgroupVersion::kNone;
  uint32_t tasks_files = 0;

  // Where commands find the certificates that they are to trust. Empty unless the sandbox has a
  // network of its own, and then the guest never listens on one.
  std::string trust_directory;

  Environment image_environment;  // Counts for less than `environment` and the network's.

  std::string boot_id;  // A random one if empty.
};
inline auto WireFields(GuestConfig& v) {
  return std::tie(v.key, v.backstop, v.max_commands, v.default_user, v.user, v.multiple_users,
                  v.workspace, v.working_directory, v.environment, v.confine_commands, v.cgroups,
                  v.tasks_files, v.trust_directory, v.image_environment, v.boot_id);
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_GUEST_CONFIG_H_
