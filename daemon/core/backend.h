// The ports that a backend implements. All calls are made on the event loop and must not block it.

#ifndef DAEMON_CORE_BACKEND_H_
#define DAEMON_CORE_BACKEND_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/file_system.h"
#include "daemon/core/network.h"
#include "daemon/core/processes.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

class Ports;
class Storage;

// What a backend settled when it made a sandbox. The daemon stores it.
struct Placement {
  std::string native_id;
  std::string user;
  std::string working_directory;  // Absolute.
  // What Attach needs, in a versioned form that only the backend reads. Never shown or logged.
  std::string handle;
};

// The daemon's hold on a sandbox. Destroying it leaves the sandbox running. It must outlive the
// calls on it and on its parts.
class Sandbox {
 public:
  virtual ~Sandbox() = default;

  virtual const Placement& placement() const = 0;
  virtual Processes& processes() = 0;
  virtual FileSystem& files() = 0;
  virtual Network& network() = 0;
  // Null if the backend lacks Capability::kPorts.
  virtual Ports* ports() { return nullptr; }

  // Source in `language`, such as "python", with which a code context hands its cells to an
  // interpreter of the backend's own, if the sandbox has one. docs/code.md says what it defines.
  virtual std::string_view InterpreterAdapter(std::string_view /*language*/) const { return {}; }

  virtual Task<absl::StatusOr<Usage>> MeasureUsage() = 0;

  // Adds to SandboxSpec::environment, for a sandbox that was made ahead of its request. If this
  // fails, another is made.
  virtual Task<absl::Status> AddEnvironment(Environment added) {
    co_return added.empty() ? absl::OkStatus()
                            : absl::UnimplementedError("its variables are fixed");
  }

  // Has the sandbox end by itself after `remaining`, should the daemon not be there to end it.
  virtual void SetBackstop(std::chrono::nanoseconds remaining) = 0;

  // Set if the backend cannot keep it beyond some time, whatever its lease says. AwaitEnding
  // returns then.
  virtual std::optional<std::chrono::system_clock::time_point> life_limit() const { return {}; }

  // Returns once the sandbox has ended by itself or should be ended; Destroy must still be called.
  // Calls that its death cuts short fail with kSandboxEnded.
  virtual Task<Ending> AwaitEnding() = 0;
};

enum class CheckStatus : uint8_t { kOk = 1, kDegraded = 2, kFailed = 3 };

// One thing that a backend probed.
struct BackendCheck {
  std::string name;
  CheckStatus status = CheckStatus::kOk;
  std::string detail;
  std::string remedy;
  // It has failed for a cause that time can mend, such as an engine that is down.
  bool may_pass = false;
};

// What a backend found on this host. It is available unless a check has failed.
struct BackendOffer {
  IsolationTier tier = IsolationTier::kUnknown;
  Capabilities capabilities;
  std::vector<BackendCheck> checks;
};

// A place where sandboxes run. Calls for one id never overlap, and are cancelled only when the
// daemon stops. It must outlive its Sandbox objects.
class Backend {
 public:
  virtual ~Backend() = default;

  // Called before anything else, and again for as long as every check that fails `may_pass`. A host
  // on which it cannot work gives a failed check; the other calls, apart from Create, must then
  // still be safe to make.
  virtual Task<BackendOffer> Probe() = 0;

  // Makes a sandbox with the given first backstop. After a failure the caller calls Destroy. After
  // kBackendUnavailable, kBackendFull or kUnschedulable it may try another backend.
  virtual Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) = 0;

  // Takes hold of a sandbox that an earlier daemon made, without waiting for it to answer. If it is
  // gone, either this fails or AwaitEnding says so.
  virtual Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec spec,
                                                                Placement placement) = 0;

  // Kills every process of a sandbox and frees all that it held, however little of it was made.
  // Succeeds if it is already gone. After a failure the call may be repeated.
  virtual Task<absl::Status> Destroy(std::string id) = 0;

  // Freezes or thaws a sandbox's commands. Succeeds if they already are. Only with
  // Capability::kPause; Destroy may overlap with it.
  virtual Task<absl::Status> SetPaused(std::string /*id*/, bool paused) {
    co_return paused ? absl::UnimplementedError("it cannot pause") : absl::OkStatus();
  }

  // Null unless it has declared images, snapshots or volumes.
  virtual Storage* storage() { return nullptr; }

  // The ids of what daemons with this state folder have made and not destroyed.
  virtual Task<absl::StatusOr<std::vector<std::string>>> List() = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_BACKEND_H_
