#include "backends/kubernetes/pod_template.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/kubernetes/pod_state.h"
#include "backends/kubernetes/yaml.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd::kubernetes {
namespace {

// It also gives the type of each field to which sandboxd adds.
constexpr std::string_view kPodDefaults = R"({
  "metadata": {"labels": {}},
  "spec": {
    "enableServiceLinks": false,
    "terminationGracePeriodSeconds": 1,
    "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
    "securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "sysctls": [],
                        "seccompProfile": {"type": "RuntimeDefault"}},
    "initContainers": [], "containers": [], "volumes": []
  }
})";
constexpr std::string_view kSandboxDefaults = R"({
  "imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "FallbackToLogsOnError",
  "resources": {"limits": {}, "requests": {}}, "volumeMounts": []
})";

// A template may repeat these, but not contradict them. Null is for what it must leave out.
constexpr std::string_view kPodRules = R"({
  "apiVersion": "v1", "kind": "Pod",
  "metadata": {"namespace": null, "generateName": null},
  "spec": {
    "restartPolicy": "Never", "automountServiceAccountToken": false,
    "hostNetwork": false, "hostPID": false, "hostIPC": false, "shareProcessNamespace": false,
    "securityContext": {"runAsNonRoot": true},
    "activeDeadlineSeconds": null, "runtimeClassName": null, "dnsPolicy": null, "dnsConfig": null
  }
})";
constexpr std::string_view kContainerRules = R"({
  "securityContext": {"allowPrivilegeEscalation": false, "privileged": false, "runAsNonRoot": true,
                      "capabilities": {"drop": ["ALL"], "add": null}}
})";
constexpr std::string_view kSandboxRules = R"({
  "image": null, "command": null, "args": null, "workingDir": null, "restartPolicy": null,
  "resources": {"limits": {"cpu": null, "memory": null}, "requests": {"memory": null}}
})";

absl::Status BadTemplate(std::string_view where, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(where.substr(1)), " ", why));
}

// A null in `written` takes a default value away.
absl::Status FillIn(Json& written, const Json& defaults, const std::string& path) {
  if (written.is_null()) written = Json::object();
  if (!written.is_object()) return BadTemplate(path, "must be a mapping");
  for (const auto& [key, fallback] : defaults.items()) {
    const std::string where = absl::StrCat(path, ".", key);
    const bool is_set = written.contains(key);
    Json& value = written[key];
    if (fallback.is_object()) {
      RETURN_IF_ERROR(FillIn(value, fallback, where));
    } else if (!is_set || (fallback.is_array() && value.is_null())) {
      value = fallback;
    } else if (value.is_null()) {
      written.erase(key);
    } else if (fallback.is_array() && !value.is_array()) {
      return BadTemplate(where, "must be a list");
    }
  }
  return absl::OkStatus();
}

absl::Status Impose(Json& written, const Json& rules, const std::string& path) {
  if (written.is_null()) written = Json::object();
  if (!written.is_object()) return BadTemplate(path, "must be a mapping");
  for (const auto& [key, rule] : rules.items()) {
    const std::string where = absl::StrCat(path, ".", key);
    if (rule.is_object()) {
      RETURN_IF_ERROR(Impose(written[key], rule, where));
    } else if (const Json& value = MemberOf(written, key); !value.is_null() && value != rule) {
      return BadTemplate(
          where, rule.is_null() ? "is not for the template to set" : "can only be " + TextOf(rule));
    } else if (!rule.is_null()) {
      written[key] = rule;
    }
  }
  return absl::OkStatus();
}

// Finds, at any depth, what reaches into the node or the cluster.
absl::Status CheckRestricted(const Json& written, const std::string& path) {
  constexpr auto kForbidden =
      std::to_array<std::string_view>({"hostPath", "hostPort", "serviceAccountToken"});
  if (!written.is_structured()) return absl::OkStatus();
  for (const auto& [key, value] : written.items()) {
    const std::string where = absl::StrCat(path, ".", key);
    if (std::ranges::count(kForbidden, key) > 0 || (key == "type" && value == "Unconfined") ||
        (key == "procMount" && value != "Default") || (key == "runAsUser" && value == 0)) {
      return BadTemplate(where, "would weaken the sandbox");
    }
    if (key.starts_with("sandboxd/")) return BadTemplate(where, "is not for the template to set");
    RETURN_IF_ERROR(CheckRestricted(value, where));
  }
  return absl::OkStatus();
}

absl::Status ShapeContainers(Json& spec) {
  Json sandbox = {{"name", kSandboxContainer}};
  Json& containers = spec["containers"];
  const auto written = std::ranges::find_if(
      containers, [](const Json& each) { return TextAt(each, "/name") == kSandboxContainer; });
  if (written != containers.end()) {
    sandbox = *written;
    containers.erase(written);
  }
  const std::string path = absl::StrCat(".spec.containers.", kSandboxContainer);
  RETURN_IF_ERROR(FillIn(sandbox, ParseJson(kSandboxDefaults), path));
  RETURN_IF_ERROR(Impose(sandbox, ParseJson(kSandboxRules), path));
  containers.insert(containers.begin(), std::move(sandbox));
  for (const char* const kind : {"initContainers", "containers"}) {
    for (Json& container : spec[kind]) {
      RETURN_IF_ERROR(Impose(container, ParseJson(kContainerRules),
                             absl::StrCat(".spec.", kind, ".", TextAt(container, "/name"))));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Json> ReadPodTemplate(const std::string& text) {
  Json pod = Json::object();
  if (!text.empty()) {
    ASSIGN_OR_RETURN(pod, ParseYaml(text, Scalars::kTyped));
  }
  RETURN_IF_ERROR(CheckRestricted(pod, ""));
  RETURN_IF_ERROR(FillIn(pod, ParseJson(kPodDefaults), ""));
  if (TextAt(pod, "/spec/securityContext/seccompProfile/type").empty()) {
    return BadTemplate(".spec.securityContext.seccompProfile", "needs a type");
  }
  RETURN_IF_ERROR(Impose(pod, ParseJson(kPodRules), ""));
  RETURN_IF_ERROR(ShapeContainers(pod["spec"]));
  return pod;
}

}  // namespace sandboxd::kubernetes
