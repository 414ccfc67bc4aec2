// The pods that sandboxd makes, as data. They have no name yet.

#ifndef BACKENDS_KUBERNETES_POD_MANIFEST_H_
#define BACKENDS_KUBERNETES_POD_MANIFEST_H_

#include <string>
#include <string_view>

#include "backends/json/json.h"
#include "backends/kubernetes/kubernetes_settings.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::kubernetes {

inline constexpr std::string_view kGuestPath = "/.sandboxd/sandboxd-guest";
inline constexpr std::string_view kWorkspacePath = "/workspace";
inline constexpr std::string_view kTrustPath = "/run/trust";

// With `isolated`, the pod is under sandboxd's NetworkPolicy and asks its guest for names.
Json SandboxPod(const KubernetesSettings& settings, const std::string& image,
                const Resources& resources, bool isolated);

// A pod like a sandbox's that only runs `sandboxd-guest knock`. It goes on `node`, if that is set.
Json KnockingPod(const KubernetesSettings& settings, const std::string& address, uint16_t port,
                 const std::string& word, const std::string& node, bool isolated);

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_POD_MANIFEST_H_
