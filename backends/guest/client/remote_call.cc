#include "backends/guest/client/remote_call.h"

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <memory>
#include <string_view>

#include "base/async/task_group.h"
#include "daemon/telemetry/span.h"

namespace sandboxd {
namespace {

// OK also if the call has ended meanwhile: its answer then says why.
Task<absl::Status> SendItems(CallStream& stream, Source<Frame>& items) {
  while (true) {
    CO_ASSIGN_OR_RETURN(std::optional<Frame> item, co_await items());
    const bool last = !item;
    if (last) item.emplace().kind = FrameKind::kEnd;
    if (!co_await stream.Send(*std::move(item)) || last) co_return absl::OkStatus();
  }
}

template <typename Enum>
bool Within(Enum value, Enum first, Enum last) {
  return value >= first && value <= last;
}

template <typename T>
bool AreSound(const std::vector<T>& values) {
  return std::ranges::all_of(values, [](const T& value) { return IsSound(value); });
}

Task<absl::StatusOr<Frame>> ExchangeFrames(GuestLink& link, Frame open, Sink<Frame> from_guest,
                                           Source<Frame> to_guest) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Multiplexer> multiplexer, co_await link.Connect());
  const std::unique_ptr<CallStream> stream = multiplexer->NewStream();
  co_await stream->Send(std::move(open));
  if (to_guest) {
    // A guest that has failed need not wait for the caller's next item to say so.
    const auto sent = co_await Until(stream->AwaitEnd(), SendItems(*stream, to_guest));
    CO_RETURN_IF_ERROR(sent.value_or(absl::OkStatus()));
  }
  while (true) {
    std::optional<Frame> frame = co_await stream->Receive();
    if (!frame) co_return co_await link.ExplainLoss(multiplexer);
    if (frame->kind == FrameKind::kReply) co_return *std::move(frame);
    if (frame->kind == FrameKind::kItem && from_guest) {
      CO_RETURN_IF_ERROR(co_await from_guest(*std::move(frame)));
      continue;
    }
    const std::optional<absl::Status> failure = DecodeFailure(*frame);
    co_return failure ? *failure : link.Distrust();
  }
}

// The calls that a caller waits for. The others keep house, and are left out of traces.
constexpr auto kTracedGuestCalls = std::to_array<std::pair<uint8_t, std::string_view>>({
    {DescribeCall::kNumber, "guest.describe"},
    {MeasureUsageCall::kNumber, "guest.measure_usage"},
    {AddEnvironmentCall::kNumber, "guest.add_environment"},
    {StartCall::kNumber, "guest.start"},
    {AttachCall::kNumber, "guest.attach"},
    {WriteInputCall::kNumber, "guest.write_input"},
    {ResizeCall::kNumber, "guest.resize"},
    {SignalCall::kNumber, "guest.signal"},
    {WaitCall::kNumber, "guest.wait"},
    {ListExecsCall::kNumber, "guest.list_execs"},
    {ReadFileCall::kNumber, "guest.read_file"},
    {WriteFileCall::kNumber, "guest.write_file"},
    {StatCall::kNumber, "guest.stat"},
    {ListDirectoryCall::kNumber, "guest.list_directory"},
    {MakeDirectoryCall::kNumber, "guest.make_directory"},
    {MoveCall::kNumber, "guest.move"},
    {RemoveCall::kNumber, "guest.remove"},
    {ChmodCall::kNumber, "guest.chmod"},
    {ReadTreeCall::kNumber, "guest.read_tree"},
    {WriteTreeCall::kNumber, "guest.write_tree"},
    {WatchCall::kNumber, "guest.watch"},
    {ConnectPortCall::kNumber, "guest.connect_port"},
    {ListeningPortsCall::kNumber, "guest.listening_ports"},
});

Task<absl::StatusOr<Frame>> InSpan(std::string_view name, Task<absl::StatusOr<Frame>> exchange) {
  TraceSpan span(SpanKind::kClient, name);
  span.Enter();
  absl::StatusOr<Frame> reply = co_await exchange;
  span.End(reply.status());
  co_return reply;
}

}  // namespace

Task<absl::StatusOr<Frame>> Exchange(GuestLink& link, Frame open, Sink<Frame> from_guest,
                                     Source<Frame> to_guest) {
  const uint8_t call = open.call;
  auto exchange = ExchangeFrames(link, std::move(open), std::move(from_guest), std::move(to_guest));
  if (Tracer::Get() == nullptr) return exchange;
  for (const auto& [number, name] : kTracedGuestCalls) {
    if (number == call) return InSpan(name, std::move(exchange));
  }
  return exchange;
}

Task<absl::Status> remote_call_internal::AwaitStatus(Task<absl::StatusOr<Frame>> exchange) {
  co_return (co_await exchange).status();
}

bool IsSound(const ExecInfo& info) {
  if (!info.result) return true;
  const ExecResult& result = *info.result;
  return Within(result.outcome, Outcome::kExited, Outcome::kFailedToStart) &&
         Within(result.start_failure, StartFailure::kNone, StartFailure::kNoResources) &&
         Within(result.exit_code, 0, 255) && Within(result.signal, 0, NSIG);
}

bool IsSound(const ExecPage& page) { return AreSound(page.execs); }

bool IsSound(const Output& output) {
  return Within(output.stream, OutputStream::kStdout, OutputStream::kStderr) &&
         output.dropped_bytes <= output.offset;
}

bool IsSound(const FileInfo& info) {
  const auto is_path = [](const std::string& text) {
    return text.size() < PATH_MAX && text.find('\0') == std::string::npos;
  };
  return Within(info.type, FileType::kRegular, FileType::kDevice) && info.mode <= 07777 &&
         info.size <= INT64_MAX && is_path(info.name) && is_path(info.link_target);
}

bool IsSound(const DirectoryPage& page) {
  return AreSound(page.entries) && std::ranges::none_of(page.entries, [](const FileInfo& entry) {
           const std::string& name = entry.name;
           return name.empty() || name == "." || name == ".." ||
                  name.find('/') != std::string::npos;
         });
}

bool IsSound(const std::vector<FileChange>& changes) {
  return std::ranges::all_of(changes, [](const FileChange& change) {
    return Within(change.type, ChangeType::kCreated, ChangeType::kOverflow);
  });
}

}  // namespace sandboxd
