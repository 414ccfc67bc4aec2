#ifndef BACKENDS_HOSTED_TRAITS_H_
#define BACKENDS_HOSTED_TRAITS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/core/sandbox_values.h"

namespace sandboxd::hosted {

enum class Expiry : uint8_t {
  kMovable,  // It follows the lease, through Machine::SetExpiry.
  kFixed,    // It is `max_lifetime` from the create, and the sandbox ends there at the latest.
  kNone,     // The provider has none.
};

// What a provider is like. The config's keys `url`, `domains`, `max_lifetime`, `workspace` and
// `user` replace the like-named defaults.
struct Traits {
  std::string kind;   // Its name in the config, such as "e2b".
  std::string title;  // Its name in messages, such as "E2B".

  std::string url;                         // Of its API. Empty if the user must give one.
  std::vector<std::string> url_variables;  // The first that is set replaces `url`.
  // Hosts beneath these may be given credentials, over TLS, unless `url` was set to somewhere else.
  std::vector<std::string> domains;

  IsolationTier tier = IsolationTier::kUnknown;
  // Only those that depend on the provider: kNetworkIsolation, kMultipleUsers (Machine::Run is
  // root), kCpuLimit, kMemoryLimit, kDiskLimit, kGpus, kImages, kSnapshots, kPause and kVolumes,
  // and those that widen the last three. Those that the guest gives are added, kEgress comes with
  // kNetworkIsolation, and kLiveSnapshots with kSnapshots unless `snapshot_stops`.
  Capabilities capabilities;
  std::vector<std::string> native_options;  // The keys that `native` may have.

  Expiry expiry = Expiry::kMovable;
  // The most that is ever asked for, so it should suit the provider's smallest plan.
  std::chrono::seconds max_lifetime = std::chrono::hours(1);
  bool can_list = true;        // Otherwise the daemon keeps its own list.
  bool has_firewall = false;   // It has Machine::SetFirewall.
  bool bulk_transfer = false;  // It has Machine::Download.
  // Where both transfers put their parts, if they cannot reach the guest's own folder.
  std::string staging_folder;
  // Its firewall passes only some of what it is told to, or not at once, so programs that can are
  // left to use the proxy.
  bool prefers_proxy = false;
  // A sandbox's firewall is an object of the account: see Order::wants_firewall.
  bool firewall_is_separate = false;

  // A pause, or a snapshot, stops the machine and keeps only its disk. That is asked for only while
  // no process runs; otherwise a pause merely holds them, and a snapshot is refused. Each needs
  // `bulk_transfer`.
  bool pause_stops = false;
  bool snapshot_stops = false;
  bool expires_while_paused = false;  // Machine::SetExpiry is then called during a pause too.

  // Pipes carry only lines of printable ASCII, both ways. Line ends may be added, dropped or
  // changed, and a loss or a repeat is noticed. Otherwise they are exact, or a terminal that
  // passes on all bytes.
  bool text_only = false;
  size_t max_write_bytes = size_t{256} << 10U;

  std::string workspace = "/workspace";
  std::string user = "1000";  // Of commands, where Machine::Run is root. Added if it is a number.
  // Where the guest is uploaded. It is removed from there before any command runs.
  std::string upload_path = "/var/tmp/.sandboxd-upload";

  // As in Sandbox::InterpreterAdapter, by language.
  std::map<std::string, std::string, std::less<>> interpreter_adapters;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_TRAITS_H_
