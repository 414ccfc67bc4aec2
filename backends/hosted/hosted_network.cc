#include "backends/hosted/hosted_network.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/strip.h"
#include "backends/guest/client/remote_call.h"
#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::hosted {
namespace {

// Whether the provider will not have these rules. Any other failure, such as a 401 or a 429, may
// have followed an attempt that took effect, or come while waiting for one to be applied.
bool RulesAreRefused(const absl::Status& status) {
  constexpr std::array kRefusals = {400, 402, 403, 404, 405, 412, 413, 422};
  return std::ranges::count(kRefusals, RefusalOf(status)) > 0;
}

}  // namespace

HostedNetwork::HostedNetwork(Site& site, GuestLink& link, Network& carrier, bool is_new)
    : site_(site),
      link_(link),
      carrier_(carrier),
      is_sure_(is_new || !site.config.traits.has_firewall) {}

std::vector<std::string> HostedNetwork::DirectHosts() const {
  std::set<std::string> hosts = allowed_;
  hosts.insert(hosts_.begin(), hosts_.end());
  return {hosts.begin(), hosts.end()};
}

Task<absl::Status> HostedNetwork::Open(NetworkSetup setup) {
  Want(std::move(setup));
  return AwaitAttempt();
}

Task<absl::Status> HostedNetwork::Close() {
  Want(std::nullopt);
  return AwaitAttempt();
}

// The guest makes up no addresses here.
Task<absl::StatusOr<std::string>> HostedNetwork::NameBehind(std::string /*address*/) {
  co_return std::string();
}

void HostedNetwork::Want(std::optional<NetworkSetup> setup) {
  setup_ = std::move(setup);
  hosts_ =
      setup_ && site_.config.provider_firewall ? setup_->plain_hosts : std::vector<std::string>();
  ++wishes_;
  changed_.NotifyAll();
  if (telling_.empty()) telling_.Spawn(KeepTelling());
}

void HostedNetwork::Doubt() {
  is_sure_ = !site_.config.traits.has_firewall;
  Want(setup_);
}

Task<absl::Status> HostedNetwork::AwaitAttempt() {
  if (site_.may_be_paused) co_return absl::OkStatus();
  for (const uint64_t wish = wishes_; attempted_ < wish;) co_await changed_.Wait();
  co_return outcome_;
}

Task<> HostedNetwork::KeepTelling() {
  co_await Yield();
  for (int failures = 0; attempted_ < wishes_ || !outcome_.ok();) {
    co_await site_.AwaitThaw();
    const uint64_t wish = wishes_;
    outcome_ = co_await Tell(setup_, hosts_);
    attempted_ = wish;
    changed_.NotifyAll();
    if (!outcome_.ok() && attempted_ == wishes_) {
      co_await WithTimeout(Backoff(++failures), NextNotification(changed_));
    }
  }
}

Task<absl::Status> HostedNetwork::Tell(std::optional<NetworkSetup> setup,
                                       std::vector<std::string> hosts) {
  absl::Status status = co_await SetFirewall(hosts);
  // The account's plan, or the length of the list, may rule the firewall out.
  if (!hosts.empty() && RefusalOf(status) != 0 && !IsInDoubt(status)) {
    Log(LogLevel::kWarning, "the provider's firewall refused the hosts, so they use the proxy",
        {{"sandbox", site_.id}, {"error", status.message()}});
    if (hosts_ == hosts) hosts_.clear();
    hosts.clear();
    status = co_await SetFirewall(hosts);
  }
  CO_RETURN_IF_ERROR(status);
  if (!setup) co_return co_await carrier_.Close();
  OpenNetworkCall call;
  call.trusted_roots = std::move(setup->trusted_roots);
  call.proxy_only = true;
  if (site_.config.traits.prefers_proxy) hosts.clear();
  for (const std::string& host : hosts)
    call.direct_hosts.emplace_back(absl::StripPrefix(host, "*"));
  co_return co_await CallGuest(link_, call);
}

Task<absl::Status> HostedNetwork::SetFirewall(const std::vector<std::string>& hosts) {
  const std::set<std::string> wanted(hosts.begin(), hosts.end());
  if (is_sure_ && allowed_ == wanted) co_return absl::OkStatus();
  const std::set<std::string> before = allowed_;
  const bool was_sure = std::exchange(is_sure_, false);
  allowed_.insert(wanted.begin(), wanted.end());
  const absl::Status set = co_await site_.machine->SetFirewall(hosts);
  if (set.ok()) {
    allowed_ = wanted;
    is_sure_ = true;
  } else if (RulesAreRefused(set)) {
    allowed_ = before;
    is_sure_ = was_sure;
  }
  co_return set;
}

}  // namespace sandboxd::hosted
