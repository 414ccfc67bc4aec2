#include "backends/guest/program/guest.h"

#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <utility>

#include "backends/guest/program/dial_opening.h"
#include "backends/guest/protocol/socket_channel.h"
#include "backends/system/descriptor_passing.h"
#include "backends/system/kernel_gaps.h"
#include "backends/system/process_table.h"
#include "backends/system/random.h"

namespace sandboxd {
namespace {

constexpr uint64_t kMaxUnprovenDials = 64;
constexpr std::chrono::milliseconds kOversleep{50};
constexpr std::chrono::seconds kGraceAfterPause{30};

Task<std::unique_ptr<Channel>> NextPassedChannel(Pollable& listener) {
  co_await listener.Readable();
  Result<std::map<int, UniqueFd>> passed = ReceiveDescriptors(listener.fd());
  if (!passed.ok() || passed->empty()) co_return nullptr;
  Result<std::unique_ptr<Channel>> channel = MakeSocketChannel(std::move(passed->begin()->second));
  co_return channel.ok() ? *std::move(channel) : nullptr;
}

Task<> Converse(std::shared_ptr<Multiplexer> multiplexer) { co_await multiplexer->Run(); }

Frame Failed(const Failure& failure) { return {FrameKind::kFailure, Encode(failure)}; }

template <typename Call, typename Server>
Task<Frame> Invoke(Server& server, CallStream& stream, Frame& open) {
  std::optional<Call> call = Decode<Call>(std::exchange(open.head, {}));
  if (!call) co_return Failed({Reason::kInternal, "the guest got a malformed request"});
  const auto serve = [&] {
    if constexpr (requires { server.Serve(Call(), stream); }) {
      return server.Serve(*std::move(call), stream);
    } else {
      return server.Serve(*std::move(call));
    }
  };
  const Result<typename Call::Reply> reply = co_await serve();
  co_return reply.ok() ? Frame{FrameKind::kReply, Encode(*reply)} : Failed(reply.status());
}

// Invokes the one of `Calls` that `open` names, if any.
template <typename... Calls, typename Server>
void Route(Server& server, CallStream& stream, Frame& open, std::optional<Task<Frame>>& answer) {
  const auto offer = [&]<typename Call> {
    if (open.call == Call::kNumber) answer.emplace(Invoke<Call>(server, stream, open));
  };
  (offer.template operator()<Calls>(), ...);
}

}  // namespace

Guest::Guest(GuestConfig config, Reaper& reaper, std::unique_ptr<Pollable> listener,
             const Result<>& furnished, GvisorOptions options)
    : config_(std::move(config)),
      boot_id_(config_.boot_id.empty() ? RandomHex(32) : config_.boot_id),
      listener_(std::move(listener)),
      dials_are_passed_(options.dials_are_passed),
      backstop_(std::chrono::steady_clock::now() + config_.backstop),
      defaults_(furnished.ok() ? Defaults::Establish(config_) : furnished.status()) {
  if (!defaults_.ok()) return;
  commands_.emplace(config_, *defaults_, reaper, options.memory_bytes);
  files_.emplace(*defaults_);
  if (!config_.trust_directory.empty()) network_.emplace(config_.trust_directory, *defaults_);
  if (network_) ports_.emplace(*network_);
}

Task<> Guest::Run(std::unique_ptr<Channel> first_dial) {
  if (first_dial) dials_.Spawn(Admit(std::move(first_dial)));
  dials_.Spawn(Accept());
  while (std::chrono::steady_clock::now() < backstop_) {
    co_await WithTimeout(backstop_ - std::chrono::steady_clock::now(),
                         NextNotification(backstop_moved_));
    // A pause freezes all of gVisor, and the later backstop that came with it is still unread.
    const auto now = std::chrono::steady_clock::now();
    if (now > backstop_ + kOversleep && RunsOnGvisor()) backstop_ = now + kGraceAfterPause;
  }
}

Task<> Guest::Accept() {
  const auto next = dials_are_passed_ ? NextPassedChannel : NextSocketChannel;
  while (true) {
    std::unique_ptr<Channel> channel = co_await next(*listener_);
    if (channel) dials_.Spawn(Admit(std::move(channel)));
  }
}

Task<> Guest::Admit(std::unique_ptr<Channel> channel) {
  // The oldest gives way, so that a workload which holds connections cannot keep the daemon out.
  const uint64_t last_tolerated = ++dials_seen_ + kMaxUnprovenDials;
  dialled_.NotifyAll();
  const auto crowded_out = [&]() -> Task<> {
    while (dials_seen_ < last_tolerated) co_await dialled_.Wait();
  };
  const std::optional<bool> proven = co_await Until(crowded_out(), Proves(*channel, config_.key));
  if (!proven.value_or(false)) co_return;
  // A dial displaces the one before, whose daemon may have gone without a word.
  connection_.Cancel();
  calls_.Cancel();
  connection_.Spawn(Converse(std::make_shared<Multiplexer>(
      std::move(channel), [this](std::unique_ptr<CallStream> stream, Frame open) {
        calls_.Spawn(Answer(std::move(stream), std::move(open)));
      })));
}

Task<> Guest::Answer(std::unique_ptr<CallStream> stream, Frame open) {
  const bool is_greeting = open.call == DescribeCall::kNumber;
  std::optional<Frame> answer =
      co_await Until(stream->AwaitEnd(), Dispatch(*stream, std::move(open)));
  if (answer) co_await stream->Send(*std::move(answer));
  if (!is_greeting || !commands_) co_return;
  // Once the answer is out, the guest would be idle while the daemon records the sandbox.
  co_await Yield();
  commands_->Prepare();
}

Task<Frame> Guest::Dispatch(CallStream& stream, Frame open) {
  if (!commands_ || !files_) co_return Failed(defaults_.status());
  std::optional<Task<Frame>> answer;
  Route<DescribeCall, SetBackstopCall, MeasureUsageCall, AddEnvironmentCall, ReadEnvironmentCall>(
      *this, stream, open, answer);
  Route<StartCall, AttachCall, WriteInputCall, ResizeCall, SignalCall, WaitCall, ListExecsCall>(
      *commands_, stream, open, answer);
  Route<ReadFileCall, WriteFileCall, StatCall, ListDirectoryCall, MakeDirectoryCall, MoveCall,
        RemoveCall, ChmodCall, ReadTreeCall, WriteTreeCall, WatchCall>(*files_, stream, open,
                                                                       answer);
  Route<HoldCall>(holds_, stream, open, answer);
  if (network_) {
    Route<OpenNetworkCall, CloseNetworkCall, CarryConnectionCall, NameBehindCall>(*network_, stream,
                                                                                  open, answer);
  }
  if (ports_) Route<ConnectPortCall, ListeningPortsCall>(*ports_, stream, open, answer);
  if (answer) co_return co_await *answer;
  co_return Failed({Reason::kCapabilityMissing, "this sandbox was made by an older sandboxd, and " +
                                                    ("lacks call " + std::to_string(open.call))});
}

Task<Result<GuestDescription>> Guest::Serve(DescribeCall /*call*/) {
  co_return GuestDescription{kGuestProtocolVersion, boot_id_, defaults_->account().name,
                             defaults_->working_directory()};
}

Task<Result<>> Guest::Serve(SetBackstopCall call) {
  backstop_ = std::chrono::steady_clock::now() + call.remaining;
  backstop_moved_.NotifyAll();
  co_return Ok();
}

Task<Result<>> Guest::Serve(AddEnvironmentCall call) {
  for (const auto& [name, value] : call.added) config_.environment[name] = value;
  defaults_->AddVariables(std::move(call.added));
  co_return Ok();
}

Task<Result<Environment>> Guest::Serve(ReadEnvironmentCall /*call*/) const {
  co_return config_.environment;
}

Task<Result<Usage>> Guest::Serve(MeasureUsageCall /*call*/) const {
  rusage reaped = {};
  getrusage(RUSAGE_CHILDREN, &reaped);
  Usage usage;
  for (const timeval& time : {reaped.ru_utime, reaped.ru_stime}) {
    usage.cpu_time += std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
  }
  const auto tick = std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  for (const ProcessStatus& process : ListDescendants(getpid())) {
    usage.cpu_time += tick * process.cpu_ticks;
    if (process.parent == getpid() && commands_->has_keepers()) continue;
    usage.memory_bytes += process.resident_pages * getpagesize();
    usage.processes += process.threads;
  }
  co_return usage;
}

}  // namespace sandboxd
