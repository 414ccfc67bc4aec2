#include "daemon/egress/sandbox_gateway.h"

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <chrono>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/async/condition.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/egress/front_end.h"
#include "daemon/egress/passage.h"
#include "daemon/egress/streams/metered_stream.h"

namespace sandboxd {
namespace {

constexpr std::chrono::milliseconds kFirstPause{50};
constexpr std::chrono::milliseconds kLongestPause{2000};
// How many connections over a limit are being told so at a time. More are reset.
constexpr size_t kMaxTurnedAway = 32;

bool IsFinal(const absl::Status& status) {
  const std::optional<Reason> reason = ReasonOf(status);
  return reason == Reason::kSandboxEnded || reason == Reason::kCapabilityMissing;
}

// Counts for as long as it lives.
class Counted {
 public:
  explicit Counted(size_t& count) : count_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  size_t& count_;
};

class SandboxGateway final : public Gateway {
 public:
  SandboxGateway(ProxyContext& proxy, std::shared_ptr<Sandbox> sandbox, const SandboxFacts& facts,
                 std::vector<std::string> secrets, Egress::RefusalHandler on_refusal)
      : proxy_(proxy),
        sandbox_(std::move(sandbox)),
        context_{.proxy = proxy,
                 .network = sandbox_->network(),
                 .facts = facts,
                 .caller = absl::StrCat("sandbox:", facts.id),
                 .secrets = GrantedSecrets(proxy.secrets, facts.tenant, std::move(secrets)),
                 .refusal_events = RefusalEvents(std::move(on_refusal))} {
    proxy_.on_new_settings[&context_] = [this] {
      // Rules that no longer compile deny everything.
      if (HasEgress(policy_.mode)) Enforce().IgnoreError();
    };
  }
  ~SandboxGateway() override { proxy_.on_new_settings.erase(&context_); }

  Task<absl::Status> Apply(NetworkPolicy policy) override {
    policy_ = std::move(policy);
    if (!HasEgress(policy_.mode) && !may_be_open_) co_return absl::OkStatus();
    const absl::Status compiled = Enforce();
    while (!first_answer_) co_await answered_.Wait();
    co_return compiled.ok() ? *first_answer_ : compiled;
  }

 private:
  absl::Status Enforce() {
    const bool has_egress = HasEgress(policy_.mode);
    const absl::StatusOr<RuleSet> rules =
        RuleSet::Compile(proxy_.settings, context_.facts, policy_);
    context_.rules = rules.ok() ? *rules : RuleSet();
    context_.rules_changed.NotifyAll();
    for (Connection& connection : connections_) {
      Passage* const passage = connection.context.passage;
      const bool stands = passage == nullptr || passage->Review().ok();
      if (!stands || !has_egress) connection.serving.Cancel();
    }

    telling_.Cancel();
    if (!has_egress) accepting_.Cancel();
    first_answer_.reset();
    telling_.Spawn(KeepTelling(has_egress));
    return rules.status();
  }

  struct Connection : boost::intrusive::list_base_hook<
                          boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Connection(SandboxContext& sandbox, std::string_view exceeded_limit)
        : context{.sandbox = sandbox, .exceeded_limit = exceeded_limit} {}

    ConnectionContext context;
    TaskGroup serving;  // Its one task owns the streams.
  };

  Task<> KeepTelling(bool open) {
    for (auto pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
      Task<absl::Status> attempt = open ? OpenNetwork() : CloseNetwork();
      const absl::Status status = co_await attempt;
      if (!first_answer_) first_answer_ = status;
      answered_.NotifyAll();
      if (status.ok() || IsFinal(status)) co_return;
      co_await Sleep(pause);
    }
  }

  Task<absl::Status> OpenNetwork() {
    may_be_open_ = true;  // Also by a daemon before this one.
    // The root goes in whether or not anything is intercepted yet, since commands that already run
    // would not read it later.
    CO_ASSIGN_OR_RETURN(const std::string root, co_await proxy_.acceptor.Root());
    NetworkSetup setup = {.ports = context_.rules.PortsToCatch(),
                          .trusted_roots = root + proxy_.settings->extra_roots,
                          .plain_hosts = context_.rules.DirectHosts(context_.secrets.Hosts())};
    CO_RETURN_IF_ERROR(co_await context_.network.Open(std::move(setup)));
    const std::string hosts = absl::StrJoin(context_.network.DirectHosts(), ",");
    if (!hosts.empty()) {
      proxy_.audit.Note(context_.Record("egress.direct", {{"hosts", hosts}}));
    }
    if (accepting_.empty()) accepting_.Spawn(KeepAccepting());
    co_return absl::OkStatus();
  }

  Task<absl::Status> CloseNetwork() {
    CO_RETURN_IF_ERROR(co_await context_.network.Close());
    may_be_open_ = false;
    co_return absl::OkStatus();
  }

  Task<> KeepAccepting() {
    auto pause = kFirstPause;
    while (true) {
      absl::StatusOr<OutboundConnection> accepted = co_await context_.network.Accept();
      if (IsFinal(accepted.status())) co_return;
      if (accepted.ok()) {
        pause = kFirstPause;
        watching_.Spawn(Watch(*std::move(accepted)));
        co_await Yield();
      } else {
        co_await Sleep(std::exchange(pause, std::min(2 * pause, kLongestPause)));
      }
    }
  }

  std::string_view ExceededLimit() const {
    const EgressSettings& settings = *proxy_.settings;
    if (admitted_ >= settings.connections_per_sandbox) {
      return "egress.connections_per_sandbox";
    }
    return proxy_.connections >= settings.connections ? "egress.connections" : "";
  }

  // Serves a connection until it ends, is cut by Apply or has been idle for too long.
  Task<> Watch(OutboundConnection accepted) {
    const std::string_view limit = ExceededLimit();
    if (!limit.empty() && turned_away_ >= kMaxTurnedAway) {
      const Host host = Host::Parse(accepted.host).value_or(Host());
      const uint16_t port = host.text().empty() ? 0 : accepted.port;
      context_.Refuse({.destination = {.host = host, .port = port}, .rule = std::string(limit)})
          .IgnoreError();
      co_return;
    }
    const Counted here(limit.empty() ? admitted_ : turned_away_);
    std::optional<Counted> in_all;
    if (limit.empty()) in_all.emplace(proxy_.connections);

    const auto traffic = std::make_shared<Traffic>();
    accepted.stream = Metered(std::move(accepted.stream), traffic);
    Connection connection(context_, limit);
    connections_.push_back(connection);
    connection.serving.Spawn(ServeConnection(connection.context, std::move(accepted)));
    co_await Until(Idleness(connection.context, *traffic), connection.serving.Join());
  }

  // Waiting for an approver does not count: that has a timeout of its own.
  Task<> Idleness(const ConnectionContext& connection, Traffic& traffic) const {
    while (true) {
      const auto now = std::chrono::steady_clock::now();
      if (connection.passage != nullptr && connection.passage->is_asking()) {
        traffic.last_active = now;
      }
      const auto left = proxy_.settings->idle_timeout - (now - traffic.last_active);
      if (left.count() <= 0) co_return;
      co_await Sleep(std::min(left, proxy_.settings->idle_timeout / 4));
    }
  }

  ProxyContext& proxy_;
  const std::shared_ptr<Sandbox> sandbox_;
  SandboxContext context_;
  NetworkPolicy policy_ = {.mode = NetworkMode::kNone};
  bool may_be_open_ = false;
  std::optional<absl::Status> first_answer_;  // Of the sandbox, to the latest Apply.
  Condition answered_;
  size_t admitted_ = 0;
  size_t turned_away_ = 0;
  boost::intrusive::list<Connection, boost::intrusive::constant_time_size<false>> connections_;
  TaskGroup watching_;
  TaskGroup accepting_;
  TaskGroup telling_;
};

}  // namespace

std::unique_ptr<Gateway> MakeSandboxGateway(ProxyContext& proxy, std::shared_ptr<Sandbox> sandbox,
                                            const SandboxFacts& facts,
                                            std::vector<std::string> secrets,
                                            Egress::RefusalHandler on_refusal) {
  return std::make_unique<SandboxGateway>(proxy, std::move(sandbox), facts, std::move(secrets),
                                          std::move(on_refusal));
}

}  // namespace sandboxd
