#ifndef BACKENDS_KUBERNETES_POD_STATE_H_
#define BACKENDS_KUBERNETES_POD_STATE_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "backends/json/json.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::kubernetes {

// The container that runs the guest.
inline constexpr std::string_view kSandboxContainer = "sandbox";

// What a Pod object means for its sandbox.
struct PodState {
  static PodState Of(const Json& pod);

  std::string uid;
  std::string node;              // Empty until it is scheduled.
  std::string unschedulable;     // The scheduler's reasons, while it finds no node.
  std::string waiting_for;       // For people.
  bool has_started = false;      // Its sandbox container runs, or has run.
  std::optional<int> exit_code;  // Of that container.
  bool has_stopped = false;      // No container runs, or will.
  absl::Status start_failure;    // Why it will never start.
  std::optional<Ending> ending;  // Why it is of no more use.
};

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_POD_STATE_H_
