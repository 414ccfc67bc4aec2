#include "backends/guest/client/guest_processes.h"

#include <utility>

#include "backends/guest/client/remote_call.h"

namespace sandboxd {
namespace {

// Makes a call whose items are a command and then its output.
template <typename Call>
Task<absl::StatusOr<ExecInfo>> Follow(GuestLink& link, Call call, Sink<ExecEvent> reader) {
  bool started = false;
  const auto pass_on = [&](Frame item) -> Task<absl::Status> {
    if (!std::exchange(started, true)) {
      CO_ASSIGN_OR_RETURN(ExecInfo info, DecodeFromGuest<ExecInfo>(link, item));
      co_return co_await reader(std::move(info));
    }
    CO_ASSIGN_OR_RETURN(Output output, DecodeFromGuest<Output>(link, item));
    if (item.body.size() > kMaxOutputChunkBytes || output.offset > INT64_MAX) {
      co_return link.Distrust();
    }
    output.data = std::move(item.body);
    co_return co_await reader(std::move(output));
  };
  auto following = CallGuest(link, std::exchange(call, {}), pass_on);
  CO_ASSIGN_OR_RETURN(ExecInfo finished, co_await following);
  if (!started || !finished.result) co_return link.Distrust();
  co_return finished;
}

}  // namespace

Task<absl::StatusOr<ExecInfo>> GuestProcesses::Start(Command command) {
  return CallGuest(link_, StartCall{std::move(command), /*attach=*/false});
}

Task<absl::StatusOr<ExecInfo>> GuestProcesses::StartAttached(Command command,
                                                             Sink<ExecEvent> reader) {
  return Follow(link_, StartCall{std::move(command), /*attach=*/true}, std::move(reader));
}

Task<absl::StatusOr<ExecInfo>> GuestProcesses::Attach(std::string id, OutputOffsets from,
                                                      Sink<ExecEvent> reader) {
  return Follow(link_, AttachCall{std::move(id), from}, std::move(reader));
}

Task<absl::StatusOr<uint64_t>> GuestProcesses::WriteInput(std::string id, Input input) {
  return CallGuest(link_, WriteInputCall{std::move(id), std::move(input)});
}

Task<absl::Status> GuestProcesses::Resize(std::string id, TerminalSize size) {
  return CallGuest(link_, ResizeCall{std::move(id), size});
}

Task<absl::Status> GuestProcesses::Signal(std::string id, SignalOptions options) {
  return CallGuest(link_, SignalCall{std::move(id), options});
}

Task<absl::StatusOr<ExecInfo>> GuestProcesses::Wait(
    std::string id, std::optional<std::chrono::nanoseconds> timeout) {
  const WaitCall call = {std::move(id), timeout};
  CO_ASSIGN_OR_RETURN(ExecInfo info, co_await CallGuest(link_, call));
  if (!timeout && !info.result) co_return link_.Distrust();
  co_return info;
}

Task<absl::StatusOr<ExecPage>> GuestProcesses::List(ExecQuery query) {
  const ListExecsCall call = {query};
  CO_ASSIGN_OR_RETURN(ExecPage page, co_await CallGuest(link_, call));
  if (page.execs.size() > query.limit) co_return link_.Distrust();
  co_return page;
}

}  // namespace sandboxd
