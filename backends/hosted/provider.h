// What an adapter for a hosted provider implements: its wire protocol, and nothing else. The rest
// of this folder installs and dials the guest, recovers, sweeps, and keeps expiry in step.
//
// All calls are made on the event loop and may be cancelled. Each is awaited while its object
// lives. Errors come from Api or errors.h. A call with a default is made only if Traits say so.

#ifndef BACKENDS_HOSTED_PROVIDER_H_
#define BACKENDS_HOSTED_PROVIDER_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/json/json.h"
#include "base/async/task.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::hosted {

// The stdin and stdout of a running command, or its terminal. One Read and one Write may be in
// progress at a time. After any error it is given up, and another command is run.
class Pipe {
 public:
  virtual ~Pipe() = default;

  // The next output, which may be empty, or nothing once the command has ended. The command writes
  // nothing to stderr, so that may be mixed in or dropped.
  virtual Task<absl::StatusOr<std::optional<std::string>>> Read() = 0;

  // At most Traits::max_write_bytes. They must never arrive twice, unless Traits::text_only.
  virtual Task<absl::Status> Write(std::string bytes) = 0;
};

// A snapshot or a volume.
struct Asset {
  std::string name;       // Chosen here, unique, and of the same form as Order::name.
  std::string native_id;  // As the provider gave it. Empty if its reply was lost.
};

struct VolumeMount {
  Asset volume;
  std::string path;
  bool read_only = false;
};

// A sandbox to make. It has only what Traits::capabilities declare. Variables, the user and the
// working directory go to the guest, and never to the provider.
struct Order {
  // Up to 40 lowercase letters, digits and `-`, starting with `owner`. List must give it back, so
  // make it the sandbox's name or a label. It also serves as an idempotency key.
  std::string name;
  std::string owner;  // The same for all of this backend's sandboxes: a label to filter by.

  std::chrono::seconds lifetime{0};  // The provider is to delete it after this long.
  // Set only without Capability::kNetworkIsolation. Otherwise all egress must be blocked.
  bool open_network = false;
  // With Traits::firewall_is_separate: its rules may name hosts, so it should get a firewall of its
  // own, called `name`. Without one, Machine::SetFirewall refuses any host.
  bool wants_firewall = false;
  Resources resources;  // Zero means the provider's default.
  std::string image;    // A full OCI reference. Empty with a snapshot, or for the default.
  std::optional<Asset> snapshot;
  std::vector<VolumeMount> mounts;
  Json native = Json::object();  // Its keys are among Traits::native_options. Check the values.

  // The option `key` of `native`, which must be a name, or `fallback` if it is absent.
  absl::StatusOr<std::string> NativeName(const std::string& key, std::string fallback) const;
};

enum class State : uint8_t { kStarting, kRunning, kPaused, kGone };

struct Inspection {
  // Failed, expired and not found are all kGone. So is stopped, unless Resume can undo that.
  State state = State::kRunning;
  std::string detail;  // For kGone, the provider's word for why, if it has one.
};

// One sandbox at the provider. It keeps the addresses and tokens of the data plane in memory, and
// fetches them when it lacks them. Destroying it leaves the sandbox running.
//
// Run, Upload and Download must act as the same user: root, where the provider offers that.
class Machine {
 public:
  virtual ~Machine() = default;

  // All that Provider::Attach and Provider::Delete need. It is stored and shown, so it is no token.
  virtual std::string native_id() const = 0;

  // Asks the provider, and must not wake the sandbox. A create polls it while it is kStarting.
  virtual Task<absl::StatusOr<Inspection>> Inspect() = 0;

  // Whether the reply to its create said that it runs, so that Inspect need not be asked.
  virtual bool started() const { return false; }

  // Makes or replaces a file of up to 8 MiB, in a folder that exists. `bytes` outlives the call.
  virtual Task<absl::Status> Upload(std::string path, std::string_view bytes) = 0;

  // Starts `/bin/sh -c SCRIPT` with its stdin open and no time limit. `script` is one short line of
  // printable ASCII. pipes.h has helpers for a provider that takes shell text or has only a
  // terminal. It is called again for each dial, and a second copy of the command does no harm. The
  // guest that it starts leaves its session, and must outlive it.
  virtual Task<absl::StatusOr<std::unique_ptr<Pipe>>> Run(std::string script) = 0;

  // With Traits::bulk_transfer. A whole file of up to 8 MiB.
  virtual Task<absl::StatusOr<std::string>> Download(std::string path);

  // With Expiry::kMovable. The provider is to delete it `remaining` from now. One that can only
  // extend does nothing if it would last that long anyway.
  virtual Task<absl::Status> SetExpiry(std::chrono::seconds remaining);

  // With Expiry::kMovable, the time beyond which SetExpiry cannot move it, if there is one.
  virtual std::optional<std::chrono::system_clock::time_point> latest_expiry() const { return {}; }

  // With Traits::has_firewall. Replaces the names that it can reach directly on ports 80 and 443,
  // each "example.com" or "*.example.com" for those beneath it. All else stays blocked.
  virtual Task<absl::Status> SetFirewall(std::vector<std::string> hosts);

  // With Capability::kPause. Each returns once it is done, and succeeds if it already was. A pause
  // may cut every Pipe, and keeps memory unless Traits::pause_stops. `lifetime` is as in SetExpiry.
  virtual Task<absl::Status> Pause();
  virtual Task<absl::Status> Resume(std::chrono::seconds lifetime);

  // With Capability::kSnapshots. Returns the native id once sandboxes can start from it. The
  // sandbox runs, with its commands stopped, and must run on with its processes afterwards; with
  // Traits::snapshot_stops, Pause or Resume follows instead. It may cut every Pipe.
  virtual Task<absl::StatusOr<std::string>> Snapshot(std::string name);
};

struct Listed {
  std::string name;  // Order::name. Anything, or nothing, for a sandbox of somebody else's.
  std::string native_id;
};

struct Page {
  std::vector<Listed> sandboxes;  // Without those that are gone and need no Delete.
  std::string next;               // Empty on the last page. An empty page may have a next.
};

// One account at the provider. It outlives its machines.
class Provider {
 public:
  virtual ~Provider() = default;

  // Called first. Names a folder, which may not exist yet, for what the provider does not keep.
  virtual void UseFolder(const std::filesystem::path& /*folder*/) {}

  // The space that an asset takes in that folder.
  virtual uint64_t SizeOf(const Asset& /*asset*/) const { return 0; }

  // For `doctor`: a call that costs nothing and fails for a bad key. By default, one page of List.
  virtual Task<absl::Status> CheckAccess(std::string owner);

  // Sends the request that makes a sandbox with Repeat::kNever, unless the provider tells a repeat
  // by Order::name. After an error that IsInDoubt, the sandbox is looked for with List.
  virtual Task<absl::StatusOr<std::unique_ptr<Machine>>> Create(Order order) = 0;

  // Makes no call. For a sandbox that an earlier daemon made, or that List has found.
  virtual std::unique_ptr<Machine> Attach(std::string native_id) = 0;

  // One page, from `cursor` or the start. It may hold sandboxes of other owners, which are left
  // alone, but must leave out none of this one's, whatever their state.
  virtual Task<absl::StatusOr<Page>> List(std::string owner, std::string cursor);

  // Without Traits::can_list, in place of List: the native id that Create gives to this name.
  virtual std::string NativeIdOf(const std::string& name) const { return name; }

  // Removes the sandbox and all that Create made for it. A 404 may be passed on: it counts as done.
  virtual Task<absl::Status> Delete(std::string native_id) = 0;

  // With Traits::firewall_is_separate. The names of at least this owner's firewalls.
  virtual Task<absl::StatusOr<std::vector<std::string>>> ListFirewalls(std::string owner);
  // Removes each of that name, if there is one. It is called only once the sandbox is deleted.
  virtual Task<absl::Status> DeleteFirewall(std::string name);

  // With Capability::kVolumes. Returns the native id once it can be mounted.
  virtual Task<absl::StatusOr<std::string>> MakeVolume(std::string name);

  // These are called once nothing uses the asset, and again after a failure. A 404 counts as done.
  virtual Task<absl::Status> DeleteVolume(Asset volume);
  virtual Task<absl::Status> DeleteSnapshot(Asset snapshot);
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_PROVIDER_H_
