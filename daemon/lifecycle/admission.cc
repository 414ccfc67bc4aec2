#include "daemon/lifecycle/admission.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

std::string_view NameOf(Capability capability) {
  switch (capability) {
    case Capability::kRealProcesses:
      return "REAL_PROCESSES";
    case Capability::kSurvivesRestart:
      return "SURVIVES_RESTART";
    case Capability::kCpuLimit:
      return "CPU_LIMIT";
    case Capability::kMemoryLimit:
      return "MEMORY_LIMIT";
    case Capability::kProcessLimit:
      return "PROCESS_LIMIT";
    case Capability::kDiskLimit:
      return "DISK_LIMIT";
    case Capability::kOomDetection:
      return "OOM_DETECTION";
    case Capability::kMultipleUsers:
      return "MULTIPLE_USERS";
    case Capability::kProtectedGuest:
      return "PROTECTED_GUEST";
    case Capability::kNetworkIsolation:
      return "NETWORK_ISOLATION";
    case Capability::kEgress:
      return "EGRESS";
    case Capability::kTransparentEgress:
      return "TRANSPARENT_EGRESS";
    case Capability::kNativeOptions:
      return "NATIVE_OPTIONS";
    case Capability::kPorts:
      return "PORTS";
    case Capability::kImages:
      return "IMAGES";
    case Capability::kSnapshots:
      return "SNAPSHOTS";
    case Capability::kPause:
      return "PAUSE";
    case Capability::kVolumes:
      return "VOLUMES";
    case Capability::kHostMounts:
      return "HOST_MOUNTS";
    case Capability::kGpus:
      return "GPUS";
    case Capability::kTerminalControl:
      return "TERMINAL_CONTROL";
    case Capability::kLiveSnapshots:
      return "LIVE_SNAPSHOTS";
    case Capability::kFullSnapshots:
      return "FULL_SNAPSHOTS";
    case Capability::kReadOnlyVolumes:
      return "READ_ONLY_VOLUMES";
    case Capability::kSharedVolumes:
      return "SHARED_VOLUMES";
    case Capability::kSharedReadOnlyVolumes:
      return "SHARED_READ_ONLY_VOLUMES";
    case Capability::kVolumesAtAnyPath:
      return "VOLUMES_AT_ANY_PATH";
    case Capability::kPauseWithVolumes:
      return "PAUSE_WITH_VOLUMES";
    case Capability::kPauseWithGpus:
      return "PAUSE_WITH_GPUS";
    case Capability::kImageImport:
      return "IMAGE_IMPORT";
    case Capability::kDiskUsage:
      return "DISK_USAGE";
    case Capability::kCleanEnvironment:
      return "CLEAN_ENVIRONMENT";
  }
  return "UNKNOWN";
}

absl::Status Missing(std::string_view backend, Capability capability, std::string_view needed_by) {
  return Error(Reason::kCapabilityMissing, needed_by, " needs the capability ", NameOf(capability),
               ", which backend ", Quoted(backend),
               " lacks on this host; `sandboxctl doctor` says why");
}

// Calls `visit` with the field's name, its capability and its member, until one call fails.
absl::Status ForEachLimit(const auto& visit) {
  RETURN_IF_ERROR(visit("resources.cpus", Capability::kCpuLimit, &Resources::cpus));
  RETURN_IF_ERROR(
      visit("resources.memory_bytes", Capability::kMemoryLimit, &Resources::memory_bytes));
  RETURN_IF_ERROR(
      visit("resources.max_processes", Capability::kProcessLimit, &Resources::max_processes));
  RETURN_IF_ERROR(visit("resources.gpus", Capability::kGpus, &Resources::gpus));
  return visit("resources.disk_bytes", Capability::kDiskLimit, &Resources::disk_bytes);
}

std::string Shown(uint64_t bytes) { return FormatSize(bytes); }
std::string Shown(auto number) { return absl::StrCat(number); }

absl::Status CheckBounds(const Resources& asked) {
  return ForEachLimit([&](std::string_view field, Capability /*capability*/, auto limit) {
    const auto value = asked.*limit;
    // In this form NaN fails.
    if (value == 0 || (value >= kLeastResources.*limit && value <= kMostResources.*limit)) {
      return absl::OkStatus();
    }
    return Error(Reason::kInvalidArgument, field, " must be from ", Shown(kLeastResources.*limit),
                 " to ", Shown(kMostResources.*limit), ", but is ", Shown(value));
  });
}

absl::Status GrantLimits(const Resources& asked, const Resources& defaults,
                         const BackendOffer& offer, SandboxRecord& record) {
  return ForEachLimit([&](std::string_view field, Capability capability, auto limit) {
    if (offer.capabilities.contains(capability)) {
      record.spec.resources.*limit = asked.*limit != 0 ? asked.*limit : defaults.*limit;
    } else if (asked.*limit != 0) {
      return Missing(record.backend, capability, field);
    } else if (defaults.*limit != 0) {
      record.unenforced_defaults.insert(capability);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<NetworkMode> GrantModeWithoutRules(std::optional<NetworkMode> asked,
                                                  std::string_view backend,
                                                  const BackendOffer& offer) {
  if (offer.capabilities.contains(Capability::kNetworkIsolation)) {
    if (asked != NetworkMode::kUnrestricted) return NetworkMode::kNone;
    return Error(Reason::kCapabilityMissing, "network.mode is UNRESTRICTED, but backend ",
                 Quoted(backend),
                 " always isolates the network; OPEN reaches every public address");
  }
  // A backend that claims isolation opens the network only when that is asked for.
  if (asked == NetworkMode::kUnrestricted || (!asked && offer.tier == IsolationTier::kNone)) {
    return NetworkMode::kUnrestricted;
  }
  return Missing(backend, Capability::kNetworkIsolation, "network.mode NONE");
}

absl::Status NeedForFiles(const SandboxSpec& spec, std::string_view backend,
                          const BackendOffer& offer) {
  // Only a snapshot has been found by now.
  if (!spec.root.id.empty()) {
    RETURN_IF_ERROR(Need(Capability::kSnapshots, "snapshot", backend, offer));
  } else if (!spec.image.empty()) {
    RETURN_IF_ERROR(Need(Capability::kImages, "image", backend, offer));
  }
  for (const Mount& mount : spec.mounts) {
    RETURN_IF_ERROR(Need(mount.volume.empty() ? Capability::kHostMounts : Capability::kVolumes,
                         "mounts", backend, offer));
    if (!mount.volume.empty() && mount.read_only) {
      RETURN_IF_ERROR(Need(Capability::kReadOnlyVolumes, "a read-only volume", backend, offer));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Need(Capability capability, std::string_view needed_by, std::string_view backend,
                  const BackendOffer& offer) {
  if (offer.capabilities.contains(capability)) return absl::OkStatus();
  return Missing(backend, capability, needed_by);
}

absl::Status NeedForPause(const SandboxSpec& spec, std::string_view needed_by,
                          std::string_view backend, const BackendOffer& offer) {
  RETURN_IF_ERROR(Need(Capability::kPause, needed_by, backend, offer));
  if (std::ranges::any_of(spec.mounts, [](const Mount& each) { return !each.volume.empty(); })) {
    RETURN_IF_ERROR(Need(Capability::kPauseWithVolumes, needed_by, backend, offer));
  }
  if (spec.resources.gpus == 0) return absl::OkStatus();
  return Need(Capability::kPauseWithGpus, needed_by, backend, offer);
}

absl::StatusOr<SandboxRecord> Admit(SandboxRequest request, const Policy& policy,
                                    std::string_view backend, const BackendOffer& offer) {
  SandboxRecord record = {
      .name = std::move(request.name),
      .request = std::move(request.key),
      .backend = std::string(backend),
      .tier = offer.tier,
      .labels = std::move(request.labels),
      .spec = {.user = std::move(request.user),
               .working_directory = std::move(request.working_directory),
               .environment = std::move(request.environment),
               .max_commands = policy.limits.commands_per_sandbox,
               .native = std::move(request.native),
               .image = std::move(request.image),
               .root = std::move(request.root),
               .mounts = std::move(request.mounts)},
      .secrets = std::move(request.secrets),
      .policy = std::move(request.policy),
      .lease = request.lease.value_or(Lease{.length = policy.leases.default_length}),
  };
  RETURN_IF_ERROR(CheckBounds(request.resources));
  RETURN_IF_ERROR(CheckLease(record.lease, policy.leases));
  RETURN_IF_ERROR(CheckTier(request.minimum_tier, "the request's", backend, offer.tier));
  RETURN_IF_ERROR(CheckTier(policy.minimum_tier, "the daemon's", backend, offer.tier));
  for (const Capability capability : request.required_capabilities) {
    RETURN_IF_ERROR(Need(capability, "required_capabilities", backend, offer));
  }
  if (!record.secrets.empty())
    RETURN_IF_ERROR(Need(Capability::kEgress, "secrets", backend, offer));
  if (!record.spec.native.empty()) {
    RETURN_IF_ERROR(Need(Capability::kNativeOptions, "native", backend, offer));
  }
  RETURN_IF_ERROR(NeedForFiles(record.spec, backend, offer));
  RETURN_IF_ERROR(GrantLimits(request.resources, policy.defaults, offer, record));
  if (record.lease.kind == LeaseKind::kPauseWhenIdle) {
    RETURN_IF_ERROR(NeedForPause(record.spec, "lease.pause_when_idle", backend, offer));
  }
  ASSIGN_OR_RETURN(record.spec.network, GrantNetwork(std::move(request.network), backend, offer));
  return record;
}

absl::StatusOr<NetworkPolicy> GrantNetwork(NetworkRequest asked, std::string_view backend,
                                           const BackendOffer& offer) {
  if (!asked.mode && !asked.rules.empty()) asked.mode = NetworkMode::kAllowlist;
  if (asked.mode && HasEgress(*asked.mode)) {
    RETURN_IF_ERROR(Need(Capability::kEgress, "a network with rules", backend, offer));
    return NetworkPolicy{.mode = *asked.mode, .rules = std::move(asked.rules)};
  }
  if (!asked.rules.empty()) {
    return Error(Reason::kInvalidArgument,
                 "network.rules need the mode ALLOWLIST, ASK or OPEN, or no mode at all");
  }
  ASSIGN_OR_RETURN(const NetworkMode mode, GrantModeWithoutRules(asked.mode, backend, offer));
  return NetworkPolicy{.mode = mode};
}

absl::Status CheckTier(std::optional<IsolationTier> minimum, std::string_view whose,
                       std::string_view backend, IsolationTier tier) {
  if (!minimum || tier >= *minimum) return absl::OkStatus();
  return Error(Reason::kTierTooLow, "backend ", Quoted(backend), " has the isolation tier ",
               NameOf(tier), ", but ", whose, " minimum_tier is ", NameOf(*minimum),
               "; choose another backend");
}

absl::Status CheckLease(const Lease& lease, const LeasePolicy& policy) {
  if (lease.length >= kShortestLease && lease.length <= policy.max_length) return absl::OkStatus();
  constexpr std::array kFields = {"lease.idle_timeout", "lease.ttl", "lease.pause_when_idle"};
  return Error(Reason::kInvalidArgument, kFields.at(static_cast<size_t>(lease.kind) - 1),
               " must be from ", FormatDuration(kShortestLease), " to ",
               FormatDuration(policy.max_length), " (the daemon's leases.max), but is ",
               FormatDuration(lease.length));
}

absl::Status CheckDefaultsEnforced(const Policy& policy, const BackendOffer& offer) {
  ASSIGN_OR_RETURN(const SandboxRecord record, Admit({}, policy, policy.default_backend, offer));
  if (record.unenforced_defaults.empty()) return absl::OkStatus();
  std::string message = absl::StrCat("backend ", Quoted(policy.default_backend),
                                     " cannot enforce the default limits on this host: it lacks");
  for (const Capability capability : record.unenforced_defaults) {
    absl::StrAppend(&message, " ", NameOf(capability));
  }
  for (const BackendCheck& check : offer.checks) {
    if (check.status != CheckStatus::kOk) {
      absl::StrAppend(&message, "; ", check.name, ": ", check.detail, "; ", check.remedy);
    }
  }
  return Error(Reason::kCapabilityMissing, message);
}

}  // namespace sandboxd
