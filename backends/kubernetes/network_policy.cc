#include "backends/kubernetes/network_policy.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::kubernetes {
namespace {

// All daemons of a namespace share it.
constexpr std::string_view kPolicyName = "sandboxd-isolated";

Json DenyingPolicy() {
  Json policy = {{"apiVersion", "networking.k8s.io/v1"}, {"kind", "NetworkPolicy"}};
  policy["metadata"]["name"] = kPolicyName;
  policy["spec"]["podSelector"]["matchLabels"][kIsolatedLabel] = "true";
  policy["spec"]["policyTypes"] = Json::array({"Ingress", "Egress"});
  return policy;
}

bool MeetsExpression(const Json& labels, const Json& expression) {
  const Json& value = MemberOf(labels, TextAt(expression, "/key"));
  const Json& values = At(expression, "/values");
  const bool is_listed = std::ranges::find(values, value) != values.end();
  const std::string test = TextAt(expression, "/operator");
  if (test == "In") return is_listed;
  if (test == "NotIn") return !is_listed;
  if (test == "Exists") return !value.is_null();
  return test != "DoesNotExist" || value.is_null();
}

bool OpensUp(const Json& spec, const Json& labels) {
  for (const auto& [key, value] : At(spec, "/podSelector/matchLabels").items()) {
    if (MemberOf(labels, key) != value) return false;
  }
  for (const Json& expression : At(spec, "/podSelector/matchExpressions")) {
    if (!MeetsExpression(labels, expression)) return false;
  }
  return !At(spec, "/ingress").empty() || !At(spec, "/egress").empty();
}

}  // namespace

Task<absl::Status> EnsureNetworkPolicy(ApiServer& api, std::string name_space, Json labels) {
  constexpr int kAttempts = 4;
  const std::string path = absl::StrCat("/apis/networking.k8s.io/v1/namespaces/",
                                        http::Escape(name_space), "/networkpolicies");
  const Json wanted = DenyingPolicy();
  for (int attempt = 1;; ++attempt) {
    CO_ASSIGN_OR_RETURN(const Json list, co_await api.List(path, ""));
    Json own;
    for (const Json& policy : At(list, "/items")) {
      const std::string name = TextAt(policy, "/metadata/name");
      if (name == kPolicyName) {
        own = policy;
      } else if (OpensUp(At(policy, "/spec"), labels)) {
        co_return Error(Reason::kCapabilityMissing, "the NetworkPolicy ", Quoted(name),
                        " allows traffic of sandboxes; have it leave out pods with the label ",
                        kIsolatedLabel);
      }
    }
    if (At(own, "/spec") == At(wanted, "/spec")) co_return absl::OkStatus();
    absl::StatusOr<Reply> reply;
    if (own.is_null()) {
      reply = co_await api.Post(path, wanted);
    } else {
      own["spec"] = At(wanted, "/spec");
      reply = co_await api.Put(absl::StrCat(path, "/", kPolicyName), own);
    }
    CO_RETURN_IF_ERROR(reply);
    // After a conflict, someone else has just written it.
    if (reply->status != 409 || attempt == kAttempts) {
      co_return reply->Check("write the NetworkPolicy");
    }
  }
}

}  // namespace sandboxd::kubernetes
