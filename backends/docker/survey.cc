#include "backends/docker/survey.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/guest/client/guest_offer.h"
#include "base/text.h"

namespace sandboxd::docker {
namespace {

// Programs, and the types of containerd's shims.
constexpr auto kRuntimeTiers = std::to_array<std::pair<std::string_view, IsolationTier>>({
    {"runc", IsolationTier::kContainer},
    {"crun", IsolationTier::kContainer},
    {"youki", IsolationTier::kContainer},
    {"sysbox-runc", IsolationTier::kContainer},
    {"nvidia-container-runtime", IsolationTier::kContainer},
    {"io.containerd.runc.v2", IsolationTier::kContainer},
    {"runsc", IsolationTier::kGvisor},
    {"io.containerd.runsc.v1", IsolationTier::kGvisor},
    {"kata-runtime", IsolationTier::kMicroVm},
    {"io.containerd.kata.v2", IsolationTier::kMicroVm},
});

// Empty if the engine has no such runtime. A shim needs no entry.
std::string ProgramOf(const Json& info, const std::string& runtime) {
  const auto runtimes = At<std::map<std::string, Json>>(info, "/Runtimes");
  const auto found = runtimes.find(runtime);
  if (found == runtimes.end()) return runtime.starts_with("io.containerd.") ? runtime : "";
  if (auto type = At<std::string>(found->second, "/runtimeType"); !type.empty()) return type;
  const std::filesystem::path path = At<std::string>(found->second, "/path");
  return path.empty() ? runtime : path.filename().native();
}

BackendCheck CheckEngine(const Json& version, const Json& info, bool is_podman) {
  const auto platform = At<std::string>(version, "/Os") + "/" + At<std::string>(version, "/Arch");
  if (platform != "linux/amd64") {
    return {"engine", CheckStatus::kFailed, "its containers are for " + Quoted(platform),
            "use an engine on linux/amd64, for which the guest is built"};
  }
  return {"engine", CheckStatus::kOk,
          Printable(absl::StrCat(is_podman ? "Podman " : "Docker ",
                                 At<std::string>(version, "/Version"), " on ",
                                 At<std::string>(info, "/Name")))};
}

BackendCheck CheckRuntime(const Json& info, const Survey& survey) {
  const std::string program = ProgramOf(info, survey.runtime);
  if (program.empty()) {
    return {"runtime", CheckStatus::kFailed, "the engine has no runtime " + Quoted(survey.runtime),
            "add it to the engine, or change `runtime`", /*may_pass=*/true};
  }
  if (survey.is_podman && survey.runtime != At<std::string>(info, "/DefaultRuntime")) {
    return {"runtime", CheckStatus::kFailed, "Podman takes no runtime through this API",
            "start its service with --runtime, and leave `runtime` out"};
  }
  const std::string detail = absl::StrCat(Quoted(survey.runtime), ", which is ", Quoted(program));
  if (survey.offer.tier != IsolationTier::kUnknown) return {"runtime", CheckStatus::kOk, detail};
  return {"runtime", CheckStatus::kDegraded, detail + ", has no known tier, and meets no minimum",
          "set `runtime` to one that is runc, crun, runsc or Kata"};
}

void OfferLimits(const Json& info, bool is_rootless, Survey& survey) {
  // Podman reports what the kernel has, even where it may not use it.
  const bool has_cgroups = !is_rootless || At<std::string>(info, "/CgroupVersion") == "2";
  std::vector<std::string_view> lacking;
  const auto offer = [&](Capability capability, std::string_view name, bool holds) {
    if (has_cgroups && holds) {
      survey.offer.capabilities.insert(capability);
    } else {
      lacking.push_back(name);
    }
  };
  offer(Capability::kMemoryLimit, "memory", At<bool>(info, "/MemoryLimit"));
  offer(Capability::kCpuLimit, "CPUs", At<bool>(info, "/CpuCfsQuota"));
  // Under a kernel of its own, the limit would count that kernel's threads.
  offer(Capability::kProcessLimit, "processes",
        At<bool>(info, "/PidsLimit") && survey.offer.tier <= IsolationTier::kContainer);
  if (has_cgroups) survey.offer.capabilities.insert(Capability::kPause);
  survey.limits_swap = has_cgroups && At<bool>(info, "/SwapLimit");
  if (!survey.limits_swap) lacking.emplace_back("swap");
  survey.offer.checks.push_back(
      lacking.empty() ? BackendCheck{"limits", CheckStatus::kOk, "memory, CPUs and processes"}
                      : BackendCheck{"limits", CheckStatus::kDegraded,
                                     "it cannot limit " + absl::StrJoin(lacking, ", "),
                                     "use runc or crun, with cgroup v2's controllers delegated"});
}

}  // namespace

IsolationTier TierOf(const Json& info, const std::string& runtime) {
  const std::string program = ProgramOf(info, runtime);
  for (const auto& [known, tier] : kRuntimeTiers) {
    if (program == known) return tier;
  }
  return IsolationTier::kUnknown;
}

Survey Survey::Of(const Json& version, const Json& info, const Options& options) {
  Survey survey = {
      .runtime =
          options.runtime.empty() ? At<std::string>(info, "/DefaultRuntime") : options.runtime,
      .is_podman = absl::StrContains(At<std::string>(version, "/Components/0/Name"), "Podman")};
  BackendOffer& offer = survey.offer;
  offer.tier = TierOf(info, survey.runtime);
  offer.checks = {CheckEngine(version, info, survey.is_podman), CheckRuntime(info, survey)};
  offer.capabilities = {Capability::kSurvivesRestart,
                        Capability::kMultipleUsers,
                        Capability::kNetworkIsolation,
                        Capability::kEgress,
                        Capability::kPorts,
                        Capability::kImages,
                        Capability::kImageImport,
                        Capability::kVolumes,
                        Capability::kReadOnlyVolumes,
                        Capability::kSharedVolumes,
                        Capability::kSharedReadOnlyVolumes,
                        Capability::kVolumesAtAnyPath};
  offer.capabilities.merge(GuestCapabilities(offer.tier));
  // Podman names no DNS server for a container without a network.
  if (!survey.is_podman) offer.capabilities.insert(Capability::kTransparentEgress);
  if (options.gpus > 0 && survey.is_podman) {
    offer.checks.push_back({"gpus", CheckStatus::kDegraded,
                            "Podman ignores a request for a number of GPUs",
                            "use Docker, or leave `gpus` out"});
  } else if (options.gpus > 0) {
    offer.capabilities.insert(Capability::kGpus);
  }

  const auto security = At<std::vector<std::string>>(info, "/SecurityOptions");
  OfferLimits(info, std::ranges::count(security, "name=rootless") > 0, survey);
  if (offer.capabilities.contains(Capability::kPause)) {
    offer.capabilities.insert(Capability::kPauseWithVolumes);
    if (offer.capabilities.contains(Capability::kGpus)) {
      offer.capabilities.insert(Capability::kPauseWithGpus);
    }
  }
  if (offer.tier != IsolationTier::kContainer) return survey;
  // Other runtimes may keep a container's changes where the engine does not see them.
  offer.capabilities.insert(Capability::kDiskUsage);
  if (offer.capabilities.contains(Capability::kPause)) {
    offer.capabilities.insert(
        {Capability::kSnapshots, Capability::kLiveSnapshots, Capability::kFullSnapshots});
  }
  const bool is_filtered = std::ranges::any_of(security, [](std::string_view option) {
    return option.starts_with("name=seccomp") && !option.ends_with("unconfined");
  });
  offer.checks.push_back(is_filtered
                             ? BackendCheck{"seccomp", CheckStatus::kOk, "the engine's filter"}
                             : BackendCheck{"seccomp", CheckStatus::kFailed,
                                            "the engine filters no system calls",
                                            "give it back its seccomp profile"});
  return survey;
}

}  // namespace sandboxd::docker
