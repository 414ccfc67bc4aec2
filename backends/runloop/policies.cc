#include "backends/runloop/policies.h"

#include <algorithm>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::runloop {
namespace {

constexpr const char* kPolicies = "/v1/network-policies";
constexpr const char* kSharedName = "sandboxd-deny-all";
constexpr int kMaxPolicyPages = 100;
constexpr int kPreconditionFailed = 412;

std::string PolicyPath(std::string_view id) {
  return absl::StrCat(kPolicies, "/", http::Escape(id));
}

// Whether it lets these names through, and nothing else.
bool AllowsOnly(const Json& policy, const std::vector<std::string>& hosts) {
  Json egress = At(policy, "/egress");
  if (!egress.is_object() || !egress.contains("allow_all")) return false;
  const Json wanted = hosts;
  if (!std::ranges::is_permutation(ListAt(egress, "/allowed_hostnames"), wanted)) return false;
  egress.erase("allowed_hostnames");
  return std::ranges::all_of(egress,
                             [](const Json& rule) { return rule == false || rule.empty(); });
}

}  // namespace

// It is read for each create, since anybody with a key can open it up.
Task<absl::StatusOr<std::string>> Policies::Shared() {
  CO_ASSIGN_OR_RETURN(std::string id, co_await FindClosed(kSharedName));
  if (!id.empty()) co_return id;
  while (making_shared_) co_await made_shared_.Wait();
  making_shared_ = true;
  const absl::Cleanup release = [this] {
    making_shared_ = false;
    made_shared_.NotifyAll();
  };
  CO_ASSIGN_OR_RETURN(id, co_await FindClosed(kSharedName));
  if (!id.empty()) co_return id;
  co_return co_await MakeClosed(kSharedName);
}

Task<absl::StatusOr<std::string>> Policies::MakeOwn(std::string name) {
  // First, so that the quota has room for it.
  CO_ASSIGN_OR_RETURN(std::string shared, co_await Shared());
  absl::StatusOr<std::string> own = co_await MakeClosed(std::move(name));
  if (hosted::RefusalOf(own.status()) == 0 || hosted::IsInDoubt(own.status())) co_return own;
  Log(LogLevel::kWarning, "Runloop refused a network policy, so all egress uses the proxy",
      {{"error", own.status().message()}});
  co_return shared;
}

Task<absl::Status> Policies::Allow(Json devbox, std::vector<std::string> hosts) const {
  const std::string id = TextAt(devbox, "/launch_parameters/network_policy_id");
  const std::string name = TextAt(devbox, "/name");
  if (id.empty() || name.empty()) {
    co_return hosted::BadReply(api_.config(), "it has no name or no network policy");
  }
  const absl::StatusOr<Json> had = co_await api_.Get(PolicyPath(id));
  if (hosted::RefusalOf(had.status()) == hosted::kNotFound) {
    co_return Error(Reason::kBackendFailed,
                    "the devbox's network policy was deleted at Runloop, so its network is open; "
                    "delete the sandbox");
  }
  CO_RETURN_IF_ERROR(had);
  if (TextAt(*had, "/name") != name) {
    if (!AllowsOnly(*had, {})) {
      co_return Error(Reason::kBackendFailed, "the devbox's network policy ",
                      Quoted(api_.config().Scrub(TextAt(*had, "/name"))),
                      " allows egress, and is not its own; close it at Runloop");
    }
    if (hosts.empty()) co_return absl::OkStatus();
    co_return hosted::Refusal(api_.config(), kPreconditionFailed,
                              "the devbox has no network policy of its own");
  }
  // What is left out keeps its value.
  Json body = {{"allowed_hostnames", hosts}, {"allowed_cidrs", Json::array()}};
  for (const char* const flag : {"allow_all", "allow_agent_gateway", "allow_devbox_to_devbox",
                                 "allow_mcp_gateway", "allow_runloop_mirrors"}) {
    body[flag] = false;
  }
  CO_ASSIGN_OR_RETURN(const Json policy,
                      co_await api_.Post(PolicyPath(id), body, hosted::Repeat::kSafe));
  if (AllowsOnly(policy, hosts)) co_return absl::OkStatus();
  co_return hosted::BadReply(api_.config(), "its policy has other rules than it was given");
}

Task<absl::StatusOr<std::vector<std::string>>> Policies::Names(std::string owner) const {
  CO_ASSIGN_OR_RETURN(const std::vector<Json> found, co_await Search(std::move(owner)));
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const Json& policy : found) names.push_back(TextAt(policy, "/name"));
  co_return names;
}

Task<absl::Status> Policies::Delete(std::string name) const {
  CO_ASSIGN_OR_RETURN(const std::vector<Json> found, co_await Search(name));
  for (const Json& policy : found) {
    if (TextAt(policy, "/name") != name) continue;
    const Json nothing;
    const std::string target = PolicyPath(TextAt(policy, "/id")) + "/delete";
    const absl::Status deleted =
        (co_await api_.Post(target, nothing, hosted::Repeat::kSafe)).status();
    if (hosted::RefusalOf(deleted) != hosted::kNotFound) CO_RETURN_IF_ERROR(deleted);
  }
  co_return absl::OkStatus();
}

// Those whose name holds `part`.
Task<absl::StatusOr<std::vector<Json>>> Policies::Search(std::string part) const {
  std::vector<Json> policies;
  std::string after;
  for (int pages = 0; pages < kMaxPolicyPages; ++pages) {
    const std::string query =
        http::Query({{"name", part}, {"starting_after", after}, {"limit", "500"}});
    CO_ASSIGN_OR_RETURN(const Json found, co_await api_.Get(kPolicies + query));
    if (!At(found, "/network_policies").is_array()) {
      co_return hosted::BadReply(api_.config(), "it has no list of policies");
    }
    for (const Json& policy : ListAt(found, "/network_policies")) {
      after = TextAt(policy, "/id");
      if (absl::StrContains(TextAt(policy, "/name"), part)) policies.push_back(policy);
    }
    if (!FlagAt(found, "/has_more")) co_return policies;
  }
  co_return hosted::BadReply(api_.config(), "its list of policies does not end");
}

Task<absl::StatusOr<std::string>> Policies::FindClosed(std::string name) const {
  CO_ASSIGN_OR_RETURN(const std::vector<Json> found, co_await Search(name));
  for (const Json& policy : found) {
    if (TextAt(policy, "/name") == name && AllowsOnly(policy, {})) co_return TextAt(policy, "/id");
  }
  co_return std::string();
}

Task<absl::StatusOr<std::string>> Policies::MakeClosed(std::string name) const {
  const Json body = {{"name", name}, {"allow_all", false}};
  const absl::StatusOr<Json> made = co_await api_.Post(kPolicies, body, hosted::Repeat::kNever);
  if (!made.ok() && !hosted::IsInDoubt(made.status())) co_return made.status();
  std::string id = made.ok() && AllowsOnly(*made, {}) ? TextAt(*made, "/id") : "";
  if (id.empty()) {
    CO_ASSIGN_OR_RETURN(id, co_await FindClosed(name));
  }
  if (!id.empty()) co_return id;
  co_return made.ok() ? hosted::BadReply(api_.config(), "its policy allows egress") : made.status();
}

}  // namespace sandboxd::runloop
