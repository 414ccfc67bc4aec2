#include "backends/hosted/hosted_backend.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/hosted/assets.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/hosted_box.h"
#include "backends/hosted/hosted_guest.h"
#include "backends/hosted/hosted_sandbox.h"
#include "backends/hosted/inventory.h"
#include "backends/hosted/launch.h"
#include "backends/hosted/ledger.h"
#include "backends/hosted/offer.h"
#include "backends/hosted/succession.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

// The daemon's start waits for it.
constexpr std::chrono::seconds kAccessPatience{15};

absl::StatusOr<Json> NativeOptionsOf(const SandboxSpec& spec, const Traits& traits) {
  Json native = spec.native.empty() ? Json::object() : ParseJson(spec.native);
  if (!native.is_object()) return Error(Reason::kInvalidArgument, "native is nested too deeply");
  for (const auto& option : native.items()) {
    if (std::ranges::count(traits.native_options, option.key()) > 0) continue;
    return Error(Reason::kInvalidArgument, "native has the option ", Quoted(option.key()), ", but ",
                 traits.kind, " takes only ", absl::StrJoin(traits.native_options, ", "));
  }
  return native;
}

class HostedBackend : public Backend {
 public:
  HostedBackend(const BackendContext& context, Config config, std::shared_ptr<Provider> provider)
      : config_(std::move(config)),
        provider_(std::move(provider)),
        successions_(context.state_directory / "successions", worker_),
        inventory_(context, config_, *provider_, worker_),
        assets_(context, config_, *provider_, inventory_.owner(), worker_,
                [this](std::string id, std::string name) {
                  return Snapshot(std::move(id), std::move(name));
                }) {
    provider_->UseFolder(context.state_directory / "kept");
  }

  Task<BackendOffer> Probe() override {
    if (!config_.missing.empty()) co_return OfferOf(config_, absl::OkStatus());
    const auto access =
        co_await WithTimeout(kAccessPatience, provider_->CheckAccess(inventory_.owner()));
    co_return OfferOf(config_, access.value_or(Overdue("answer", kAccessPatience)));
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    auto made = co_await WithTimeout(config_.create_timeout, Make(id, spec, backstop));
    if (!made) co_return Overdue("make the sandbox", config_.create_timeout);
    co_return *std::move(made);
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec spec,
                                                        Placement placement) override {
    inventory_.Note(id, placement.native_id);
    const auto site = std::make_shared<Site>(config_, id, provider_->Attach(placement.native_id));
    CO_ASSIGN_OR_RETURN(site->deadline, TakeDeadline(placement));
    assets_.Note(id, spec);
    Succession succession(site, spec, successions_);
    if (MayStop()) CO_RETURN_IF_ERROR(co_await succession.Recall());
    CO_ASSIGN_OR_RETURN(auto guest,
                        RejoinGuest(MakeHostedBox(site, nullptr), std::move(placement)));
    const auto hosted =
        std::make_shared<HostedGuest>(site, std::move(guest), std::move(succession), std::nullopt);
    // The last daemon may have died between storing that mode and telling the firewall.
    if (config_.traits.has_firewall && spec.network.mode == NetworkMode::kNone) {
      hosted->network().Want(std::nullopt);
    }
    guests_[id] = hosted;
    co_return MakeHostedSandbox(hosted);
  }

  Task<absl::Status> Destroy(std::string id) override {
    CO_RETURN_IF_ERROR(CheckConfigured());
    CO_RETURN_IF_ERROR(co_await inventory_.Destroy(id));
    if (const auto guest = GuestOf(id); guest.ok()) (*guest)->NoteGone();
    guests_.erase(id);
    assets_.Forget(id);
    if (MayStop()) CO_RETURN_IF_ERROR(co_await successions_.Erase(id));
    co_return absl::OkStatus();
  }

  Task<absl::Status> SetPaused(std::string id, bool paused) override {
    const absl::StatusOr<std::shared_ptr<HostedGuest>> guest = GuestOf(id);
    if (!guest.ok()) co_return paused ? guest.status() : absl::OkStatus();
    co_return co_await (*guest)->SetPaused(paused);
  }

  Storage* storage() override {
    const bool has_any =
        Has(Capability::kImages) || Has(Capability::kSnapshots) || Has(Capability::kVolumes);
    return has_any ? &assets_ : nullptr;
  }

  Task<absl::StatusOr<std::vector<std::string>>> List() override {
    CO_RETURN_IF_ERROR(CheckConfigured());
    co_return co_await inventory_.List();
  }

 private:
  bool Has(Capability capability) const { return config_.traits.capabilities.contains(capability); }

  bool MayStop() const { return config_.traits.pause_stops || config_.traits.snapshot_stops; }

  absl::Status CheckConfigured() const {
    if (config_.missing.empty()) return absl::OkStatus();
    return Error(Reason::kBackendUnavailable, config_.missing.front().detail);
  }

  absl::Status Overdue(std::string_view task, std::chrono::nanoseconds patience) const {
    return Error(Reason::kBackendUnavailable, config_.traits.title, " did not ", task, " within ",
                 FormatDuration(patience));
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Make(const std::string& id,
                                                      const SandboxSpec& spec,
                                                      std::chrono::nanoseconds backstop) {
    const Traits& traits = config_.traits;
    Order order;
    order.lifetime = LifetimeFor(config_, backstop);
    order.open_network = !Has(Capability::kNetworkIsolation);
    order.wants_firewall = traits.firewall_is_separate && config_.provider_firewall &&
                           spec.network.mode == NetworkMode::kAllowlist;
    order.resources = spec.resources;
    CO_ASSIGN_OR_RETURN(order.native, NativeOptionsOf(spec, traits));
    CO_RETURN_IF_ERROR(Assets::AddSources(spec, order));
    CO_RETURN_IF_ERROR(assets_.CheckMounts(spec));
    assets_.Note(id, spec);
    HostedGuest::Told told;
    told.expiry = HostedGuest::Clock::now() + order.lifetime;
    const auto deadline = std::chrono::system_clock::now() + order.lifetime;

    auto machine = co_await inventory_.Make(id, std::move(order));
    if (const int refusal = RefusalOf(machine.status()); refusal == 400 || refusal == 422) {
      co_return Error(Reason::kInvalidArgument, machine.status().message());
    }
    CO_RETURN_IF_ERROR(machine);
    const auto site = std::make_shared<Site>(config_, id, *std::move(machine));
    if (traits.expiry == Expiry::kFixed) site->deadline = deadline;
    CO_ASSIGN_OR_RETURN(Linked linked, co_await Launch(site));

    GuestConfig setup =
        GuestConfigFor(spec, traits, linked, backstop + HostedGuest::kBackstopSlack);
    told.backstop = HostedGuest::Clock::now() + setup.backstop;
    auto box = MakeHostedBox(site, std::move(linked.channel));
    CO_ASSIGN_OR_RETURN(auto guest, co_await ConfigureGuest(std::move(box), std::move(setup),
                                                            site->machine->native_id()));
    const auto hosted = std::make_shared<HostedGuest>(site, std::move(guest),
                                                      Succession(site, spec, successions_), told);
    guests_[id] = hosted;
    co_return MakeHostedSandbox(hosted);
  }

  Task<absl::StatusOr<std::string>> Snapshot(std::string id, std::string name) {
    CO_ASSIGN_OR_RETURN(const auto guest, GuestOf(id));
    co_return co_await guest->Snapshot(std::move(name));
  }

  absl::StatusOr<std::shared_ptr<HostedGuest>> GuestOf(const std::string& id) const {
    const auto found = guests_.find(id);
    if (found != guests_.end() && !found->second.expired()) return found->second.lock();
    return Error(Reason::kSandboxEnded, "the sandbox has ended");
  }

  const Config config_;
  const std::shared_ptr<Provider> provider_;
  WorkerPool worker_{1};
  Ledger successions_;
  Inventory inventory_;
  Assets assets_;
  std::map<std::string, std::weak_ptr<HostedGuest>> guests_;
};

}  // namespace

BackendFactory HostedBackendFactory(Traits traits, Configure configure) {
  BackendFactory factory = {.name = traits.kind, .enablement = Enablement::kOptIn};
  factory.configure = [traits = std::move(traits), configure = std::move(configure)](
                          Settings& table) -> absl::StatusOr<BackendMaker> {
    ASSIGN_OR_RETURN(Config config, Config::Read(table, traits));
    ASSIGN_OR_RETURN(const std::shared_ptr<Provider> provider, configure(table, config));
    config.provider_firewall = config.provider_firewall && config.traits.has_firewall;
    return [config = std::move(config), provider](const BackendContext& context) {
      return std::make_unique<HostedBackend>(context, config, provider);
    };
  };
  return factory;
}

}  // namespace sandboxd::hosted
