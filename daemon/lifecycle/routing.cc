#include "daemon/lifecycle/routing.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

bool IsFullOrDown(const absl::Status& failure) {
  const std::optional<Reason> reason = ReasonOf(failure);
  return reason == Reason::kBackendUnavailable || reason == Reason::kBackendFull ||
         reason == Reason::kUnschedulable;
}

constexpr std::string_view kBackendsOwnLimit = "sandboxd/backends-own-limit";

// A limit of the whole daemon holds on every other backend too.
bool MayPassLater(const absl::Status& refusal) {
  return IsFullOrDown(refusal) || refusal.GetPayload(kBackendsOwnLimit).has_value();
}

// Whether another backend might honour the same request.
bool IsMismatch(const absl::Status& refusal) {
  const std::optional<Reason> reason = ReasonOf(refusal);
  return reason == Reason::kCapabilityMissing || reason == Reason::kTierTooLow ||
         reason == Reason::kPolicyDenied || reason == Reason::kVolumeNotFound;
}

// Takes the reason that helps most: one that waiting may mend, else one that the caller can.
absl::Status NoneLeft(const std::vector<absl::Status>& refusals) {
  const auto weight = [](const absl::Status& refusal) {
    if (MayPassLater(refusal)) return 2;
    return ReasonOf(refusal) == Reason::kPolicyDenied ? 0 : 1;
  };
  std::string message = "no backend of routing.order can make this sandbox:";
  for (size_t i = 0; i < refusals.size(); ++i) {
    absl::StrAppend(&message, " (", i + 1, ") ", refusals[i].message());
  }
  const absl::Status& weightiest = *std::ranges::max_element(refusals, {}, weight);
  return MakeError(ReasonOf(weightiest).value_or(Reason::kInternal), message);
}

}  // namespace

absl::Status OfOneBackend(absl::Status limit) {
  limit.SetPayload(kBackendsOwnLimit, absl::Cord());
  return limit;
}

absl::StatusOr<SandboxRecord> BackendRoute::Choose(Planner plan) {
  chosen_.clear();
  const Routing& routing = policy_.routing;
  if (routing.order.size() < 2) return plan(policy_.default_backend);
  std::vector<absl::Status> refusals;
  for (const std::string& backend : routing.order) {
    const auto passed = passed_over_.find(backend);
    absl::StatusOr<SandboxRecord> record =
        passed == passed_over_.end() ? plan(backend) : passed->second;
    if (record.ok() && routing.needs_default_limits && !record->unenforced_defaults.empty()) {
      record = Error(Reason::kCapabilityMissing, "backend ", Quoted(backend),
                     " cannot enforce the default limits, which the production profile asks for");
    }
    if (record.ok()) chosen_ = backend;
    if (!IsMismatch(record.status()) && !(routing.failover && MayPassLater(record.status())))
      return record;
    refusals.push_back(record.status());
  }
  return NoneLeft(refusals);
}

bool BackendRoute::PassOver(const std::string& backend, const absl::Status& failure) {
  return policy_.routing.failover && !backend.empty() && IsFullOrDown(failure) &&
         passed_over_.emplace(backend, failure).second;
}

}  // namespace sandboxd
