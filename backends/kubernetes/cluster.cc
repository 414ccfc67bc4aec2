#include "backends/kubernetes/cluster.h"

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_offer.h"
#include "backends/kubernetes/network_policy.h"
#include "backends/kubernetes/pod_manifest.h"
#include "backends/kubernetes/policy_probe.h"
#include "backends/system/files.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::kubernetes {
namespace {

// Whatever is wrong in a cluster can be mended there while the daemon runs.
BackendCheck FailedCheck(std::string name, const absl::Status& why, std::string remedy) {
  return {std::move(name), CheckStatus::kFailed, std::string(why.message()), std::move(remedy),
          /*may_pass=*/true};
}

BackendCheck PolicyCheck(CheckStatus status, std::string detail, std::string remedy = "") {
  return {"network policy", status, std::move(detail), std::move(remedy)};
}

absl::StatusOr<ClusterAccess> ReadAccess(const KubernetesSettings& settings) {
  if (settings.kubeconfig.empty()) return ReadInClusterAccess();
  absl::StatusOr<ClusterAccess> access = ReadKubeconfig(settings.kubeconfig, settings.context);
  if (access.ok()) return access;
  return absl::InvalidArgumentError(absl::StrCat(
      "the kubeconfig ", Quoted(settings.kubeconfig.native()), ": ", access.status().message()));
}

}  // namespace

Task<absl::StatusOr<std::unique_ptr<Cluster>>> Cluster::Connect(const KubernetesSettings& settings,
                                                                const BackendContext& context) {
  CO_ASSIGN_OR_RETURN(ClusterAccess access, ReadAccess(settings));
  if (!settings.name_space.empty()) access.default_namespace = settings.name_space;
  if (access.default_namespace.empty()) access.default_namespace = "default";
  auto cluster = std::make_unique<Cluster>(settings, context, std::move(access));
  CO_RETURN_IF_ERROR(co_await cluster->pods_.StartWatching());
  co_return cluster;
}

Cluster::Cluster(const KubernetesSettings& settings, const BackendContext& context,
                 ClusterAccess access)
    : settings_(settings),
      proof_file_(context.state_directory / "policy-enforced"),
      name_space_(access.default_namespace),
      api_(std::move(access)),
      pods_(api_, name_space_, context.instance_id, context.name) {}

Task<BackendOffer> Cluster::Probe() {
  BackendOffer offer = {
      .tier = settings_.tier,
      .capabilities = {Capability::kSurvivesRestart, Capability::kCpuLimit,
                       Capability::kMemoryLimit, Capability::kDiskLimit, Capability::kPorts,
                       Capability::kImages, Capability::kDiskUsage},
      .checks = {{"cluster", CheckStatus::kOk,
                  absl::StrCat("namespace ", Quoted(name_space_), " of ", Printable(api_.url()))}},
  };
  offer.capabilities.merge(GuestCapabilities(offer.tier));
  if (!settings_.gpu_resource.empty()) offer.capabilities.insert(Capability::kGpus);

  const Resources usual = {.cpus = 1, .memory_bytes = uint64_t{1} << 30U};
  Json sample = SandboxPod(settings_, settings_.guest_image, usual,
                           settings_.network_policy != PolicyMode::kOff);
  const absl::Status taken = co_await pods_.Rehearse(std::move(sample));
  // A full quota, which may be full of this daemon's own sandboxes, says nothing against the pod.
  if (!taken.ok() && ReasonOf(taken) != Reason::kBackendFull) {
    offer.checks.push_back(FailedCheck(
        "pods", taken, "check the daemon's role, the namespace, pod_template and runtime_class"));
    co_return offer;
  }
  offer.checks.push_back(co_await CheckNetwork());
  if (isolates_) {
    offer.capabilities.insert(Capability::kNetworkIsolation);
    offer.capabilities.insert(Capability::kEgress);
    offer.capabilities.insert(Capability::kTransparentEgress);
  }
  co_return offer;
}

Task<absl::StatusOr<std::shared_ptr<WatchedPod>>> Cluster::StartPod(std::string name,
                                                                    std::string image,
                                                                    Resources resources) {
  if (isolates_) CO_RETURN_IF_ERROR(co_await EnsurePolicy());
  CO_ASSIGN_OR_RETURN(
      std::shared_ptr<WatchedPod> pod,
      co_await pods_.Create(std::move(name), SandboxPod(settings_, image, resources, isolates_)));
  CO_RETURN_IF_ERROR(
      co_await AwaitStart(*pod, settings_.schedule_timeout, settings_.start_timeout));
  co_return pod;
}

Task<BackendCheck> Cluster::CheckNetwork() {
  isolates_ = false;
  if (settings_.network_policy == PolicyMode::kOff) {
    co_return PolicyCheck(CheckStatus::kDegraded, "off: sandboxes have the cluster's network",
                          "set network_policy = \"probe\"");
  }
  if (const absl::Status ensured = co_await EnsurePolicy(); !ensured.ok()) {
    co_return FailedCheck("network policy", ensured,
                          "mend that, or do without isolation by network_policy = \"off\"");
  }
  if (settings_.network_policy == PolicyMode::kProbe) co_return co_await ProbeNetwork();
  isolates_ = true;
  co_return PolicyCheck(CheckStatus::kOk, "vouched for by the operator, and not probed");
}

Task<BackendCheck> Cluster::ProbeNetwork() {
  const std::string place =
      absl::StrCat(api_.url(), " ", name_space_, " ", settings_.runtime_class);
  const absl::StatusOr<PolicyVerdict> verdict =
      co_await ProbeNetworkPolicy(settings_, pods_, api_.url());
  std::error_code ignored;
  if (verdict.ok()) {
    isolates_ = verdict->is_enforced;
    std::filesystem::remove(proof_file_, ignored);
    if (isolates_) {
      std::filesystem::create_directories(proof_file_.parent_path(), ignored);
      static_cast<void>(WriteSmallFile(AT_FDCWD, proof_file_, place));
    }
    co_return PolicyCheck(isolates_ ? CheckStatus::kOk : CheckStatus::kDegraded, verdict->detail,
                          verdict->remedy);
  }
  // Otherwise a daemon whose sandboxes fill the cluster could not take them back after a restart.
  const std::string problem = absl::StrCat("the probe could not run: ", verdict.status().message());
  const Result<std::string> proven = ReadSmallFile(AT_FDCWD, proof_file_);
  isolates_ = proven.ok() && *proven == place;
  if (isolates_) {
    co_return PolicyCheck(CheckStatus::kDegraded, "probed at an earlier start; now " + problem,
                          "restart the daemon once pods can run");
  }
  co_return FailedCheck("network policy", absl::UnavailableError(problem),
                        "let it run pods of guest_image, or set network_policy");
}

Task<absl::Status> Cluster::EnsurePolicy() {
  const Json sample = pods_.Claim("any", SandboxPod(settings_, "", {}, /*isolated=*/true));
  return EnsureNetworkPolicy(api_, name_space_, At(sample, "/metadata/labels"));
}

}  // namespace sandboxd::kubernetes
