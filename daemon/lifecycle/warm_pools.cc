#include "daemon/lifecycle/warm_pools.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

using BoxState = WarmBox::State;

// How soon a pool notices that its snapshot or image is another.
constexpr std::chrono::seconds kPoolReview{10};
constexpr std::chrono::milliseconds kRefillDelay{20};
constexpr std::chrono::seconds kFirstPoolRetry{1};
constexpr std::chrono::seconds kSlowestPoolRetry{60};

// The network and the variables are given to a box later.
bool Suits(const WarmBox& box, const SandboxSpec& spec) {
  return box.spec.resources == spec.resources && box.spec.user == spec.user &&
         box.spec.working_directory == spec.working_directory && box.spec.image == spec.image &&
         box.spec.root == spec.root && spec.mounts.empty() && spec.native.empty();
}

Task<> DestroyBox(WarmBox& box) {
  box.sandbox.reset();
  const absl::Status destroyed = co_await box.backend->Destroy(box.id);
  if (destroyed.ok()) co_return;
  Log(LogLevel::kError, "a warm sandbox could not be destroyed, and stays until the next start",
      {{"sandbox", box.id}, {"error", destroyed.message()}});
}

}  // namespace

void WarmPools::Start() {
  for (auto& [name, pool] : pools_) pool.changed.NotifyAll();
  for (const auto& [name, given] : policy_.templates) {
    if (given.warm > 0 && !pools_.contains(name)) tasks_.Spawn(Fill(name, pools_[name]));
  }
}

void WarmPools::SetDraining(bool draining) {
  draining_ = draining;
  for (auto& [name, pool] : pools_) pool.changed.NotifyAll();
}

std::unique_ptr<WarmClaim> WarmPools::Claim(const std::string& template_name,
                                            const SandboxRecord& record) {
  const auto found = pools_.find(template_name);
  if (found == pools_.end()) return nullptr;
  Pool& pool = found->second;
  pool.changed.NotifyAll();
  if (pool.boxes.empty()) return nullptr;
  const std::shared_ptr<WarmBox> box = pool.boxes.front();
  const auto backend = registry_.FindAvailable(record.backend);
  if (!backend.ok() || (*backend)->backend.get() != box->backend || !Suits(*box, record.spec)) {
    return nullptr;
  }
  pool.boxes.pop_front();
  pool.claimed.insert(box.get());
  return std::make_unique<WarmClaim>(box);
}

Task<> WarmPools::Stop() {
  stopping_ = true;
  stopped_.NotifyAll();
  for (auto& [name, pool] : pools_) {
    for (const auto& box : std::exchange(pool.boxes, {})) box->Become(BoxState::kUnwanted);
  }
  return tasks_.Join();
}

// A reload may have removed the template.
uint32_t WarmPools::Wanted(const std::string& name) const {
  const auto found = policy_.templates.find(name);
  return draining_ || found == policy_.templates.end() ? 0 : found->second.warm;
}

Task<> WarmPools::Fill(std::string name, Pool& pool) {
  std::chrono::seconds retry = kFirstPoolRetry;
  absl::Status logged;
  while (!stopping_) {
    const absl::Status status = co_await Restock(name, pool);
    if (stopping_) break;
    if (!status.ok() && status != logged) {
      Log(LogLevel::kWarning, "a warm pool cannot be filled, so its creates start cold",
          {{"template", name}, {"error", status.message()}});
    }
    logged = status;
    if (status.ok()) {
      retry = kFirstPoolRetry;
      if (pool.size() < Wanted(name) || pool.boxes.size() > Wanted(name)) continue;
      co_await Until(NextNotification(stopped_),
                     WithTimeout(kPoolReview, NextNotification(pool.changed)));
      // The new box would compete with the first command of the one that it replaces.
      const bool is_ample = 2 * pool.boxes.size() > Wanted(name);
      if (is_ample && !stopping_) co_await Sleep(kRefillDelay);
    } else {
      co_await WithTimeout(retry, NextNotification(stopped_));
      retry = std::min(2 * retry, kSlowestPoolRetry);
    }
  }
}

// Drops the boxes that are out of date, and makes one if any is missing.
Task<absl::Status> WarmPools::Restock(const std::string& name, Pool& pool) {
  const auto box = std::make_shared<WarmBox>();
  const uint32_t wanted = Wanted(name);
  absl::StatusOr<SandboxRecord> record = wanted > 0 ? Plan(name, box->uses) : SandboxRecord();
  uint32_t kept = 0;
  pool.boxes.remove_if([&](const std::shared_ptr<WarmBox>& old) {
    if (!record.ok() || !Suits(*old, record->spec) || ++kept > wanted) {
      old->Become(BoxState::kUnwanted);
    }
    return old->state != BoxState::kWaiting;
  });
  if (!record.ok() || pool.size() >= wanted) co_return record.status();
  const Caller daemon = {.name = "daemon", .tenant = record->tenant};
  const auto pulled =
      co_await Until(NextNotification(stopped_), sources_.Pull(daemon, *record, box->uses));
  CO_RETURN_IF_ERROR(pulled.value_or(absl::CancelledError()));

  box->id = RandomId(kSandboxIdPrefix);
  box->backend = registry_.all().at(record->backend).backend.get();
  box->spec = record->spec;
  ids_.insert(box->id);
  auto made = co_await box->backend->Create(box->id, box->spec, 2 * grace_);
  if (!made.ok() || stopping_) {
    const absl::Status failure = made.status();
    made = absl::CancelledError();
    co_await DestroyBox(*box);
    ids_.erase(box->id);
    co_return failure;
  }
  box->sandbox = *std::move(made);
  pool.boxes.push_back(box);
  tasks_.Spawn(Keep(pool, box));
  if (pool.boxes.size() == wanted) Log(LogLevel::kDebug, "warm pool full", {{"template", name}});
  co_return absl::OkStatus();
}

absl::StatusOr<SandboxRecord> WarmPools::Plan(const std::string& name, AssetUses& uses) const {
  const std::string& tenant = policy_.templates.at(name).tenant;
  if (tenants_.Find(tenant) == nullptr) {
    return Error(Reason::kTenantNotFound, "there is no tenant ", Quoted(tenant));
  }
  SandboxRequest request = {.template_name = name};
  RETURN_IF_ERROR(sources_.Complete(tenant, request, uses));
  if (request.backend.empty()) request.backend = policy_.default_backend;
  ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                   registry_.FindAvailable(request.backend));
  ASSIGN_OR_RETURN(SandboxRecord record,
                   Admit(std::move(request), policy_, backend->name, backend->offer));
  record.tenant = tenant;
  RETURN_IF_ERROR(sources_.Link(record, uses));
  return record;
}

Task<> WarmPools::Keep(Pool& pool, std::shared_ptr<WarmBox> box) {
  const auto died = co_await Until(Tend(*box, BoxState::kWaiting), box->sandbox->AwaitEnding());
  if (died && box->state == BoxState::kWaiting) {
    pool.boxes.remove(box);
    box->state = BoxState::kUnwanted;
  }
  co_await Tend(*box, BoxState::kClaimed);
  if (box->state == BoxState::kUnwanted) co_await DestroyBox(*box);
  if (pool.claimed.erase(box.get()) > 0) pool.changed.NotifyAll();
  ids_.erase(box->id);
  box->sandbox.reset();
  box->uses.clear();
}

// Holds off the box's backstop for as long as it is in `state`.
Task<> WarmPools::Tend(WarmBox& box, BoxState state) const {
  while (box.state == state) {
    const bool was_quiet = !co_await WithTimeout(grace_ / 2, NextNotification(box.changed));
    if (was_quiet && box.state == state) box.sandbox->SetBackstop(2 * grace_);
  }
}

}  // namespace sandboxd
