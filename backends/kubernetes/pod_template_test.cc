#include "backends/kubernetes/pod_template.h"

#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd::kubernetes {
namespace {

Json Template(const std::string& text) {
  const absl::StatusOr<Json> pod = ReadPodTemplate(text);
  EXPECT_EQ(pod.status(), absl::OkStatus());
  return pod.value_or(Json());
}

TEST(PodTemplate, ReplacesOrRemovesDefaults) {
  const Json spec = At(Template(R"(
spec:
  nodeSelector: {pool: agents}
  securityContext: {runAsUser: 1234, runAsGroup: null}
  hostNetwork: false
  containers:
  - {name: sidecar, image: x}
  - {name: sandbox, imagePullPolicy: Always}
)"),
                       "/spec");
  EXPECT_EQ(At(spec, "/nodeSelector").size(), 3);
  EXPECT_EQ(At(spec, "/securityContext/runAsUser"), 1234);
  EXPECT_FALSE(At(spec, "/securityContext").contains("runAsGroup"));
  const Json& containers = At(spec, "/containers");
  ASSERT_EQ(containers.size(), 2);
  EXPECT_EQ(TextAt(containers[0], "/imagePullPolicy"), "Always");
  EXPECT_EQ(At(containers[1], "/securityContext/allowPrivilegeEscalation"), false);
}

TEST(PodTemplate, ReadsYamlAsKubectlDoes) {
  const Json read = At(Template(R"(
base: &base {a: 1, b: 2}
x: {b: 3, <<: *base, mode: 0644, on: Yes, text: "1", size: 1Gi, part: 0.5}
---
)"),
                       "/x");
  EXPECT_EQ(read, ParseJson(R"({"a": 1, "b": 3, "mode": 420, "on": true, "text": "1",
                                "size": "1Gi", "part": 0.5})"));
}

TEST(PodTemplate, MayHaveAByteOrderMarkAndWindowsLineEnds) {
  const std::string mark = "\xEF\xBB\xBF";
  const Json plain = Template("spec:\n  priority: 7\n  hostname: box\n");
  EXPECT_EQ(Template(mark + "spec:\r\n  priority: 7\r\n  hostname: box\r\n"), plain);
}

TEST(PodTemplate, NamesWhatItRefuses) {
  const auto in_sandbox = [](const std::string& field) {
    return "spec: {containers: [{name: sandbox, " + field + "}]}";
  };
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"spec: {hostNetwork: true}", "spec.hostNetwork\" can only be false"},
           {"spec: {automountServiceAccountToken: yes}", "automountServiceAccountToken"},
           {"spec: {runtimeClassName: runc}", "runtimeClassName"},
           {"spec: {securityContext: {runAsUser: 0}}", "runAsUser"},
           {"spec: {securityContext: {seccompProfile: {type: Unconfined}}}", "seccompProfile"},
           {"spec: {securityContext: {seccompProfile: {type: null}}}", "seccompProfile"},
           {"spec: {volumes: [{name: a, hostPath: {path: /}}]}", "hostPath"},
           {"spec: {volumes: [{projected: {sources: [{serviceAccountToken: {}}]}}]}", "Token"},
           {"spec: {initContainers: [{securityContext: {privileged: true}}]}", "privileged"},
           {"spec: {initContainers: [7]}", "must be a mapping"},
           {"spec: {volumes: {}}", "must be a list"},
           {"metadata: {labels: {sandboxd/owner: x}}", "sandboxd/owner"},
           {"kind: Deployment", "can only be \"Pod\""},
           {in_sandbox("image: x"), "sandbox.image"},
           {in_sandbox("resources: {limits: {memory: 1Gi}}"), "limits.memory"},
           {in_sandbox("securityContext: {capabilities: {add: [NET_RAW]}}"), "capabilities.add"},
           {"spec: {}\nspec: {}", "line 2: the key \"spec\" stands twice"},
           {"spec: {}\n---\nspec: {}", "second document"},
           {"a: &a [*a]", "its own anchor"},
           {"a: caf\xE9", "UTF-8"},
           {",", "not YAML"},
           {"- a", "no YAML mapping"}}) {
    EXPECT_THAT(ReadPodTemplate(text).status().message(), testing::HasSubstr(cause)) << text;
  }
}

}  // namespace
}  // namespace sandboxd::kubernetes
