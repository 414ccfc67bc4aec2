#ifndef BACKENDS_KUBERNETES_KUBERNETES_SETTINGS_H_
#define BACKENDS_KUBERNETES_KUBERNETES_SETTINGS_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "backends/json/json.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/core/settings.h"

namespace sandboxd::kubernetes {

// How the daemon comes to know that the cluster enforces NetworkPolicy.
enum class PolicyMode : uint8_t { kProbe, kVouched, kOff };

// docs/kubernetes.md says what each means.
struct KubernetesSettings {
  static absl::StatusOr<KubernetesSettings> Read(Settings& table);

  std::filesystem::path kubeconfig;
  std::string context;
  std::string name_space;

  std::string image;
  std::string guest_image;
  Json pod_template;  // From ReadPodTemplate.
  std::string runtime_class;
  IsolationTier tier = IsolationTier::kContainer;
  std::string gpu_resource;
  int reserve_percent = 100;

  std::chrono::nanoseconds max_lifetime = std::chrono::hours(7 * 24);
  std::chrono::nanoseconds schedule_timeout = std::chrono::seconds(30);
  std::chrono::nanoseconds start_timeout = std::chrono::minutes(5);

  PolicyMode network_policy = PolicyMode::kProbe;
  std::string canary_address;
  uint16_t canary_port = 0;
};

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_KUBERNETES_SETTINGS_H_
