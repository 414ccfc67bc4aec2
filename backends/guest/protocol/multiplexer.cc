#include "backends/guest/protocol/multiplexer.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "backends/guest/protocol/codec.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxOutboxBytes = size_t{2} << 20U;
constexpr uint64_t kFramesPerTurn = 64;

size_t BodyBytes(const Frame& frame) { return frame.body.size() + frame.lent.view.size(); }

// What a frame counts against a window. The constant bounds the number of small frames.
size_t Weight(const Frame& frame) { return frame.head.size() + BodyBytes(frame) + 128; }

}  // namespace

CallStream::CallStream(std::shared_ptr<Multiplexer> multiplexer, uint32_t id)
    : multiplexer_(std::move(multiplexer)), id_(id), ended_(multiplexer_->channel_ == nullptr) {
  multiplexer_->streams_[id_] = this;
}

CallStream::~CallStream() {
  multiplexer_->streams_.erase(id_);
  if (opened_ && !ended_) multiplexer_->Enqueue(id_, {.kind = FrameKind::kCancel});
}

Task<bool> CallStream::Send(Frame frame) {
  const bool is_item = frame.kind == FrameKind::kItem;
  while (!ended_ && is_item && sent_bytes_ >= send_window_bytes_) co_await changed_.Wait();
  while (!ended_ && multiplexer_->outbox_bytes_ >= kMaxOutboxBytes) {
    co_await multiplexer_->outbox_drained_.Wait();
  }
  if (ended_) co_return false;
  if (is_item) sent_bytes_ += Weight(frame);
  opened_ = opened_ || frame.kind == FrameKind::kOpen;
  multiplexer_->Enqueue(id_, std::move(frame));
  co_return true;
}

Task<std::optional<Frame>> CallStream::Receive() {
  while (inbox_.empty() && !ended_) co_await changed_.Wait();
  if (inbox_.empty()) co_return std::nullopt;
  Frame frame = std::move(inbox_.front());
  inbox_.pop_front();
  if (frame.kind == FrameKind::kItem) taken_bytes_ += Weight(frame);
  if (taken_bytes_ >= std::min(receive_window_bytes_ / 4, kStreamWindowBytes / 2) && !ended_) {
    multiplexer_->Enqueue(id_, {FrameKind::kCredit, Encode(static_cast<uint32_t>(taken_bytes_))});
    received_bytes_ -= std::exchange(taken_bytes_, 0);
  }
  co_return frame;
}

Task<> CallStream::AwaitEnd() {
  while (!ended_) co_await changed_.Wait();
}

bool CallStream::Deliver(Frame frame) {
  const bool at_guest = multiplexer_->acceptor_ != nullptr;
  if (ended_) return false;
  changed_.NotifyAll();
  switch (frame.kind) {
    case FrameKind::kCredit: {
      const std::optional<uint32_t> credit = Decode<uint32_t>(frame.head);
      if (!credit || *credit > sent_bytes_) return false;
      sent_bytes_ -= *credit;
      return true;
    }
    case FrameKind::kCancel:
      inbox_.clear();
      End();
      return at_guest;
    case FrameKind::kItem:
      if (items_ended_ || received_bytes_ >= receive_window_bytes_) return false;
      if (frame.head.size() + frame.body.size() > max_item_bytes_) return false;
      received_bytes_ += Weight(frame);
      break;
    case FrameKind::kEnd:
      if (!at_guest || std::exchange(items_ended_, true)) return false;
      break;
    case FrameKind::kReply:
    case FrameKind::kFailure:
      if (at_guest) return false;
      End();
      break;
    default:
      return false;
  }
  inbox_.push_back(std::move(frame));
  return true;
}

void CallStream::End() {
  ended_ = true;
  changed_.NotifyAll();
  multiplexer_->outbox_drained_.NotifyAll();
}

Multiplexer::Multiplexer(std::unique_ptr<Channel> channel, Acceptor acceptor)
    : channel_(std::move(channel)), acceptor_(std::move(acceptor)) {}

Task<Multiplexer::Closure> Multiplexer::Run() {
  const std::unique_ptr<Multiplexer, decltype([](Multiplexer* self) { self->Close(); })> closer(
      this);
  // A failed write does not end the reading: what the peer sent before it left still counts.
  TaskGroup writer;
  writer.Spawn(WriteFrames());
  co_return co_await ReadFrames();
}

std::unique_ptr<CallStream> Multiplexer::NewStream() {
  do {
    ++last_id_;
  } while (streams_.contains(last_id_));
  return std::make_unique<CallStream>(shared_from_this(), last_id_);
}

void Multiplexer::Enqueue(uint32_t stream, Frame frame) {
  outbox_bytes_ += Weight(frame);
  const Header header = {stream, static_cast<uint32_t>(frame.head.size()),
                         static_cast<uint32_t>(BodyBytes(frame)), frame.kind, frame.call};
  outbox_.push_back({header, std::move(frame)});
  outbox_filled_.NotifyAll();
}

Task<> Multiplexer::WriteFrames() {
  while (true) {
    while (outbox_.empty()) co_await outbox_filled_.Wait();
    const std::vector<Outgoing> batch = std::exchange(outbox_, {});
    const size_t batch_bytes = outbox_bytes_;
    std::vector<std::string_view> pieces;
    for (const auto& [header, frame] : batch) {
      pieces.emplace_back(reinterpret_cast<const char*>(&header), sizeof(header));
      if (!frame.head.empty()) pieces.emplace_back(frame.head);
      if (!frame.body.empty()) pieces.emplace_back(frame.body);
      if (!frame.lent.view.empty()) pieces.push_back(frame.lent.view);
    }
    if (!co_await channel_->Write(pieces)) co_return;
    outbox_bytes_ -= batch_bytes;
    outbox_drained_.NotifyAll();
  }
}

Task<Multiplexer::Closure> Multiplexer::ReadFrames() {
  static_assert(sizeof(Header) == 16);
  const size_t max_bytes = acceptor_ ? kMaxFrameBytesToGuest : kMaxFrameBytesToDaemon;
  while (true) {
    Header header;
    if (!co_await ReadExactly({reinterpret_cast<char*>(&header), sizeof(header)})) break;
    if (size_t{header.head_bytes} + header.body_bytes > max_bytes) {
      co_return Closure::kProtocolBroken;
    }
    Frame frame = {header.kind, std::string(header.head_bytes, '\0'),
                   UnfilledString(header.body_bytes), header.call};
    if (!co_await ReadExactly(frame.head)) break;
    if (!co_await ReadExactly(frame.body)) break;
    const bool bulky = Weight(frame) > read_buffer_.size();
    if (!Dispatch(header.stream, std::move(frame))) co_return Closure::kProtocolBroken;
    if (++frames_received_ % kFramesPerTurn == 0 || bulky) co_await Yield();
  }
  co_return Closure::kChannelClosed;
}

Task<bool> Multiplexer::ReadExactly(std::span<char> wanted) {
  while (!wanted.empty()) {
    size_t count = std::min(wanted.size(), unread_.size());
    if (count > 0) {
      std::copy_n(unread_.begin(), count, wanted.begin());
      unread_ = unread_.subspan(count);
    } else if (wanted.size() >= read_buffer_.size()) {
      count = co_await channel_->Read(wanted);
      if (count == 0) co_return false;
    } else {
      const size_t buffered = co_await channel_->Read(read_buffer_);
      if (buffered == 0) co_return false;
      unread_ = std::span(read_buffer_).first(buffered);
    }
    wanted = wanted.subspan(count);
  }
  co_return true;
}

bool Multiplexer::Dispatch(uint32_t stream, Frame frame) {
  const auto found = streams_.find(stream);
  if (found != streams_.end()) return found->second->Deliver(std::move(frame));
  // Anything else was on its way when this end finished with the call.
  if (frame.kind != FrameKind::kOpen) return true;
  if (!acceptor_) return false;
  acceptor_(std::make_unique<CallStream>(shared_from_this(), stream), std::move(frame));
  return true;
}

void Multiplexer::Close() {
  channel_.reset();
  outbox_.clear();
  for (const auto& [id, stream] : streams_) stream->End();
}

}  // namespace sandboxd
