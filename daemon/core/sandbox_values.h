// The values of sandboxes. sandbox.proto says what the fields mean; enums have its numbers.

#ifndef DAEMON_CORE_SANDBOX_VALUES_H_
#define DAEMON_CORE_SANDBOX_VALUES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "daemon/core/exec_values.h"

namespace sandboxd {

// Ordered by strength; kUnknown is below all, so it meets no minimum.
enum class IsolationTier : uint8_t {
  kUnknown = 1,
  kNone = 2,
  kContainer = 3,
  kGvisor = 4,
  kMicroVm = 5,
};

enum class Capability : uint8_t {
  kRealProcesses = 1,
  kSurvivesRestart = 2,
  kCpuLimit = 3,
  kMemoryLimit = 4,
  kProcessLimit = 5,
  kDiskLimit = 6,
  kOomDetection = 7,
  kMultipleUsers = 8,
  kProtectedGuest = 9,
  kNetworkIsolation = 10,
};

using Capabilities = std::set<Capability>;

// Zero means no limit.
struct Resources {
  double cpus = 0;
  uint64_t memory_bytes = 0;
  uint32_t max_processes = 0;
  uint64_t disk_bytes = 0;
};

enum class NetworkMode : uint8_t { kNone = 1, kUnrestricted = 2 };

struct NetworkPolicy {
  NetworkMode mode = NetworkMode::kNone;
};

// What a backend is to make. Defaults are filled in, and every limit is one that it declared.
struct SandboxSpec {
  Resources resources;
  NetworkPolicy network;
  std::string user;               // The backend's own if empty.
  std::string working_directory;  // Relative to the backend's own, which an empty one means.
  Environment environment;
  uint32_t max_commands = 0;  // How many may run at once; one more is kLimitReached.
};

enum class EndReason : uint8_t {
  kDeleted = 1,
  kLeaseExpired = 2,
  kGuestDied = 3,
  kLost = 4,
  kDiskPressure = 5,
};

struct Ending {
  EndReason reason = EndReason::kLost;
  std::string message;
};

struct Usage {
  std::chrono::nanoseconds cpu_time{0};
  uint64_t memory_bytes = 0;
  std::optional<uint64_t> peak_memory_bytes;
  uint32_t processes = 0;
  uint64_t disk_bytes = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_SANDBOX_VALUES_H_
