// The values of sandboxes. sandbox.proto says what the fields mean; enums have its numbers.

#ifndef DAEMON_CORE_SANDBOX_VALUES_H_
#define DAEMON_CORE_SANDBOX_VALUES_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/core/exec_values.h"
#include "daemon/core/rule_values.h"

namespace sandboxd {

// Ordered by strength; kUnknown is below all, so it meets no minimum.
enum class IsolationTier : uint8_t {
  kUnknown = 1,
  kNone = 2,
  kContainer = 3,
  kGvisor = 4,
  kMicroVm = 5,
};

// The tiers that can be a minimum.
inline constexpr auto kTierNames = std::to_array<std::pair<std::string_view, IsolationTier>>({
    {"none", IsolationTier::kNone},
    {"container", IsolationTier::kContainer},
    {"gvisor", IsolationTier::kGvisor},
    {"microvm", IsolationTier::kMicroVm},
});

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
  kEgress = 11,
  kTransparentEgress = 12,
  kNativeOptions = 13,
  kPorts = 14,
  kImages = 15,
  kSnapshots = 16,
  kPause = 17,
  kVolumes = 18,
  kHostMounts = 19,
  kGpus = 20,
  kTerminalControl = 21,
  kLiveSnapshots = 22,
  kFullSnapshots = 23,
  kReadOnlyVolumes = 24,
  kSharedVolumes = 25,
  kSharedReadOnlyVolumes = 26,
  kVolumesAtAnyPath = 27,
  kPauseWithVolumes = 28,
  kPauseWithGpus = 29,
  kImageImport = 30,
  kDiskUsage = 31,
  kCleanEnvironment = 32,
};

using Capabilities = std::set<Capability>;
using Labels = std::map<std::string, std::string>;

// Such as "container", as the config and the audit trail write it.
std::string_view NameOf(IsolationTier tier);

// What rules match on, and what records say, of a sandbox. None of it changes.
struct SandboxFacts {
  std::string id;
  std::string tenant;
  std::string creator;      // Caller::name.
  std::string accountable;  // Caller::accountable.
  std::string backend;
  IsolationTier tier = IsolationTier::kUnknown;
  Labels labels;
};

// Zero means no limit.
struct Resources {
  bool operator==(const Resources&) const = default;

  double cpus = 0;
  uint64_t memory_bytes = 0;
  uint32_t max_processes = 0;
  uint64_t disk_bytes = 0;
  uint32_t gpus = 0;  // Zero means none.
};

// An image, a snapshot or a volume that a sandbox uses. Both are empty for none.
struct ContentsLink {
  bool operator==(const ContentsLink&) const = default;

  std::string id;      // The daemon's.
  std::string handle;  // From Contents::Handle.
};

struct Mount {
  std::string path;
  bool read_only = false;
  // Either a volume,
  std::string volume;
  ContentsLink contents;
  // or a folder of the host. `host_path` has no links, and must be opened beneath `host_root`.
  std::string host_path;
  std::string host_root;
};

// What a backend is to make. Defaults are filled in, and every limit is one that it declared.
struct SandboxSpec {
  Resources resources;
  NetworkPolicy network;          // The daemon applies the rules, through the Network port.
  std::string user;               // The backend's own if empty.
  std::string working_directory;  // Relative to the backend's own, which an empty one means.
  Environment environment;
  uint32_t max_commands = 0;  // How many may run at once; one more is kLimitReached.
  std::string native;         // A JSON object that only the backend reads, or empty.
  std::string image;          // The reference of the image beneath its files, if any.
  ContentsLink root;          // That image, or a snapshot.
  std::vector<Mount> mounts;
};

enum class EndReason : uint8_t {
  kDeleted = 1,
  kLeaseExpired = 2,
  kGuestDied = 3,
  kLost = 4,
  kDiskPressure = 5,
  kEvicted = 6,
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
