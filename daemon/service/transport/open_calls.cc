#include "daemon/service/transport/open_calls.h"

#include <string_view>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/auth/callers.h"
#include "daemon/auth/roles.h"
#include "daemon/core/error.h"
#include "daemon/service/rpc.h"
#include "daemon/service/transport/rpc_call.h"
#include "google/protobuf/descriptor.h"

namespace sandboxd {
namespace {

// limits.calls bounds what these take. They let a tenant see and end what does not read.
constexpr size_t kSmallResponseBytes = 16U << 10U;

absl::Status ShuttingDown() {
  return Error(Reason::kShuttingDown, "the daemon is stopping; retry once it is back");
}

// Empty if the caller has a role that will do.
std::string_view MissingRole(const Caller& caller, Access access) {
  switch (access) {
    case Access::kAnyCaller:
      return "";
    case Access::kSandboxUser:
    case Access::kUser:
      return caller.Has(Role::kUser) ? "" : "user";
    case Access::kUserOrAdmin:
      return caller.Has(Role::kUser) || caller.Has(Role::kAdmin) ? "" : "user or admin";
    case Access::kApprover:
      return caller.Has(Role::kApprover) ? "" : "approver";
    case Access::kAdmin:
      break;
  }
  return caller.Has(Role::kAdmin) && caller.tenant == kDefaultTenant ? "" : "admin";
}

absl::Status CheckAccess(const Caller& caller, const RpcRoute& route) {
  if (const std::string_view role = MissingRole(caller, route.access); !role.empty()) {
    return Error(Reason::kRoleMissing, route.method->name(), " needs the role ", role, ", but ",
                 Printable(caller.name), " has only ",
                 absl::StrJoin(NamesOf(caller.roles), " and "), "; use a token that has it");
  }
  if (caller.sandbox_id.empty() || route.access == Access::kAnyCaller ||
      route.access == Access::kSandboxUser) {
    return absl::OkStatus();
  }
  return Error(Reason::kRoleMissing, "this token is limited to the sandbox ", caller.sandbox_id,
               ", so it cannot call ", route.method->name(), "; use one that is not");
}

}  // namespace

OpenCalls::OpenCalls(Callers& callers, size_t limit, uint64_t max_unread_bytes)
    : callers_(callers), limit_(limit), max_unread_bytes_(max_unread_bytes) {
  watch_.Spawn(ExpelWithdrawn());
}

absl::StatusOr<Caller> OpenCalls::Authorize(const Credentials& credentials, const RpcRoute& route) {
  absl::StatusOr<Caller> caller = callers_.authenticator().Authenticate(credentials);
  if (!caller.ok()) {
    callers_.refusals().Note(credentials, route.method->full_name(), caller.status());
  } else if (absl::Status access = CheckAccess(*caller, route); !access.ok()) {
    callers_.refusals().Note(*caller, route.method->full_name(), access);
    return access;
  }
  return caller;
}

absl::Status OpenCalls::Add(Call& call) {
  if (closed_) return ShuttingDown();
  if (calls_.size() >= limit_) {
    return Error(Reason::kLimitReached, "the daemon already has ", limit_,
                 " calls in flight (limits.calls); retry later");
  }
  RETURN_IF_ERROR(CheckShare(call.caller().tenant));
  if (const std::string& sandbox_id = call.caller().sandbox_id; !sandbox_id.empty()) {
    RETURN_IF_ERROR(CheckLimitedShare(sandbox_id));
    ++by_sandbox_[sandbox_id];
    ++limited_;
  }
  calls_.insert(&call);
  ++by_tenant_[call.caller().tenant];
  return absl::OkStatus();
}

absl::Status OpenCalls::CheckShare(const std::string& tenant) const {
  const auto held = by_tenant_.find(tenant);
  if (held == by_tenant_.end() ||
      callers_.tenants().IsWithinShare(held->second, limit_ - calls_.size())) {
    return absl::OkStatus();
  }
  return Error(Reason::kLimitReached, "the tenant ", Quoted(tenant), " already has ", held->second,
               " calls in flight, which is its share of limits.calls; retry later");
}

// Such a token may be in an agent's hands, and must not crowd out whoever would revoke it.
absl::Status OpenCalls::CheckLimitedShare(const std::string& sandbox_id) const {
  const auto held = by_sandbox_.find(sandbox_id);
  if (limited_ <= limit_ / 2 && (held == by_sandbox_.end() || held->second < limit_ / 16)) {
    return absl::OkStatus();
  }
  return Error(Reason::kLimitReached,
               "tokens that are limited to a sandbox already have their share of limits.calls in "
               "flight; retry later");
}

void OpenCalls::Remove(Call& call) {
  if (calls_.erase(&call) == 0) return;
  if (const std::string& sandbox_id = call.caller().sandbox_id; !sandbox_id.empty()) {
    if (--by_sandbox_[sandbox_id] == 0) by_sandbox_.erase(sandbox_id);
    --limited_;
  }
  if (--by_tenant_[call.caller().tenant] == 0) by_tenant_.erase(call.caller().tenant);
  if (calls_.empty()) none_left_.NotifyAll();
}

absl::Status OpenCalls::AddUnread(const std::string& tenant, size_t bytes) {
  uint64_t& unread = unread_[tenant];
  if (bytes > kSmallResponseBytes && unread >= max_unread_bytes_) {
    return Error(Reason::kLimitReached, "clients of the tenant ", Quoted(tenant), " have left ",
                 FormatSize(max_unread_bytes_),
                 " of responses unread (limits.unread); read or cancel those calls, and retry");
  }
  unread += bytes;
  return absl::OkStatus();
}

void OpenCalls::RemoveUnread(const std::string& tenant, size_t bytes) {
  uint64_t& unread = unread_[tenant];
  unread -= bytes;
  if (unread == 0) unread_.erase(tenant);
}

void OpenCalls::Close() {
  closed_ = true;
  for (Call* const call : calls_) call->Abort(ShuttingDown());
}

Task<> OpenCalls::UntilNone() {
  while (!calls_.empty()) co_await none_left_.Wait();
}

Task<> OpenCalls::ExpelWithdrawn() {
  while (true) {
    co_await callers_.withdrawn().Wait();
    // Lets a call that has revoked its own token say so first.
    co_await Yield();
    for (Call* const call : calls_) {
      absl::Status status = callers_.authenticator().Recheck(call->caller(), call->credentials());
      if (!status.ok()) call->Expel(std::move(status));
    }
  }
}

}  // namespace sandboxd
