#include "backends/kubernetes/pod_manifest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/kubernetes/network_policy.h"

namespace sandboxd::kubernetes {
namespace {

// The guest, the output that it keeps and its relay share the container with the commands.
constexpr uint64_t kGuestMemoryBytes = uint64_t{24} << 20U;

Json CommonPod(const KubernetesSettings& settings, std::chrono::nanoseconds lifetime,
               bool isolated) {
  Json pod = settings.pod_template;
  Json& spec = pod["spec"];
  spec["activeDeadlineSeconds"] = std::chrono::ceil<std::chrono::seconds>(lifetime).count();
  if (!settings.runtime_class.empty()) spec["runtimeClassName"] = settings.runtime_class;
  if (!isolated) return pod;
  pod["metadata"]["labels"][kIsolatedLabel] = "true";
  spec["dnsPolicy"] = "None";
  spec["dnsConfig"]["nameservers"].push_back("127.0.0.1");
  // The guest listens on ports 53, 80 and 443 of the pod's loopback.
  spec["securityContext"]["sysctls"].push_back(
      {{"name", "net.ipv4.ip_unprivileged_port_start"}, {"value", "0"}});
  return pod;
}

void SetResources(const KubernetesSettings& settings, const Resources& wanted, Json& container) {
  Json& resources = container["resources"];
  const auto limit = [&](const char* name, uint64_t amount, const char* unit) {
    resources["limits"][name] = absl::StrCat(amount, unit);
    resources["requests"][name] =
        absl::StrCat(std::max<uint64_t>(amount * settings.reserve_percent / 100, 1), unit);
  };
  if (wanted.cpus != 0) limit("cpu", std::llround(wanted.cpus * 1000), "m");
  if (wanted.memory_bytes != 0) limit("memory", wanted.memory_bytes + kGuestMemoryBytes, "");
  if (wanted.gpus != 0) resources["limits"][settings.gpu_resource] = absl::StrCat(wanted.gpus);
}

Json VolumeMount(std::string_view volume, std::string_view path, std::string_view folder = "") {
  return {{"name", volume}, {"mountPath", path}, {"subPath", folder}};
}

// Kubernetes ends a pod that fills a volume on the disk, but one in memory is simply full.
Json ScratchVolume(std::string_view name, uint64_t limit_bytes) {
  Json volume = {{"name", name}, {"emptyDir", Json::object()}};
  if (limit_bytes == 0) return volume;
  volume["emptyDir"] = {{"medium", "Memory"}, {"sizeLimit", absl::StrCat(limit_bytes)}};
  return volume;
}

// It makes the folders too, since those that the kubelet makes are root's, which git distrusts.
Json GuestInstaller(const KubernetesSettings& settings, const Json& sandbox) {
  Json installer = {
      {"name", "sandboxd-install"},
      {"image", settings.guest_image},
      {"command", Json::array({"sandboxd-guest", "install", kGuestPath, "/files/workspace"})},
      {"volumeMounts", Json::array({VolumeMount("sandboxd-guest", "/.sandboxd"),
                                    VolumeMount("sandboxd-files", "/files")})},
  };
  // The same resources add nothing to the pod's, and satisfy the same quotas.
  for (const char* const key :
       {"securityContext", "resources", "imagePullPolicy", "terminationMessagePolicy"}) {
    installer[key] = MemberOf(sandbox, key);
  }
  return installer;
}

}  // namespace

Json SandboxPod(const KubernetesSettings& settings, const std::string& image,
                const Resources& resources, bool isolated) {
  constexpr uint64_t kTrustBytes = uint64_t{8} << 20U;
  Json pod = CommonPod(settings, settings.max_lifetime, isolated);
  Json& spec = pod["spec"];
  Json& sandbox = spec["containers"][0];
  sandbox["image"] = image;
  sandbox["command"] = Json::array({kGuestPath, "serve", "--keep-environment", "--obey-term"});
  sandbox["workingDir"] = "/";
  SetResources(settings, resources, sandbox);
  spec["initContainers"].push_back(GuestInstaller(settings, sandbox));

  spec["volumes"].push_back(ScratchVolume("sandboxd-guest", 0));
  spec["volumes"].push_back(ScratchVolume("sandboxd-files", resources.disk_bytes));
  spec["volumes"].push_back(ScratchVolume("sandboxd-trust", kTrustBytes));
  Json& mounts = sandbox["volumeMounts"];
  mounts.push_back(VolumeMount("sandboxd-guest", "/.sandboxd"));
  mounts.back()["readOnly"] = true;
  mounts.push_back(VolumeMount("sandboxd-files", kWorkspacePath, "workspace"));
  mounts.push_back(VolumeMount("sandboxd-trust", kTrustPath));
  if (resources.disk_bytes != 0) {
    sandbox["securityContext"]["readOnlyRootFilesystem"] = true;
    mounts.push_back(VolumeMount("sandboxd-files", "/tmp", "tmp"));
    mounts.push_back(VolumeMount("sandboxd-files", "/var/tmp", "var-tmp"));
    mounts.push_back(VolumeMount("sandboxd-files", "/dev/shm", "shm"));
  }
  return pod;
}

Json KnockingPod(const KubernetesSettings& settings, const std::string& address, uint16_t port,
                 const std::string& word, const std::string& node, bool isolated) {
  Json pod = CommonPod(settings, settings.start_timeout, isolated);
  Json& container = pod["spec"]["containers"][0];
  container["image"] = settings.guest_image;
  container["command"] =
      Json::array({"sandboxd-guest", "knock", address, absl::StrCat(port), word});
  SetResources(settings, {.cpus = 0.5, .memory_bytes = uint64_t{40} << 20U}, container);
  if (node.empty()) return pod;
  Json term;
  term["matchFields"].push_back(
      {{"key", "metadata.name"}, {"operator", "In"}, {"values", Json::array({node})}});
  Json affinity;
  affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
      .push_back(std::move(term));
  pod["spec"]["affinity"] = std::move(affinity);
  return pod;
}

}  // namespace sandboxd::kubernetes
