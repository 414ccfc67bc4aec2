#include "backends/hosted/provider.h"

#include <utility>

#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

template <typename T = absl::Status>
Task<T> Lacking(std::string_view what) {
  co_return Error(Reason::kCapabilityMissing, "this provider cannot ", what);
}

using TextOr = absl::StatusOr<std::string>;

}  // namespace

absl::StatusOr<std::string> Order::NativeName(const std::string& key, std::string fallback) const {
  if (!native.contains(key)) return fallback;
  std::string text = TextAt(native, "/" + key);
  if (text.empty()) return Error(Reason::kInvalidArgument, "native.", key, " must be a name");
  return text;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the overrides are coroutines.
Task<TextOr> Machine::Download(std::string /*path*/) { return Lacking<TextOr>("download"); }

Task<absl::Status> Machine::SetExpiry(std::chrono::seconds /*remaining*/) {
  return Lacking("move a sandbox's expiry");
}

Task<absl::Status> Machine::SetFirewall(std::vector<std::string> /*hosts*/) {
  return Lacking("allow hosts");
}

Task<absl::Status> Machine::Pause() { return Lacking("pause"); }

Task<absl::Status> Machine::Resume(std::chrono::seconds /*lifetime*/) { return Lacking("resume"); }

Task<TextOr> Machine::Snapshot(std::string /*name*/) { return Lacking<TextOr>("take snapshots"); }

Task<absl::Status> Provider::CheckAccess(std::string owner) {
  co_return (co_await List(std::move(owner), std::string())).status();
}

Task<absl::StatusOr<Page>> Provider::List(std::string /*owner*/, std::string /*cursor*/) {
  return Lacking<absl::StatusOr<Page>>("list sandboxes");
}

Task<absl::StatusOr<std::vector<std::string>>> Provider::ListFirewalls(std::string /*owner*/) {
  return Lacking<absl::StatusOr<std::vector<std::string>>>("list firewalls");
}

Task<absl::Status> Provider::DeleteFirewall(std::string /*name*/) {
  return Lacking("delete firewalls");
}

Task<TextOr> Provider::MakeVolume(std::string /*name*/) { return Lacking<TextOr>("make volumes"); }

Task<absl::Status> Provider::DeleteVolume(Asset /*volume*/) { return Lacking("delete volumes"); }

Task<absl::Status> Provider::DeleteSnapshot(Asset /*snapshot*/) {
  return Lacking("delete snapshots");
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sandboxd::hosted
