#include "clients/cli/refusals.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "clients/cli/interrupts.h"
#include "clients/cli/io.h"
#include "clients/cli/rule_views.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMaxKinds = 10;
constexpr absl::Duration kLastEventTime = absl::Seconds(5);
constexpr absl::Duration kStragglerTime = absl::Milliseconds(100);

}  // namespace

void Refusals::Watch(const client::Client& client, const v1::Sandbox& sandbox,
                     const std::stop_token& interrupted) {
  if (sandbox.network().mode() < v1::NETWORK_MODE_ALLOWLIST) return;
  v1::WatchEventsRequest request;
  request.set_sandbox_id(sandbox.id());
  thread_ = std::jthread([this, client, request](const std::stop_token& stop) {
    failure_ = client.WithStop(stop).WatchEvents(request, [&](const v1::WatchEventsResponse& step) {
      in_place_.request_stop();
      if (step.event().has_refusal()) Count(step.event());
      return step.event().type() == v1::EVENT_TYPE_ENDED ? absl::CancelledError()
                                                         : absl::OkStatus();
    });
    in_place_.request_stop();
    done_.request_stop();
  });
  AwaitEither(in_place_.get_token(), interrupted);
}

void Refusals::Count(const v1::Event& event) {
  others_ += event.refusal().skipped();
  unlisted_ |= absl::StrContains(event.refusal().rule(), "allowlist");
  std::string line = DescribeRefusal(event);
  if (const auto known = std::ranges::find(kinds_, line, &Kind::line); known != kinds_.end()) {
    ++known->count;
  } else if (kinds_.size() < kMaxKinds) {
    kinds_.push_back({std::move(line), 1});
  } else {
    ++others_;
  }
}

void Refusals::Report(bool lives_on) {
  if (!thread_.joinable()) return;
  AwaitStop(done_.get_token(), lives_on ? kStragglerTime : kLastEventTime);
  thread_.request_stop();
  thread_.join();
  for (const Kind& kind : kinds_) {
    Warn(absl::StrCat("egress refused: ", kind.line,
                      kind.count > 1 ? absl::StrCat(", ", kind.count, " times") : ""));
  }
  if (others_ > 0) Warn(absl::StrCat("egress refused: ", others_, " more"));
  if (unlisted_) Warn("to let it through, add --allow HOST:PORT, or a preset such as --allow pypi");
  if (!failure_.ok() && !absl::IsCancelled(failure_)) {
    Warn(absl::StrCat("cannot tell what egress was refused: ", failure_.message()));
  }
}

}  // namespace sandboxd::cli
