#include "backends/kubernetes/pod_watch.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::kubernetes {
namespace {

// The server ends each watch after this long, so one that lasts much longer has been cut.
constexpr std::chrono::seconds kWatchLength{120};

}  // namespace

Task<absl::Status> PodWatch::Start() {
  if (!tasks_.empty()) co_return absl::OkStatus();
  CO_RETURN_IF_ERROR(co_await Relist());
  tasks_.Spawn(Maintain());
  co_return absl::OkStatus();
}

std::shared_ptr<WatchedPod> PodWatch::Follow(const std::string& name) {
  std::shared_ptr<WatchedPod>& pod = pods_[name];
  if (!pod) pod = std::make_shared<WatchedPod>();
  return pod;
}

void PodWatch::Forget(const std::string& name) {
  const auto entry = pods_.extract(name);
  if (entry.empty()) return;
  PodState& state = entry.mapped()->state;
  state.has_stopped = true;
  if (!state.ending) state.ending = {EndReason::kLost, "its pod was deleted"};
  state.start_failure.Update(Error(Reason::kBackendFailed, "its pod was deleted as it started"));
  entry.mapped()->changed.NotifyAll();
}

Task<absl::Status> PodWatch::Relist() {
  // One that is made from here on may be too new for the list.
  std::set<std::string> missing;
  for (const auto& [name, pod] : pods_) {
    if (pod->has_existed) missing.insert(name);
  }
  CO_ASSIGN_OR_RETURN(const Json list, co_await api_.List(path_, selector_));
  for (const Json& pod : At(list, "/items")) {
    Update(pod);
    missing.erase(TextAt(pod, "/metadata/name"));
  }
  for (const std::string& name : missing) Forget(name);
  version_ = TextAt(list, "/metadata/resourceVersion");
  co_return absl::OkStatus();
}

Task<> PodWatch::Maintain() {
  constexpr std::chrono::milliseconds kShortestPause{50};
  constexpr std::chrono::milliseconds kLongestPause{5000};
  std::chrono::milliseconds pause = kShortestPause;
  for (absl::Status last;;) {
    const auto began = std::chrono::steady_clock::now();
    absl::Status status;
    if (version_.empty()) status = co_await Relist();
    if (status.ok()) {
      status = (co_await WithTimeout(kWatchLength * 5 / 4, WatchOnce())).value_or(absl::OkStatus());
    }
    if (!status.ok() && last.ok()) {
      Log(LogLevel::kWarning, "the watch on pods failed, and will be tried again",
          {{"error", status.message()}});
    }
    last = status;
    const bool lasted = std::chrono::steady_clock::now() - began > kLongestPause;
    pause = lasted ? kShortestPause : std::min(2 * pause, kLongestPause);
    co_await Sleep(pause);
  }
}

Task<absl::Status> PodWatch::WatchOnce() {
  const std::string target =
      path_ + http::Query({{"watch", "true"},
                           {"labelSelector", selector_},
                           {"resourceVersion", version_},
                           {"allowWatchBookmarks", "true"},
                           {"timeoutSeconds", std::to_string(kWatchLength.count())}});
  CO_ASSIGN_OR_RETURN(const auto stream, co_await api_.Watch(target));
  Reply refusal = {.status = stream->head().status};
  while (refusal.succeeded()) {
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> line, co_await stream->ReadLine());
    if (!line) co_return absl::OkStatus();
    const Json event = ParseJson(*line);
    const std::string type = TextAt(event, "/type");
    const Json& object = At(event, "/object");
    version_ = TextAt(object, "/metadata/resourceVersion");
    if (type == "ERROR" || version_.empty()) {
      version_.clear();
      refusal.status = At(object, "/code") == 410 ? 410 : 500;
      refusal.body = object;
    } else if (type != "BOOKMARK") {
      Update(object);
      if (type == "DELETED") Forget(TextAt(object, "/metadata/name"));
    }
  }
  if (refusal.status != 410) co_return refusal.Check("watch pods");
  version_.clear();
  co_return absl::OkStatus();
}

void PodWatch::Update(const Json& pod) {
  const std::string name = TextAt(pod, "/metadata/name");
  PodState state = PodState::Of(pod);
  if (const std::string known = Follow(name)->state.uid; !known.empty() && known != state.uid) {
    Forget(name);
  }
  const std::shared_ptr<WatchedPod> watched = Follow(name);
  if (watched->state.ending) state.ending = std::move(watched->state.ending);
  watched->state = std::move(state);
  watched->has_existed = true;
  watched->changed.NotifyAll();
}

}  // namespace sandboxd::kubernetes
