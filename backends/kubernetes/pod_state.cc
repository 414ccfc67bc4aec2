#include "backends/kubernetes/pod_state.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::kubernetes {
namespace {

// "REASON: MESSAGE" of a condition, a status or a container's state.
std::string Explanation(const Json& object) {
  constexpr size_t kMaxBytes = 1024;
  const std::string message = TextAt(object, "/message").substr(0, kMaxBytes);
  return Printable(absl::StrCat(TextAt(object, "/reason"), message.empty() ? "" : ": ", message));
}

// The item of `list` whose `key` is `value`, or null.
Json ItemWith(const Json& list, std::string_view key, std::string_view value) {
  for (const Json& item : list) {
    if (TextOfMember(item, key) == value) return item;
  }
  return {};
}

absl::Status ContainerFailure(const Json& container) {
  const Json& waiting = At(container, "/state/waiting");
  const std::string reason = TextAt(waiting, "/reason");
  // The kubelet's own limit on pulls passes.
  if (absl::StrContains(TextAt(waiting, "/message"), "QPS exceeded")) return absl::OkStatus();
  if (reason == "ErrImagePull" || reason == "ErrImageNeverPull" || reason == "InvalidImageName" ||
      reason == "RegistryUnavailable" || reason == "SignatureValidationFailed" ||
      reason == "ImagePullBackOff") {
    return Error(Reason::kPullFailed, "the node could not pull ",
                 Quoted(TextAt(container, "/image")), ": ", Explanation(waiting));
  }
  const Json& ended = At(container, "/state/terminated");
  const bool has_failed = !ended.is_null() && At(ended, "/exitCode") != 0;
  if (has_failed || reason == "CreateContainerConfigError" || reason == "CreateContainerError") {
    return Error(Reason::kBackendFailed, "the pod's container ", Quoted(TextAt(container, "/name")),
                 " failed: ", Explanation(has_failed ? ended : waiting));
  }
  return absl::OkStatus();
}

bool AnyContainerRuns(const Json& status) {
  return std::ranges::any_of(At(status, "/containerStatuses"), [](const Json& container) {
    return !At(container, "/state/running").is_null();
  });
}

std::optional<Ending> EndingOf(const Json& pod, const Json& terminated, bool has_stopped) {
  const Json& status = At(pod, "/status");
  const std::string reason = TextAt(status, "/reason");
  const bool is_deleted = !At(pod, "/metadata/deletionTimestamp").is_null();
  // A kubelet that stops a pod shows its containers as ended before it says why. So the pod's own
  // end is awaited, unless a sidecar keeps that from coming.
  const bool has_died_alone = !terminated.is_null() && AnyContainerRuns(status);
  if (!is_deleted && !has_stopped && !has_died_alone) return std::nullopt;
  if (reason == "DeadlineExceeded") {
    return Ending{EndReason::kLeaseExpired, "its pod reached the backend's max_lifetime"};
  }
  const Json disruption = ItemWith(At(status, "/conditions"), "type", "DisruptionTarget");
  if (reason == "Evicted" || TextAt(disruption, "/status") == "True") {
    return Ending{EndReason::kEvicted,
                  "its pod was evicted: " + Explanation(reason == "Evicted" ? status : disruption)};
  }
  if (is_deleted) return Ending{EndReason::kLost, "its pod was deleted"};
  if (TextAt(terminated, "/reason") == "OOMKilled") {
    return Ending{EndReason::kGuestDied, "its container ran out of memory"};
  }
  if (terminated.is_null() || !reason.empty()) {
    return Ending{EndReason::kLost, "its pod failed: " + Explanation(status)};
  }
  return Ending{EndReason::kGuestDied, "its guest process died: " + Explanation(terminated)};
}

absl::Status FailureToStart(const Json& status, const std::optional<Ending>& ending) {
  for (const char* const kind : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : MemberOf(status, kind)) {
      if (absl::Status failure = ContainerFailure(container); !failure.ok()) {
        // One that the cluster has stopped is not to blame.
        if (!ending || TextAt(status, "/reason").empty()) return failure;
      }
    }
  }
  if (!ending) return absl::OkStatus();
  // A node that has no room after all says so with a reason such as OutOfmemory.
  const bool is_full =
      ending->reason == EndReason::kEvicted || TextAt(status, "/reason").starts_with("OutOf");
  return Error(is_full ? Reason::kBackendFull : Reason::kBackendFailed,
               "the sandbox did not start: ", ending->message);
}

}  // namespace

PodState PodState::Of(const Json& pod) {
  const Json& status = At(pod, "/status");
  const std::string phase = TextAt(status, "/phase");
  const Json container = ItemWith(At(status, "/containerStatuses"), "name", kSandboxContainer);
  const Json& terminated = At(container, "/state/terminated");
  PodState state = {
      .uid = TextAt(pod, "/metadata/uid"),
      .node = TextAt(pod, "/spec/nodeName"),
      .waiting_for = Explanation(At(container, "/state/waiting")),
      .has_started = !At(container, "/state/running").is_null() || !terminated.is_null(),
      .has_stopped = phase == "Succeeded" || phase == "Failed",
  };
  const Json scheduled = ItemWith(At(status, "/conditions"), "type", "PodScheduled");
  if (TextAt(scheduled, "/reason") == "Unschedulable") {
    state.unschedulable = Printable(TextAt(scheduled, "/message"));
  }
  if (state.node.empty()) state.waiting_for = "it has no node";
  if (const Json& code = At(terminated, "/exitCode"); code.is_number_integer()) {
    state.exit_code = code.get<int>();
  }
  state.ending = EndingOf(pod, terminated, state.has_stopped);
  state.start_failure = FailureToStart(status, state.ending);
  return state;
}

}  // namespace sandboxd::kubernetes
