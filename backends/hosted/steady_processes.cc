#include "backends/hosted/steady_processes.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/guest/client/guest_processes.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

// Decides whether one call goes on after each loss of the channel.
class Rejoiner {
 public:
  Rejoiner(Site& site, GuestLink& link) : site_(site), link_(link) {}
  Rejoiner(const Rejoiner&) = delete;
  Rejoiner& operator=(const Rejoiner&) = delete;
  ~Rejoiner() { site_.command_calls -= is_admitted_ ? 1 : 0; }

  // A start that is repeated joins its command only while the guest remembers that.
  bool may_start_again() const { return Clock::now() - began_ < kFinishedCommandLifetime / 2; }

  void NoteProgress() { losses_ = 0; }

  // Waits for a channel. The call fails, as it would elsewhere, if there is none in good time.
  Task<absl::Status> AwaitChannel() {
    while (true) {
      if (site_.frozen || site_.bars_commands) {
        if (co_await Until(site_.AwaitAdmission(), link_.AwaitEnding())) {
          co_return (co_await link_.Connect()).status();
        }
      }
      if (!std::exchange(is_admitted_, true)) ++site_.command_calls;
      const uint64_t freezes = site_.freezes;
      const absl::Status connected = (co_await link_.Connect()).status();
      attempted_ = Clock::now();
      if (site_.freezes == freezes) co_return connected;
    }
  }

  bool GoesOnAfter(const absl::Status& outcome) {
    constexpr int kMaxLossesInARow = 8;
    if (Clock::now() - attempted_ > std::chrono::seconds(30) ||
        std::exchange(freezes_, site_.freezes) != site_.freezes) {
      NoteProgress();
    }
    return ReasonOf(outcome) == Reason::kSandboxUnreachable && ++losses_ <= kMaxLossesInARow;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Site& site_;
  GuestLink& link_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point attempted_ = began_;
  uint64_t freezes_ = site_.freezes;
  int losses_ = 0;
  bool is_admitted_ = false;
};

class SteadyProcesses : public GuestProcesses {
 public:
  SteadyProcesses(Site& site, GuestLink& link) : GuestProcesses(link), site_(site), link_(link) {}

  Task<absl::StatusOr<ExecInfo>> Start(Command command) override {
    Rejoiner rejoiner(site_, link_);
    CO_RETURN_IF_ERROR(co_await rejoiner.AwaitChannel());
    while (true) {
      absl::StatusOr<ExecInfo> info = co_await GuestProcesses::Start(command);
      if (!rejoiner.GoesOnAfter(info.status())) co_return info;
      CO_RETURN_IF_ERROR(co_await rejoiner.AwaitChannel());
      if (!rejoiner.may_start_again()) co_return info;
    }
  }

  Task<absl::StatusOr<ExecInfo>> StartAttached(Command command, Sink<ExecEvent> reader) override {
    std::string id = command.id;
    return Follow(std::move(command), std::move(id), OutputOffsets(), std::move(reader));
  }

  Task<absl::StatusOr<ExecInfo>> Attach(std::string id, OutputOffsets from,
                                        Sink<ExecEvent> reader) override {
    return Follow(std::nullopt, std::move(id), from, std::move(reader));
  }

  Task<absl::StatusOr<ExecInfo>> Wait(std::string id,
                                      std::optional<std::chrono::nanoseconds> timeout) override {
    const auto began = std::chrono::steady_clock::now();
    Rejoiner rejoiner(site_, link_);
    std::optional<std::chrono::nanoseconds> left = timeout;
    while (true) {
      CO_RETURN_IF_ERROR(co_await rejoiner.AwaitChannel());
      absl::StatusOr<ExecInfo> info = co_await GuestProcesses::Wait(id, left);
      if (!rejoiner.GoesOnAfter(info.status())) co_return info;
      if (timeout) left = *timeout - std::min(*timeout, std::chrono::steady_clock::now() - began);
    }
  }

 private:
  Task<absl::StatusOr<ExecInfo>> Follow(std::optional<Command> unstarted, std::string id,
                                        OutputOffsets next, Sink<ExecEvent> reader) {
    Rejoiner rejoiner(site_, link_);
    bool introduced = false;
    absl::Status taken;
    const Sink<ExecEvent> pass_on = [&](ExecEvent event) -> Task<absl::Status> {
      if (const auto* const output = std::get_if<Output>(&event)) {
        (output->stream == OutputStream::kStdout ? next.stdout_offset : next.stderr_offset) =
            output->offset + output->data.size();
        rejoiner.NoteProgress();
      } else if (std::exchange(introduced, true)) {
        co_return absl::OkStatus();
      }
      unstarted.reset();
      taken = co_await reader(std::move(event));
      co_return taken;
    };
    CO_RETURN_IF_ERROR(co_await rejoiner.AwaitChannel());
    while (true) {
      auto following = unstarted ? GuestProcesses::StartAttached(*unstarted, pass_on)
                                 : GuestProcesses::Attach(id, next, pass_on);
      absl::StatusOr<ExecInfo> info = co_await following;
      if (!taken.ok() || !rejoiner.GoesOnAfter(info.status())) co_return info;
      CO_RETURN_IF_ERROR(co_await rejoiner.AwaitChannel());
      if (unstarted && !rejoiner.may_start_again()) co_return info;
    }
  }

  Site& site_;
  GuestLink& link_;
};

}  // namespace

std::unique_ptr<Processes> MakeSteadyProcesses(Site& site, GuestLink& link) {
  return std::make_unique<SteadyProcesses>(site, link);
}

}  // namespace sandboxd::hosted
