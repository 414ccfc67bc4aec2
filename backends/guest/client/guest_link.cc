#include "backends/guest/client/guest_link.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kConnectPatience{30};
constexpr seconds kVerdictPatience{5};
// With calls open, a guest that is silent this long is asked to speak, and has kAnswerPatience to.
constexpr seconds kSilenceBeforePing{15};
constexpr seconds kAnswerPatience{45};
constexpr milliseconds kLongestRedialPause{5000};
constexpr std::string_view kChannelClosed = "the channel to its guest closed";
constexpr std::string_view kGuestIsSilent = "its guest does not answer";

// With any other, a guest could have a caller blame its token, the rules or the daemon.
bool GuestMayGive(Reason reason) {
  using enum Reason;
  constexpr std::array kGeneral = {kInvalidArgument,   kInternal,         kLimitReached,
                                   kRequestIdReused,   kOffsetOutOfRange, kBackendFailed,
                                   kCapabilityMissing, kPortNotListening};
  const bool of_commands_or_files = reason >= kExecNotFound && reason < kUnauthenticated;
  return of_commands_or_files ? CodeOf(reason) != absl::StatusCode::kUnknown
                              : std::ranges::find(kGeneral, reason) != kGeneral.end();
}

Task<std::optional<Frame>> AskForDescription(Multiplexer& multiplexer) {
  const std::unique_ptr<CallStream> stream = multiplexer.NewStream();
  co_await stream->Send({FrameKind::kOpen, Encode(DescribeCall()), "", DescribeCall::kNumber});
  co_return co_await stream->Receive();
}

}  // namespace

std::string SetupOf(const GuestConfig& config) {
  return std::string(kSetupMagic) + Encode(Encode(config));
}

std::optional<absl::Status> DecodeFailure(const Frame& frame) {
  constexpr size_t kMaxMessageBytes = 2048;
  const std::optional<Failure> failure = Decode<Failure>(frame.head);
  if (frame.kind != FrameKind::kFailure || !failure) return std::nullopt;
  if (!GuestMayGive(failure->reason)) return std::nullopt;
  return MakeError(failure->reason, Printable(failure->message.substr(0, kMaxMessageBytes)));
}

GuestLink::GuestLink(Box& box, std::string key, std::string boot_id, std::string setup,
                     GuestAge age)
    : box_(box),
      key_(std::move(key)),
      setup_(std::move(setup)),
      description_{.boot_id = std::move(boot_id)},
      was_running_(age == GuestAge::kNew) {
  tasks_.Spawn(Maintain());
}

Task<absl::StatusOr<std::shared_ptr<Multiplexer>>> GuestLink::Connect() {
  if (!multiplexer_) co_await WithTimeout(kConnectPatience, AwaitChange(nullptr));
  if (ending_) co_return ended_error_;
  if (!multiplexer_) {
    co_return Error(Reason::kSandboxUnreachable, "cannot reach the sandbox: ", last_problem_);
  }
  used_.NotifyAll();
  co_return multiplexer_;
}

void GuestLink::ExpectSuccessor(GuestConfig config) {
  config.key = key_;
  config.boot_id = description_.boot_id;
  setup_ = SetupOf(config);
}

Task<absl::Status> GuestLink::ExplainLoss(std::shared_ptr<Multiplexer> lost) {
  co_await WithTimeout(kVerdictPatience, AwaitChange(std::move(lost)));
  if (ending_) co_return ended_error_;
  co_return Error(Reason::kSandboxUnreachable, "the call was cut off from the sandbox (",
                  last_problem_, "); its commands may still be running");
}

absl::Status GuestLink::Distrust() {
  End(EndReason::kGuestDied, "its guest broke the protocol");
  return ended_error_;
}

Task<Ending> GuestLink::AwaitEnding() {
  while (!ending_) co_await changed_.Wait();
  co_return *ending_;
}

Task<> GuestLink::AwaitChange(std::shared_ptr<Multiplexer> from) {
  while (!ending_ && (!multiplexer_ || multiplexer_ == from)) co_await changed_.Wait();
}

Task<> GuestLink::Maintain() {
  milliseconds pause{1};
  while (!ending_) {
    const auto began = std::chrono::steady_clock::now();
    absl::StatusOr<std::unique_ptr<Channel>> channel = co_await box_.Dial();
    if (channel.ok()) {
      // A guest that is stopped still takes dials.
      if (last_problem_ != kGuestIsSilent) last_problem_ = kChannelClosed;
      co_await Converse(*std::move(channel));
      multiplexer_.reset();
    } else if (ReasonOf(channel.status()) != Reason::kSandboxEnded) {
      last_problem_ = channel.status().message();
    } else {
      Ending ending = {EndReason::kLost, "it was gone when the daemon came back"};
      if (was_running_) ending = {EndReason::kGuestDied, "its guest process died"};
      ending = co_await box_.ExplainEnd(ending);
      End(ending.reason, std::move(ending.message));
    }
    const bool lasted = std::chrono::steady_clock::now() - began > kLongestRedialPause;
    pause = lasted ? milliseconds(1) : std::min(2 * pause, kLongestRedialPause);
    co_await Sleep(pause);
  }
}

Task<> GuestLink::Converse(std::unique_ptr<Channel> channel) {
  const std::array<std::string_view, 3> proof = {setup_, kDialMagic, key_};
  if (!co_await channel->Write(proof)) co_return;
  const auto multiplexer = std::make_shared<Multiplexer>(std::move(channel), nullptr);
  const auto closure = co_await Until(Supervise(multiplexer), multiplexer->Run());
  if (closure == Multiplexer::Closure::kProtocolBroken) Distrust().IgnoreError();
}

// Returns when the channel should be given up.
Task<> GuestLink::Supervise(std::shared_ptr<Multiplexer> multiplexer) {
  std::optional<bool> well = co_await WithTimeout(kAnswerPatience, Greet(*multiplexer));
  if (well == true) {
    multiplexer_ = multiplexer;
    last_problem_ = kChannelClosed;
    was_running_ = true;
    setup_ = std::string();
    changed_.NotifyAll();
  }
  while (well == true && !ending_) {
    if (multiplexer->open_streams() == 0) co_await used_.Wait();
    const uint64_t heard = multiplexer->frames_received();
    co_await Sleep(kSilenceBeforePing);
    if (multiplexer->frames_received() != heard || multiplexer->open_streams() == 0 ||
        box_.IsHeld())
      continue;
    well = co_await WithTimeout(kAnswerPatience, Greet(*multiplexer));
  }
  if (!well) last_problem_ = kGuestIsSilent;
}

Task<bool> GuestLink::Greet(Multiplexer& multiplexer) {
  const std::optional<Frame> answer = co_await AskForDescription(multiplexer);
  if (!answer) co_return false;
  std::optional<GuestDescription> description;
  if (answer->kind == FrameKind::kReply) description = Decode<GuestDescription>(answer->head);
  if (const std::optional<absl::Status> failure = DecodeFailure(*answer)) {
    End(EndReason::kGuestDied, std::string(failure->message()), *failure);
  } else if (!description || description->boot_id.empty()) {
    Distrust().IgnoreError();
  } else if (!description_.boot_id.empty() && description->boot_id != description_.boot_id) {
    End(EndReason::kLost, "the backend has replaced it with a new one");
  } else {
    description_ = *std::move(description);
  }
  co_return !ending_;
}

void GuestLink::End(EndReason reason, std::string message, absl::Status error) {
  if (ending_) return;
  ended_error_ = error.ok() ? Error(Reason::kSandboxEnded, "the sandbox has ended: ", message)
                            : std::move(error);
  ending_ = {reason, std::move(message)};
  changed_.NotifyAll();
}

}  // namespace sandboxd
