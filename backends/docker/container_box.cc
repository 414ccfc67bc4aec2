#include "backends/docker/container_box.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "backends/docker/containers.h"
#include "backends/docker/stdio_stream.h"
#include "backends/docker/volumes.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::docker {
namespace {

// How often a paused container that has no channel is looked at.
constexpr std::chrono::seconds kLookAtFrozenEvery{10};
constexpr int kKilledCode = 128 + SIGKILL;

class ContainerBox : public Box {
 public:
  ContainerBox(Engine& engine, std::string native_id, std::unique_ptr<Channel> attached,
               std::shared_ptr<Frost> frost, bool measures_disk)
      : engine_(engine),
        native_id_(std::move(native_id)),
        attached_(std::move(attached)),
        frost_(std::move(frost)),
        measures_disk_(measures_disk) {}

  Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() override {
    if (attached_) co_return MakeStdioStream(std::move(attached_), complaint_);
    absl::StatusOr<std::unique_ptr<Channel>> relay = co_await StartRelay();
    if (relay.ok()) co_return MakeStdioStream(*std::move(relay), std::make_shared<std::string>());
    if (RefusalOf(relay.status()) == 0) co_return relay.status();
    const absl::StatusOr<Json> found =
        co_await engine_.Call("GET", ContainerPath(native_id_, "/json"));
    if (RefusalOf(found.status()) != kNotFound) {
      CO_RETURN_IF_ERROR(found);
      if (At<bool>(*found, "/State/Running") || At<bool>(*found, "/State/Paused")) {
        if (frost_->frozen)
          co_await WithTimeout(kLookAtFrozenEvery, NextNotification(frost_->thawed));
        co_return relay.status();
      }
      last_state_ = At<Json>(*found, "/State");
    }
    co_return Error(Reason::kSandboxEnded, "its container does not run");
  }

  Task<Ending> ExplainEnd(Ending guess) override {
    const auto status = At<std::string>(last_state_, "/Status");
    if (last_state_.is_null() || status == "removing" || status == "dead") {
      co_return Ending{EndReason::kLost, "its container was removed from the engine"};
    }
    const int code = At<int>(last_state_, "/ExitCode");
    if (code == kKilledCode && At<bool>(last_state_, "/OOMKilled")) {
      co_return Ending{EndReason::kGuestDied,
                       "its container was killed, and had run out of memory"};
    }
    absl::StrAppend(&guess.message, ": its container stopped with exit code ", code);
    if (!complaint_->empty()) {
      absl::StrAppend(&guess.message, ", saying ", Quoted(absl::StripAsciiWhitespace(*complaint_)));
    }
    co_return guess;
  }

  Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) override {
    if (!measures_disk_) co_return reported;
    CO_ASSIGN_OR_RETURN(const Json found,
                        co_await engine_.Call("GET", ContainerPath(native_id_, "/json?size=1")));
    reported.disk_bytes = std::max<int64_t>(At<int64_t>(found, "/SizeRw"), 0);
    co_return reported;
  }

  bool HasOwnNetwork() const override { return true; }
  bool IsFrozen() const override { return frost_->frozen; }

 private:
  Task<absl::StatusOr<std::unique_ptr<Channel>>> StartRelay() {
    const Json command = {{"Cmd", Json::array({kGuestPath, "relay"})},
                          {"User", "0:0"},
                          {"WorkingDir", "/"},
                          {"AttachStdin", true},
                          {"AttachStdout", true},
                          {"AttachStderr", true}};
    CO_ASSIGN_OR_RETURN(const Json exec,
                        co_await engine_.Post(ContainerPath(native_id_, "/exec"), command));
    const std::string start = "/exec/" + http::Escape(At<std::string>(exec, "/Id")) + "/start";
    const Json attached = {{"Detach", false}, {"Tty", false}};
    co_return co_await engine_.Hijack(start, attached);
  }

  Engine& engine_;
  const std::string native_id_;
  std::unique_ptr<Channel> attached_;
  const std::shared_ptr<Frost> frost_;
  const bool measures_disk_;
  const std::shared_ptr<std::string> complaint_ = std::make_shared<std::string>();
  Json last_state_;  // Null if it was gone.
};

}  // namespace

std::unique_ptr<Box> MakeContainerBox(Engine& engine, std::string native_id,
                                      std::unique_ptr<Channel> attached,
                                      std::shared_ptr<Frost> frost, bool measures_disk) {
  return std::make_unique<ContainerBox>(engine, std::move(native_id), std::move(attached),
                                        std::move(frost), measures_disk);
}

}  // namespace sandboxd::docker
