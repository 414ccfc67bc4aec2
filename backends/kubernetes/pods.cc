#include "backends/kubernetes/pods.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/kubernetes/exec_channel.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::kubernetes {
namespace {

constexpr std::string_view kOwnerLabel = "sandboxd/owner";
// Holds the pod's own name, which tells it from a copy.
constexpr std::string_view kIdLabel = "sandboxd/id";

Task<> UntilStopped(WatchedPod& pod) {
  while (!pod.state.has_stopped) co_await pod.changed.Wait();
}

Task<> UntilItExists(WatchedPod& pod) {
  while (!pod.has_existed) co_await pod.changed.Wait();
}

}  // namespace

Pods::Pods(ApiServer& api, const std::string& name_space, const std::string& instance,
           const std::string& backend)
    : api_(api),
      path_(absl::StrCat("/api/v1/namespaces/", http::Escape(name_space), "/pods")),
      owner_(absl::StrCat(backend, ".", instance)),
      watch_(api, path_, absl::StrCat(kOwnerLabel, "=", owner_)) {}

Json Pods::Claim(const std::string& name, Json manifest) const {
  Json& metadata = manifest["metadata"];
  metadata["name"] = name;
  metadata["labels"][kOwnerLabel] = owner_;
  metadata["labels"][kIdLabel] = name;
  return manifest;
}

Task<absl::Status> Pods::Rehearse(Json manifest) {
  manifest = Claim("sandboxd-rehearsal", std::move(manifest));
  CO_ASSIGN_OR_RETURN(const Reply reply,
                      co_await api_.Post(path_ + "?fieldValidation=Strict&dryRun=All", manifest));
  co_return reply.Check("make a pod");
}

Task<absl::StatusOr<std::shared_ptr<WatchedPod>>> Pods::Create(std::string name, Json manifest) {
  manifest = Claim(name, std::move(manifest));
  const std::shared_ptr<WatchedPod> pod = watch_.Follow(name);
  pod->may_land = true;
  CO_ASSIGN_OR_RETURN(const Reply made,
                      co_await api_.Post(path_ + "?fieldValidation=Strict", manifest));
  pod->may_land = made.status >= 500;
  if (TextAt(made.body, "/reason") == "AlreadyExists") {
    // The request was sent twice, because its first reply was lost.
    CO_ASSIGN_OR_RETURN(const Reply found, co_await api_.Get(absl::StrCat(path_, "/", name)));
    if (!IsOurs(found.body)) co_return made.Check("make the pod");
  } else {
    CO_RETURN_IF_ERROR(made.Check("make the pod"));
  }
  pod->has_existed = true;
  co_return pod;
}

std::shared_ptr<WatchedPod> Pods::Find(const std::string& name) {
  std::shared_ptr<WatchedPod> pod = watch_.Follow(name);
  if (!pod->has_existed) watch_.Forget(name);
  return pod;
}

Task<absl::StatusOr<std::unique_ptr<Channel>>> Pods::Exec(std::string name,
                                                          std::vector<std::string> argv,
                                                          bool with_stdin) {
  std::string target =
      absl::StrCat(path_, "/", name, "/exec?stdout=true&container=", kSandboxContainer,
                   with_stdin ? "&stdin=true" : "");
  for (const std::string& argument : argv) {
    absl::StrAppend(&target, "&command=", http::Escape(argument));
  }
  CO_ASSIGN_OR_RETURN(auto socket, co_await api_.Exec(std::move(target)));
  co_return MakeExecChannel(std::move(socket));
}

Task<absl::Status> Pods::Delete(std::string name) {
  constexpr std::chrono::minutes kStopPatience{1};
  const std::string target = absl::StrCat(path_, "/", http::Escape(name));
  const std::shared_ptr<WatchedPod> pod = watch_.Follow(name);
  CO_ASSIGN_OR_RETURN(Reply reply, co_await api_.Get(target));
  if (reply.status != 404) CO_RETURN_IF_ERROR(reply.Check("read the pod"));
  // Beyond this many, and after the wait, it is left to the next start.
  constexpr size_t kMaxAwaitedLandings = 4096;
  if (std::exchange(pod->may_land, false) && reply.status == 404 &&
      awaited_landings_ < kMaxAwaitedLandings) {
    tasks_.Spawn(DeleteIfItLands(std::move(name), pod));
    co_return absl::OkStatus();
  }
  const bool is_ours = IsOurs(reply.body);
  if (is_ours) {
    pod->has_existed = true;
    Json options;
    options["preconditions"]["uid"] = TextAt(reply.body, "/metadata/uid");
    CO_ASSIGN_OR_RETURN(reply, co_await api_.Delete(target, options));
  }
  // A conflict means that another pod has taken its name.
  if (!is_ours || reply.status == 404 || reply.status == 409) {
    watch_.Forget(name);
    co_return absl::OkStatus();
  }
  CO_RETURN_IF_ERROR(reply.Check("delete the pod"));
  // The watch may be behind, or have passed it already.
  if (const PodState last = PodState::Of(reply.body); last.has_stopped || last.node.empty()) {
    watch_.Forget(name);
  }
  if (co_await WithTimeout(kStopPatience, UntilStopped(*pod))) co_return absl::OkStatus();
  co_return Error(Reason::kBackendUnavailable, "the pod ", name,
                  " is marked for deletion, but its node has not said that it has stopped");
}

Task<> Pods::DeleteIfItLands(std::string name, std::shared_ptr<WatchedPod> pod) {
  constexpr std::chrono::minutes kLandingPatience{5};
  constexpr int kAttempts = 20;
  ++awaited_landings_;
  // The watch may be down, so the API server is asked in either case.
  co_await WithTimeout(kLandingPatience, UntilItExists(*pod));
  absl::Status status = co_await Delete(name);
  for (int attempt = 1; !status.ok() && attempt < kAttempts; ++attempt) {
    co_await Sleep(std::chrono::seconds(30));
    status = co_await Delete(name);
  }
  --awaited_landings_;
  if (status.ok()) co_return;
  Log(LogLevel::kWarning, "the pod of a failed create may stay until the next start",
      {{"pod", name}, {"error", status.message()}});
}

Task<absl::StatusOr<std::vector<std::string>>> Pods::List() {
  CO_ASSIGN_OR_RETURN(const Json list,
                      co_await api_.List(path_, absl::StrCat(kOwnerLabel, "=", owner_)));
  std::vector<std::string> names;
  for (const Json& pod : At(list, "/items")) {
    if (IsOurs(pod)) names.push_back(TextAt(pod, "/metadata/name"));
  }
  co_return names;
}

bool Pods::IsOurs(const Json& pod) const {
  const Json& labels = At(pod, "/metadata/labels");
  return TextOfMember(labels, kOwnerLabel) == owner_ &&
         TextOfMember(labels, kIdLabel) == TextAt(pod, "/metadata/name");
}

Task<absl::Status> AwaitStart(WatchedPod& pod, std::chrono::nanoseconds schedule_timeout,
                              std::chrono::nanoseconds start_timeout) {
  const auto began = std::chrono::steady_clock::now();
  const PodState& state = pod.state;
  while (state.start_failure.ok() && !state.has_started) {
    const std::chrono::nanoseconds patience =
        state.unschedulable.empty() ? start_timeout : std::min(schedule_timeout, start_timeout);
    const auto remaining = began + patience - std::chrono::steady_clock::now();
    if (remaining.count() > 0) {
      co_await WithTimeout(remaining, NextNotification(pod.changed));
    } else if (!state.unschedulable.empty()) {
      co_return Error(Reason::kUnschedulable, "no node can take the pod: ", state.unschedulable);
    } else {
      co_return Error(Reason::kBackendUnavailable, "the pod did not start within ",
                      FormatDuration(start_timeout), " (", state.waiting_for,
                      "); `kubectl get events` says why");
    }
  }
  co_return state.start_failure;
}

}  // namespace sandboxd::kubernetes
