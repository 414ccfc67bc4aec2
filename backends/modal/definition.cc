#include "backends/modal/definition.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::modal {
namespace {

// The guest's relay is a command, and ends with the guest. So once a dead daemon's lease has run
// out, Modal finds the sandbox idle and ends it, long before its timeout.
constexpr uint32_t kIdleSeconds = 600;

uint32_t Saturated(double number) { return static_cast<uint32_t>(std::min(number, 4e9)); }

}  // namespace

wire::OutboundPolicy BlockedBut(const std::vector<std::string>& hosts) {
  wire::OutboundPolicy policy;
  policy.mutable_tls_decryption();
  if (!hosts.empty()) {
    policy.add_routes()->mutable_tls()->mutable_domains()->Assign(hosts.begin(), hosts.end());
  }
  policy.add_routes()->mutable_any()->mutable_redirect()->mutable_block();
  return policy;
}

absl::StatusOr<wire::Sandbox> Define(const hosted::Order& order, const Options& options) {
  ASSIGN_OR_RETURN(const std::string region, order.NativeName("region", options.region));
  ASSIGN_OR_RETURN(const std::string cloud, order.NativeName("cloud", ""));
  ASSIGN_OR_RETURN(const std::string gpu, order.NativeName("gpu", options.gpu));
  if (order.native.contains("gpu") && order.resources.gpus == 0) {
    return Error(Reason::kInvalidArgument, "native.gpu names a type; set resources.gpus too");
  }
  wire::Sandbox sandbox;
  sandbox.set_name(order.name);
  sandbox.set_runtime(options.runtime);
  sandbox.set_cloud_provider_str(cloud);
  if (!region.empty()) sandbox.mutable_scheduler_placement()->add_regions(region);
  sandbox.set_timeout_secs(Saturated(static_cast<double>(order.lifetime.count())));
  sandbox.set_idle_timeout_secs(kIdleSeconds);
  // The policy blocks it. The other way to do so would rule out any later policy.
  sandbox.mutable_network_access()->set_network_access_type(wire::Sandbox::NetworkAccess::OPEN);
  *sandbox.mutable_outbound_policy() = BlockedBut({});

  wire::Sandbox::Resources& resources = *sandbox.mutable_resources();
  resources.set_milli_cpu(Saturated(std::ceil(order.resources.cpus * 1000)));
  resources.set_milli_cpu_max(resources.milli_cpu());
  resources.set_memory_mb(
      Saturated(std::ceil(static_cast<double>(order.resources.memory_bytes) / (1U << 20U))));
  resources.set_memory_mb_max(resources.memory_mb());
  if (order.resources.gpus > 0) {
    resources.mutable_gpu_config()->set_count(order.resources.gpus);
    resources.mutable_gpu_config()->set_gpu_type(absl::AsciiStrToUpper(gpu));
  }
  for (const hosted::VolumeMount& wanted : order.mounts) {
    wire::Sandbox::VolumeMount& mount = *sandbox.add_volume_mounts();
    mount.set_volume_id(wanted.volume.native_id);
    mount.set_mount_path(wanted.path);
    mount.set_read_only(wanted.read_only);
    mount.set_allow_background_commits(true);
  }
  return sandbox;
}

}  // namespace sandboxd::modal
