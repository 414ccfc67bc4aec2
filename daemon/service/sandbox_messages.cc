#include "daemon/service/sandbox_messages.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/image_reference.h"
#include "daemon/service/messages.h"
#include "daemon/service/mount_messages.h"
#include "daemon/service/policy_messages.h"
#include "daemon/service/validation.h"
#include "daemon/storage/asset.h"

namespace sandboxd {
namespace {

static_assert(Same(IsolationTier::kUnknown, v1::ISOLATION_TIER_UNKNOWN));
static_assert(Same(IsolationTier::kNone, v1::ISOLATION_TIER_NONE));
static_assert(Same(IsolationTier::kContainer, v1::ISOLATION_TIER_CONTAINER));
static_assert(Same(IsolationTier::kGvisor, v1::ISOLATION_TIER_GVISOR));
static_assert(Same(IsolationTier::kMicroVm, v1::ISOLATION_TIER_MICROVM));
static_assert(Same(Capability::kRealProcesses, v1::CAPABILITY_REAL_PROCESSES));
static_assert(Same(Capability::kSurvivesRestart, v1::CAPABILITY_SURVIVES_RESTART));
static_assert(Same(Capability::kCpuLimit, v1::CAPABILITY_CPU_LIMIT));
static_assert(Same(Capability::kMemoryLimit, v1::CAPABILITY_MEMORY_LIMIT));
static_assert(Same(Capability::kProcessLimit, v1::CAPABILITY_PROCESS_LIMIT));
static_assert(Same(Capability::kDiskLimit, v1::CAPABILITY_DISK_LIMIT));
static_assert(Same(Capability::kOomDetection, v1::CAPABILITY_OOM_DETECTION));
static_assert(Same(Capability::kMultipleUsers, v1::CAPABILITY_MULTIPLE_USERS));
static_assert(Same(Capability::kProtectedGuest, v1::CAPABILITY_PROTECTED_GUEST));
static_assert(Same(Capability::kNetworkIsolation, v1::CAPABILITY_NETWORK_ISOLATION));
static_assert(Same(Capability::kEgress, v1::CAPABILITY_EGRESS));
static_assert(Same(Capability::kTransparentEgress, v1::CAPABILITY_TRANSPARENT_EGRESS));
static_assert(Same(Capability::kNativeOptions, v1::CAPABILITY_NATIVE_OPTIONS));
static_assert(Same(Capability::kPorts, v1::CAPABILITY_PORTS));
static_assert(Same(Capability::kImages, v1::CAPABILITY_IMAGES));
static_assert(Same(Capability::kSnapshots, v1::CAPABILITY_SNAPSHOTS));
static_assert(Same(Capability::kPause, v1::CAPABILITY_PAUSE));
static_assert(Same(Capability::kVolumes, v1::CAPABILITY_VOLUMES));
static_assert(Same(Capability::kHostMounts, v1::CAPABILITY_HOST_MOUNTS));
static_assert(Same(Capability::kGpus, v1::CAPABILITY_GPUS));
static_assert(Same(Capability::kTerminalControl, v1::CAPABILITY_TERMINAL_CONTROL));
static_assert(Same(Capability::kLiveSnapshots, v1::CAPABILITY_LIVE_SNAPSHOTS));
static_assert(Same(Capability::kFullSnapshots, v1::CAPABILITY_FULL_SNAPSHOTS));
static_assert(Same(Capability::kReadOnlyVolumes, v1::CAPABILITY_READ_ONLY_VOLUMES));
static_assert(Same(Capability::kSharedVolumes, v1::CAPABILITY_SHARED_VOLUMES));
static_assert(Same(Capability::kSharedReadOnlyVolumes, v1::CAPABILITY_SHARED_READ_ONLY_VOLUMES));
static_assert(Same(Capability::kVolumesAtAnyPath, v1::CAPABILITY_VOLUMES_AT_ANY_PATH));
static_assert(Same(Capability::kPauseWithVolumes, v1::CAPABILITY_PAUSE_WITH_VOLUMES));
static_assert(Same(Capability::kPauseWithGpus, v1::CAPABILITY_PAUSE_WITH_GPUS));
static_assert(Same(Capability::kImageImport, v1::CAPABILITY_IMAGE_IMPORT));
static_assert(Same(Capability::kDiskUsage, v1::CAPABILITY_DISK_USAGE));
static_assert(Same(Capability::kCleanEnvironment, v1::CAPABILITY_CLEAN_ENVIRONMENT));
static_assert(Same(EndReason::kDeleted, v1::END_REASON_DELETED));
static_assert(Same(EndReason::kLeaseExpired, v1::END_REASON_LEASE_EXPIRED));
static_assert(Same(EndReason::kGuestDied, v1::END_REASON_GUEST_DIED));
static_assert(Same(EndReason::kLost, v1::END_REASON_LOST));
static_assert(Same(EndReason::kDiskPressure, v1::END_REASON_DISK_PRESSURE));
static_assert(Same(EndReason::kEvicted, v1::END_REASON_EVICTED));
static_assert(Same(EventType::kCreated, v1::EVENT_TYPE_CREATED));
static_assert(Same(EventType::kRenewed, v1::EVENT_TYPE_RENEWED));
static_assert(Same(EventType::kEnded, v1::EVENT_TYPE_ENDED));
static_assert(Same(EventType::kNetworkChanged, v1::EVENT_TYPE_NETWORK_CHANGED));
static_assert(Same(EventType::kEgressRefused, v1::EVENT_TYPE_EGRESS_REFUSED));
static_assert(Same(EventType::kPaused, v1::EVENT_TYPE_PAUSED));
static_assert(Same(EventType::kResumed, v1::EVENT_TYPE_RESUMED));
static_assert(Same(CheckStatus::kOk, v1::CHECK_STATUS_OK));
static_assert(Same(CheckStatus::kDegraded, v1::CHECK_STATUS_DEGRADED));
static_assert(Same(CheckStatus::kFailed, v1::CHECK_STATUS_FAILED));

constexpr int kMaxSecrets = 128;
constexpr size_t kMaxNativeBytes = size_t{64} << 10U;

absl::StatusOr<std::vector<std::string>> ReadSecretNames(const v1::CreateSandboxRequest& request) {
  if (request.secrets_size() > kMaxSecrets) {
    return InvalidField("secrets", "may have ", kMaxSecrets, " names");
  }
  const std::set<std::string> names(request.secrets().begin(), request.secrets().end());
  for (const std::string& name : names) RETURN_IF_ERROR(CheckName("secrets", name));
  return std::vector<std::string>(names.begin(), names.end());
}

absl::StatusOr<std::string> ReadNative(const google::protobuf::Struct& native) {
  if (native.fields().empty()) return "";
  ASSIGN_OR_RETURN(std::string json, ReadStruct("native", native));
  if (json.size() <= kMaxNativeBytes) return json;
  return InvalidField("native", "may be at most ", FormatSize(kMaxNativeBytes), " as JSON");
}

absl::Status ReadRequirements(const v1::CreateSandboxRequest& request, SandboxRequest& read) {
  ASSIGN_OR_RETURN(
      read.minimum_tier,
      ReadEnum<IsolationTier>("minimum_tier", request.minimum_tier(), v1::IsolationTier_IsValid));
  if (read.minimum_tier == IsolationTier::kUnknown) {
    return InvalidField("minimum_tier", "must not be ISOLATION_TIER_UNKNOWN");
  }
  for (const int value : request.required_capabilities()) {
    ASSIGN_OR_RETURN(const std::optional<Capability> capability,
                     ReadEnum<Capability>("required_capabilities", value, v1::Capability_IsValid));
    if (!capability)
      return InvalidField("required_capabilities", "must not hold CAPABILITY_UNSPECIFIED");
    read.required_capabilities.insert(*capability);
  }
  return absl::OkStatus();
}

absl::Status ReadSources(const v1::CreateSandboxRequest& request, SandboxRequest& read) {
  read.template_name = request.template_name();
  read.snapshot = request.snapshot();
  if (!read.snapshot.empty()) RETURN_IF_ERROR(CheckName("snapshot", read.snapshot));
  if (!request.image().empty()) {
    if (!read.snapshot.empty()) return InvalidField("image", "and snapshot are both set; set one");
    ASSIGN_OR_RETURN(const ImageReference reference, ImageReference::Parse(request.image()));
    read.image = reference.ToString();
  }
  ASSIGN_OR_RETURN(read.mounts, ReadMounts(request));
  return absl::OkStatus();
}

void WriteLease(const Lease& lease, v1::Lease& message) {
  WriteDuration(lease.length, lease.kind == LeaseKind::kIdle ? *message.mutable_idle_timeout()
                              : lease.kind == LeaseKind::kFixed
                                  ? *message.mutable_ttl()
                                  : *message.mutable_pause_when_idle());
}

// One that is ending has not ended until the backend has let go of all of it.
v1::SandboxState StateOf(const SandboxEntry& entry) {
  if (entry.record.phase == Phase::kEnded) return v1::SANDBOX_STATE_ENDED;
  return entry.paused() ? v1::SANDBOX_STATE_PAUSED : v1::SANDBOX_STATE_RUNNING;
}

void WriteEnforcement(const SandboxEntry& entry, v1::Sandbox& message) {
  if (entry.sandbox) {
    const std::vector<std::string> hosts = entry.sandbox->network().DirectHosts();
    message.mutable_direct_hosts()->Assign(hosts.begin(), hosts.end());
  }
  const NetworkMode mode = entry.record.spec.network.mode;
  v1::NetworkEnforcement enforcement = v1::NETWORK_ENFORCEMENT_BACKEND;
  if (mode == NetworkMode::kUnrestricted) enforcement = v1::NETWORK_ENFORCEMENT_NONE;
  if (HasEgress(mode)) enforcement = v1::NETWORK_ENFORCEMENT_PROXY;
  if (!message.direct_hosts().empty()) enforcement = v1::NETWORK_ENFORCEMENT_PROXY_AND_FIREWALL;
  message.set_network_enforcement(enforcement);
}

}  // namespace

absl::StatusOr<SandboxRequest> ReadSandboxRequest(v1::CreateSandboxRequest request) {
  const v1::Resources& resources = request.resources();
  SandboxRequest read = {
      .key = {.id = request.request_id()},
      .name = request.name(),
      .backend = request.backend(),
      .resources = {.cpus = resources.cpus(),
                    .memory_bytes = resources.memory_bytes(),
                    .max_processes = resources.max_processes(),
                    .disk_bytes = resources.disk_bytes(),
                    .gpus = resources.gpus()},
      .user = request.user(),
      .working_directory = request.working_directory(),
      .environment = {request.environment().begin(), request.environment().end()},
  };
  RETURN_IF_ERROR(CheckRequestId(read.key.id));
  RETURN_IF_ERROR(CheckSandboxName(read.name));
  RETURN_IF_ERROR(CheckUser("user", read.user));
  RETURN_IF_ERROR(CheckOptionalPath("working_directory", read.working_directory));
  RETURN_IF_ERROR(CheckArgumentsAndEnvironment("", {}, "environment", read.environment));
  ASSIGN_OR_RETURN(read.labels, ReadLabels(request.labels()));
  ASSIGN_OR_RETURN(read.lease, ReadLease(request.lease()));
  ASSIGN_OR_RETURN(read.network, ReadNetwork(request.network()));
  ASSIGN_OR_RETURN(read.policy, ReadActionPolicy(request.policy()));
  ASSIGN_OR_RETURN(read.secrets, ReadSecretNames(request));
  ASSIGN_OR_RETURN(read.native, ReadNative(request.native()));
  RETURN_IF_ERROR(ReadRequirements(request, read));
  RETURN_IF_ERROR(ReadSources(request, read));
  request.clear_request_id();
  if (!read.key.id.empty()) read.key.fingerprint = Fingerprint(request);
  return read;
}

absl::StatusOr<std::optional<Lease>> ReadLease(const v1::Lease& lease) {
  if (lease.kind_case() == v1::Lease::KIND_NOT_SET) return std::nullopt;
  Lease read;
  if (lease.has_ttl()) {
    read.kind = LeaseKind::kFixed;
    ASSIGN_OR_RETURN(read.length, ReadDuration("lease.ttl", lease.ttl()));
  } else if (lease.has_pause_when_idle()) {
    read.kind = LeaseKind::kPauseWhenIdle;
    ASSIGN_OR_RETURN(read.length, ReadDuration("lease.pause_when_idle", lease.pause_when_idle()));
  } else {
    ASSIGN_OR_RETURN(read.length, ReadDuration("lease.idle_timeout", lease.idle_timeout()));
  }
  return read;
}

absl::StatusOr<Labels> ReadLabels(const google::protobuf::Map<std::string, std::string>& labels) {
  Labels read(labels.begin(), labels.end());
  RETURN_IF_ERROR(CheckLabels(read));
  return read;
}

void WriteSandbox(const SandboxEntry& entry, v1::Sandbox& message) {
  const SandboxRecord& record = entry.record;
  message.set_id(record.id);
  message.set_name(record.name);
  message.set_tenant(record.tenant);
  message.set_creator(ToUtf8(record.creator));
  message.set_state(StateOf(entry));
  message.set_backend(record.backend);
  message.set_tier(static_cast<v1::IsolationTier>(record.tier));
  message.set_native_id(ToUtf8(record.placement.native_id));
  message.mutable_labels()->insert(record.labels.begin(), record.labels.end());

  v1::Resources& resources = *message.mutable_resources();
  resources.set_cpus(record.spec.resources.cpus);
  resources.set_memory_bytes(record.spec.resources.memory_bytes);
  resources.set_max_processes(record.spec.resources.max_processes);
  resources.set_disk_bytes(record.spec.resources.disk_bytes);
  resources.set_gpus(record.spec.resources.gpus);
  for (const Capability capability : record.unenforced_defaults) {
    message.add_unenforced_defaults(static_cast<v1::Capability>(capability));
  }
  WriteNetwork(record.spec.network, *message.mutable_network());
  WriteEnforcement(entry, message);
  WriteActionPolicy(record.policy, *message.mutable_policy());
  message.mutable_secrets()->Assign(record.secrets.begin(), record.secrets.end());
  message.set_user(ToUtf8(record.placement.user));
  message.set_working_directory(ToUtf8(record.placement.working_directory));

  message.set_image(record.spec.image);
  if (record.spec.root.id.starts_with(kSnapshotIdPrefix))
    message.set_snapshot_id(record.spec.root.id);
  for (const Mount& mount : record.spec.mounts) WriteMount(mount, *message.add_mounts());
  message.set_from_pool(record.from_pool);

  WriteLease(record.lease, *message.mutable_lease());
  WriteTime(record.create_time, *message.mutable_create_time());
  const auto limit = entry.sandbox ? entry.sandbox->life_limit() : std::nullopt;
  if (limit) WriteTime(*limit, *message.mutable_max_expire_time());
  WriteTime(std::min(entry.ExpireTime(Now()), limit.value_or(Time::max())),
            *message.mutable_expire_time());
  if (entry.running()) return;
  WriteTime(record.end_time, *message.mutable_end_time());
  message.set_end_reason(static_cast<v1::EndReason>(record.ending.reason));
  message.set_end_message(record.ending.message);
}

void WriteUsage(const Usage& usage, v1::Usage& message) {
  WriteDuration(usage.cpu_time, *message.mutable_cpu_time());
  message.set_memory_bytes(usage.memory_bytes);
  if (usage.peak_memory_bytes) message.set_peak_memory_bytes(*usage.peak_memory_bytes);
  message.set_processes(usage.processes);
  message.set_disk_bytes(usage.disk_bytes);
}

void WriteEvent(const Event& event, v1::Event& message) {
  message.set_type(static_cast<v1::EventType>(event.type));
  WriteTime(event.time, *message.mutable_time());
  message.set_sandbox_id(event.sandbox_id);
  message.mutable_labels()->insert(event.labels.begin(), event.labels.end());
  if (event.refusal) {
    v1::EgressRefusal& refusal = *message.mutable_refusal();
    refusal.set_host(event.refusal->host);
    refusal.set_port(event.refusal->port);
    refusal.set_method(event.refusal->method);
    refusal.set_path(event.refusal->path);
    refusal.set_rule(event.refusal->rule);
    refusal.set_skipped(event.refusal->skipped);
    message.set_message(event.message);
  }
  if (!event.ending) return;
  message.set_end_reason(static_cast<v1::EndReason>(event.ending->reason));
  message.set_message(event.ending->message);
}

void WriteBackend(const RegisteredBackend& backend, v1::Backend& message) {
  message.set_name(backend.name);
  message.set_enabled(backend.backend != nullptr);
  message.set_available(backend.Availability().ok());
  message.set_tier(static_cast<v1::IsolationTier>(backend.offer.tier));
  for (const Capability capability : backend.offer.capabilities) {
    message.add_capabilities(static_cast<v1::Capability>(capability));
  }
  for (const BackendCheck& check : backend.offer.checks) {
    v1::BackendCheck& written = *message.add_checks();
    written.set_name(check.name);
    written.set_status(static_cast<v1::CheckStatus>(check.status));
    written.set_detail(ToUtf8(check.detail));
    written.set_remedy(ToUtf8(check.remedy));
  }
}

}  // namespace sandboxd
