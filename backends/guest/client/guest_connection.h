#ifndef BACKENDS_GUEST_CLIENT_GUEST_CONNECTION_H_
#define BACKENDS_GUEST_CLIENT_GUEST_CONNECTION_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "backends/guest/client/guest_link.h"
#include "backends/guest/client/remote_call.h"
#include "backends/guest/protocol/multiplexer.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/byte_stream.h"

namespace sandboxd {

// The connections that one guest carries. They may outlive this object, and then fail.
class GuestConnections : public std::enable_shared_from_this<GuestConnections> {
 public:
  // Each can hold a window of the daemon's memory.
  static constexpr size_t kMaxOpen = 512;

  // Starts a CarryConnectionCall or a ConnectPortCall. Many can be stalled at once, so no item of
  // one may be larger than its window.
  template <typename Call>
  static Task<std::unique_ptr<CallStream>> Open(Multiplexer& multiplexer, Call call) {
    std::unique_ptr<CallStream> stream = multiplexer.NewStream();
    stream->LimitItems(kStreamWindowBytes);
    Frame open = OpeningOf(call);
    co_await stream->Send(std::move(open));
    co_return stream;
  }

  explicit GuestConnections(GuestLink& link) : link_(link) {}

  bool full() const { return open_ >= kMaxOpen; }
  Task<> AwaitRoom();

  // Takes a call from Open whose first item has been read.
  std::unique_ptr<ByteStream> Adopt(std::unique_ptr<CallStream> call);

 private:
  class Connection;

  // Keeps the call until the workload has all that was written.
  Task<> Linger(std::unique_ptr<CallStream> call);
  // Wide while few are open, since each can hold a window of the guest's memory.
  size_t DownloadWindow() const;
  void Forget();

  GuestLink& link_;
  size_t open_ = 0;
  Condition room_;
  TaskGroup lingering_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_CONNECTION_H_
