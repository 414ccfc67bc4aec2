// Many flow-controlled calls over one Channel. Both ends use it, and it trusts neither.

#ifndef BACKENDS_GUEST_PROTOCOL_MULTIPLEXER_H_
#define BACKENDS_GUEST_PROTOCOL_MULTIPLEXER_H_

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/bulk_bytes.h"
#include "daemon/core/channel.h"

namespace sandboxd {

// A sender may start an item while fewer bytes than this are unacknowledged on its stream.
inline constexpr size_t kStreamWindowBytes = size_t{1} << 20U;
inline constexpr size_t kMaxFrameBytesToGuest = size_t{8} << 20U;
inline constexpr size_t kMaxFrameBytesToDaemon = size_t{2} << 20U;

enum class FrameKind : uint8_t {
  kOpen = 1,     // Daemon to guest: starts a call.
  kItem = 2,     // Either way, within the window.
  kEnd = 3,      // Daemon to guest: no more items.
  kReply = 4,    // Guest to daemon: ends the call.
  kFailure = 5,  // Guest to daemon: ends the call.
  kCredit = 6,   // Either way: acknowledges items.
  kCancel = 7,   // Daemon to guest: ends the call.
};

struct Frame {
  FrameKind kind = FrameKind::kItem;
  std::string head;  // An encoded value.
  std::string body;  // Bulk bytes, which are moved and never parsed.
  uint8_t call = 0;  // For kOpen, the call's number. For kItem, see staged_part.h.
  LentBytes lent;    // Is sent as the end of the body, without a copy.
};

class Multiplexer;

// One call. Destroying the daemon's end cancels it.
class CallStream {
 public:
  CallStream(std::shared_ptr<Multiplexer> multiplexer, uint32_t id);
  CallStream(const CallStream&) = delete;
  CallStream& operator=(const CallStream&) = delete;
  ~CallStream();

  // For calls of which many may be stalled at once: a larger item from the peer breaks the
  // protocol.
  void LimitItems(size_t bytes) { max_item_bytes_ = bytes; }

  // Neither may be less than kStreamWindowBytes, nor a sender's more than its receiver's.
  void SetSendWindow(size_t bytes) { send_window_bytes_ = bytes; }
  void SetReceiveWindow(size_t bytes) { receive_window_bytes_ = bytes; }

  // Waits for room, and queues `frame`. False if the call has ended or the channel has closed.
  Task<bool> Send(Frame frame);
  // Empty once the call was cancelled or the channel has closed.
  Task<std::optional<Frame>> Receive();
  // Returns once the peer has ended the call or the channel has closed.
  Task<> AwaitEnd();

 private:
  friend Multiplexer;

  // False if the peer broke the protocol.
  bool Deliver(Frame frame);
  void End();

  std::shared_ptr<Multiplexer> multiplexer_;
  uint32_t id_;
  bool opened_ = false;  // By this end.
  bool ended_ = false;
  bool items_ended_ = false;
  size_t send_window_bytes_ = kStreamWindowBytes;
  size_t receive_window_bytes_ = kStreamWindowBytes;
  size_t max_item_bytes_ = SIZE_MAX;
  std::list<Frame> inbox_;
  size_t sent_bytes_ = 0;      // Not yet acknowledged by the peer.
  size_t received_bytes_ = 0;  // Not yet acknowledged to the peer.
  size_t taken_bytes_ = 0;     // The part of those that has left the inbox.
  Condition changed_;
};

class Multiplexer : public std::enable_shared_from_this<Multiplexer> {
 public:
  using Acceptor = std::function<void(std::unique_ptr<CallStream>, Frame open)>;
  enum class Closure : uint8_t { kChannelClosed, kProtocolBroken };

  // The guest passes an acceptor; the daemon passes none, and opens the calls.
  Multiplexer(std::unique_ptr<Channel> channel, Acceptor acceptor);

  // Moves frames. When it returns or is cancelled, the channel is closed and all calls end.
  Task<Closure> Run();

  // The first frame sent on the stream must be kOpen.
  std::unique_ptr<CallStream> NewStream();

  size_t open_streams() const { return streams_.size(); }
  uint64_t frames_received() const { return frames_received_; }

 private:
  friend CallStream;

  struct Header {
    uint32_t stream = 0;
    uint32_t head_bytes = 0;
    uint32_t body_bytes = 0;
    FrameKind kind = FrameKind::kItem;
    uint8_t call = 0;
    uint16_t reserved = 0;
  };
  struct Outgoing {
    Header header;
    Frame frame;
  };

  void Enqueue(uint32_t stream, Frame frame);
  Task<> WriteFrames();
  Task<Closure> ReadFrames();
  Task<bool> ReadExactly(std::span<char> wanted);
  bool Dispatch(uint32_t stream, Frame frame);
  void Close();

  std::unique_ptr<Channel> channel_;  // Null once closed.
  Acceptor acceptor_;
  std::map<uint32_t, CallStream*> streams_;
  uint32_t last_id_ = 0;
  uint64_t frames_received_ = 0;

  std::vector<Outgoing> outbox_;
  size_t outbox_bytes_ = 0;
  Condition outbox_filled_;
  Condition outbox_drained_;

  std::array<char, 2048> read_buffer_{};
  std::span<char> unread_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_MULTIPLEXER_H_
