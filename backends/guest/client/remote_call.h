// Calls on a guest. All that comes back is checked: a guest may have been taken over.

#ifndef BACKENDS_GUEST_CLIENT_REMOTE_CALL_H_
#define BACKENDS_GUEST_CLIENT_REMOTE_CALL_H_

#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/guest/client/guest_link.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"
#include "base/async/task.h"
#include "base/status_macros.h"
#include "daemon/core/stream.h"

namespace sandboxd {

// Sends `open`, and returns the reply. Items from the guest go to `from_guest`, and those of
// `to_guest` go to it; a call has at most one of the two.
Task<absl::StatusOr<Frame>> Exchange(GuestLink& link, Frame open, Sink<Frame> from_guest,
                                     Source<Frame> to_guest);

// Whether a value from a guest keeps the promises of core's ports.
bool IsSound(const ExecInfo& info);
bool IsSound(const ExecPage& page);
bool IsSound(const Output& output);
bool IsSound(const FileInfo& info);
bool IsSound(const DirectoryPage& page);
bool IsSound(const std::vector<FileChange>& changes);

template <typename T>
absl::StatusOr<T> DecodeFromGuest(GuestLink& link, const Frame& frame) {
  std::optional<T> value = Decode<T>(frame.head);
  if (!value) return link.Distrust();
  if constexpr (requires { IsSound(*value); }) {
    if (!IsSound(*value)) return link.Distrust();
  }
  return *std::move(value);
}

namespace remote_call_internal {

template <typename Reply>
Task<absl::StatusOr<Reply>> AwaitReply(GuestLink& link, Task<absl::StatusOr<Frame>> exchange) {
  CO_ASSIGN_OR_RETURN(const Frame reply, co_await exchange);
  co_return DecodeFromGuest<Reply>(link, reply);
}

Task<absl::Status> AwaitStatus(Task<absl::StatusOr<Frame>> exchange);

}  // namespace remote_call_internal

template <typename Call>
Frame OpeningOf(const Call& call) {
  return {FrameKind::kOpen, Encode(call), "", Call::kNumber};
}

// Yields the call's reply, or only a status if that is Nothing.
template <typename Call>
auto ReplyTo(GuestLink& link, Task<absl::StatusOr<Frame>> exchange) {
  if constexpr (std::is_same_v<typename Call::Reply, Nothing>) {
    return remote_call_internal::AwaitStatus(std::move(exchange));
  } else {
    return remote_call_internal::AwaitReply<typename Call::Reply>(link, std::move(exchange));
  }
}

// Makes a call, and yields as ReplyTo does.
template <typename Call>
auto CallGuest(GuestLink& link, const Call& call, Sink<Frame> from_guest = nullptr,
               Source<Frame> to_guest = nullptr) {
  return ReplyTo<Call>(link,
                       Exchange(link, OpeningOf(call), std::move(from_guest), std::move(to_guest)));
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_REMOTE_CALL_H_
