#include "daemon/lifecycle/intake.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"
#include "daemon/lifecycle/preparation.h"
#include "daemon/lifecycle/tenant_bounds.h"

namespace sandboxd {
namespace {

constexpr std::string_view kAction = "sandbox.create";

absl::Status CheckSameRequest(const RequestKey& earlier, const RequestKey& retry) {
  if (earlier.fingerprint == retry.fingerprint) return absl::OkStatus();
  return Error(Reason::kRequestIdReused, "request_id ", Quoted(retry.id),
               " was already used for a different request; give each request its own id");
}

}  // namespace

Task<absl::StatusOr<std::shared_ptr<SandboxEntry>>> Intake::Take(const Caller& caller,
                                                                 SandboxRequest request,
                                                                 BackendRoute& route) {
  CO_ASSIGN_OR_RETURN(SandboxEntry* const earlier,
                      co_await FindEarlierAttempt(caller, request.key));
  if (earlier != nullptr) co_return earlier->shared_from_this();
  std::shared_ptr<Preparation> preparation = std::move(request.preparation);
  const std::string template_name = request.template_name;
  AssetUses uses;
  absl::StatusOr<SandboxRecord> record = Plan(caller, std::move(request), route, uses);
  RecordIfRefused(caller, record.status());
  CO_RETURN_IF_ERROR(record);
  std::unique_ptr<WarmClaim> warm = pools_.Claim(template_name, *record);
  if (warm) record->id = warm->id();

  const uint64_t newest = last_sequence_;
  Proposal proposal = {.action = kAction,
                       .sandbox = FactsOf(*record),
                       .name = record->name,
                       .spec = record->spec,
                       .secrets = record->secrets,
                       .lease = DescribeLease(record->lease),
                       .policy = record->policy};
  if (preparation) {
    const Environment& added = preparation->environment();
    proposal.spec.environment.insert(added.begin(), added.end());
    proposal.manifest = preparation->Outline();
  }
  CO_ASSIGN_OR_RETURN(AuditedAction action, co_await guards_.gate.Admit(caller, proposal));
  if (const absl::Status pulled = co_await sources_.Pull(caller, *record, uses); !pulled.ok()) {
    action.Finish(pulled);
    co_return pulled;
  }
  while (!held_volume_.empty() && std::ranges::count(uses, held_volume_, &Asset::id) > 0) {
    co_await volume_released_.Wait();
  }
  // If an approval, a pull or a backup held it, a retry may have been let through first.
  if (last_sequence_ != newest) {
    const absl::StatusOr<SandboxEntry*> twin = co_await FindEarlierAttempt(caller, record->request);
    if (!twin.ok()) {
      action.Finish(twin.status());
      co_return twin.status();
    }
    if (*twin != nullptr) {
      action.Finish(kFailed, {{"error", "a retry has made sandbox " + (*twin)->record.id}});
      co_return (*twin)->shared_from_this();
    }
  }
  absl::StatusOr<std::shared_ptr<SandboxEntry>> entry = Enter(caller, *std::move(record));
  if (entry.ok()) {
    (*entry)->preparation = std::move(preparation);
    (*entry)->uses = std::move(uses);
    (*entry)->warm = std::move(warm);
    (*entry)->routed = !route.chosen().empty();
    supervisor_.Create(*entry, std::move(action));
  } else {
    action.Finish(entry.status());
  }
  co_return entry;
}

Task<absl::StatusOr<SandboxEntry*>> Intake::FindEarlierAttempt(const Caller& caller,
                                                               const RequestKey& key) {
  if (key.id.empty()) co_return nullptr;
  std::optional<RequestRecord> stored;
  if (index_.FindByRequest(caller.tenant, key.id) == nullptr) {
    CO_ASSIGN_OR_RETURN(stored, co_await store_.FindRequest(caller.tenant, key.id));
  }
  // Looked up again, since a twin may have started meanwhile.
  if (SandboxEntry* const entry = index_.FindByRequest(caller.tenant, key.id)) {
    CO_RETURN_IF_ERROR(CheckSameRequest(entry->record.request, key));
    co_return entry;
  }
  CO_ASSIGN_OR_RETURN(const Tenant* const tenant, TenantOf(caller));
  if (!stored || stored->time < tenant->create_time) co_return nullptr;
  CO_RETURN_IF_ERROR(CheckSameRequest(stored->key, key));
  if (stored->sandbox_id.empty()) {
    co_return Error(Reason::kManifestFailed, "request_id ", Quoted(key.id),
                    " already began its setup commands, which failed or were cut short, and no "
                    "sandbox remains; use a new id to run them again");
  }
  co_return Error(Reason::kSandboxNotFound, "request_id ", Quoted(key.id), " already made sandbox ",
                  stored->sandbox_id, ", which has since been deleted; use a new id for a new one");
}

absl::StatusOr<const Tenant*> Intake::TenantOf(const Caller& caller) const {
  if (const Tenant* const tenant = guards_.tenants.Find(caller.tenant)) return tenant;
  return Error(Reason::kTenantNotFound, "tenant ", Quoted(caller.tenant), " has been deleted");
}

// All that can be refused is, before an approver is troubled.
absl::StatusOr<SandboxRecord> Intake::Plan(const Caller& caller, SandboxRequest request,
                                           BackendRoute& route, AssetUses& uses) const {
  RETURN_IF_ERROR(sources_.Complete(caller.tenant, request, uses));
  if (const std::string named = request.backend; !named.empty()) {
    return PlanOn(named, caller, std::move(request), uses);
  }
  if (!request.native.empty() && policy_.routing.order.size() > 1) {
    return Error(Reason::kInvalidArgument, "native options are for one backend, so name it");
  }
  return route.Choose([&](const std::string& backend) {
    AssetUses tried = uses;
    absl::StatusOr<SandboxRecord> record = PlanOn(backend, caller, request, tried);
    if (record.ok()) uses = std::move(tried);
    return record;
  });
}

absl::StatusOr<SandboxRecord> Intake::PlanOn(const std::string& backend, const Caller& caller,
                                             SandboxRequest request, AssetUses& uses) const {
  ASSIGN_OR_RETURN(const Tenant* const tenant, TenantOf(caller));
  RETURN_IF_ERROR(
      CheckTenantMayAsk(*tenant, backend, policy_.default_backend, !request.native.empty()));
  ASSIGN_OR_RETURN(const RegisteredBackend* const registered, registry_.FindAvailable(backend));
  ASSIGN_OR_RETURN(SandboxRecord record,
                   Admit(std::move(request), policy_, backend, registered->offer));
  record.id = RandomId(kSandboxIdPrefix);
  record.tenant = caller.tenant;
  record.creator = caller.name;
  record.accountable = caller.accountable;
  RETURN_IF_ERROR(sources_.Link(record, uses));
  RETURN_IF_ERROR(guards_.egress.Check(record.spec.network, FactsOf(record)));
  RETURN_IF_ERROR(guards_.egress.Placeholders(caller.tenant, record.secrets));
  RETURN_IF_ERROR(CheckRoom(caller, record));
  return record;
}

// What can change while an approval is pending.
absl::Status Intake::CheckRoom(const Caller& caller, const SandboxRecord& record) const {
  if (draining_) {
    return Error(Reason::kDraining,
                 "the operator is draining the daemon, so it makes no new sandbox; retry later, or "
                 "at another daemon");
  }
  ASSIGN_OR_RETURN(const Tenant* const tenant, TenantOf(caller));
  RETURN_IF_ERROR(CheckTenantMayAsk(*tenant, record.backend, policy_.default_backend,
                                    !record.spec.native.empty()));
  RETURN_IF_ERROR(CheckTier(tenant->minimum_tier, "the tenant's", record.backend, record.tier));
  if (const SandboxEntry* const holder = index_.FindNameHolder(record.tenant, record.name)) {
    return Error(Reason::kNameTaken, "sandbox ", holder->record.id, " already has the name ",
                 Quoted(record.name), "; delete it, or choose another name");
  }
  RETURN_IF_ERROR(CheckQuota(*tenant, index_.Of(record.tenant).used, record.spec.resources));
  if (index_.live().size() >= policy_.limits.sandboxes) {
    return Error(Reason::kLimitReached, "the daemon already has ", index_.live().size(),
                 " sandboxes (limits.sandboxes); delete some, or retry later");
  }
  // Counted for each backend, so that one that hangs holds up no other.
  const std::multiset<std::string>& pending = supervisor_.PendingCreates(record.backend);
  if (pending.size() >= policy_.limits.pending_creates) {
    return OfOneBackend(Error(Reason::kLimitReached, "backend ", Quoted(record.backend),
                              " is already making ", pending.size(),
                              " sandboxes (limits.pending_creates); retry later"));
  }
  const size_t own = pending.count(record.tenant);
  if (!guards_.tenants.IsWithinShare(own, policy_.limits.pending_creates - pending.size())) {
    return OfOneBackend(Error(Reason::kLimitReached, "backend ", Quoted(record.backend),
                              " is already making ", own, " sandboxes for the tenant ",
                              Quoted(record.tenant),
                              ", which is its share of limits.pending_creates; retry later"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<SandboxEntry>> Intake::Enter(const Caller& caller,
                                                            SandboxRecord record) {
  RETURN_IF_ERROR(CheckRoom(caller, record));
  ASSIGN_OR_RETURN(const RegisteredBackend* const registered,
                   registry_.FindAvailable(record.backend));
  ASSIGN_OR_RETURN(Environment placeholders,
                   guards_.egress.Placeholders(caller.tenant, record.secrets));
  record.spec.environment.merge(placeholders);  // The caller's own variables win.
  record.create_time = Now();
  // Following the clock keeps page tokens right across a restart.
  record.sequence = last_sequence_ =
      std::max<uint64_t>(last_sequence_ + 1, record.create_time.time_since_epoch().count());
  auto entry = std::make_shared<SandboxEntry>(std::move(record));
  entry->backend = registered->backend.get();
  index_.Add(entry);
  return entry;
}

// A request that is only malformed, or finds the daemon full, was refused by no rule.
void Intake::RecordIfRefused(const Caller& caller, const absl::Status& status) const {
  const std::optional<Reason> reason = ReasonOf(status);
  if (reason != Reason::kPolicyDenied && reason != Reason::kQuotaExceeded &&
      reason != Reason::kTierTooLow && reason != Reason::kSecretNotFound) {
    return;
  }
  guards_.audit.Note({.action = kAction,
                      .caller = caller.name,
                      .tenant = caller.tenant,
                      .outcome = kDenied,
                      .details = {{"error", std::string(status.message())}}});
}

}  // namespace sandboxd
