#include "backends/guest/program/input_queue.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

namespace sandboxd {
namespace {

constexpr size_t kMaxUnreadBytes = size_t{1} << 20U;
constexpr int kMaxWaitingWrites = 16;
constexpr char kEndOfFile = '\x04';

}  // namespace

InputQueue::InputQueue(std::string first, bool keep_open, bool terminal)
    : unread_(std::move(first)),
      accepted_bytes_(unread_.size()),
      open_(keep_open || terminal),
      terminal_(terminal),
      at_line_start_(unread_.empty() || unread_.ends_with('\n')) {}

Task<Result<uint64_t>> InputQueue::Accept(Input input) {
  if (waiting_ == kMaxWaitingWrites) {
    co_return Failure{Reason::kLimitReached, "16 writes already wait for the command to read"};
  }
  ++waiting_;
  const std::unique_ptr<int, decltype([](int* count) { --*count; })> leave(&waiting_);
  while (open_ && !input.data.empty() && unread_.size() >= kMaxUnreadBytes)
    co_await changed_.Wait();

  const uint64_t offset = input.offset.value_or(accepted_bytes_);
  if (offset > accepted_bytes_) {
    co_return Failure{Reason::kOffsetOutOfRange, "offset " + std::to_string(offset) +
                                                     " would leave a gap: the command has had " +
                                                     std::to_string(accepted_bytes_) + " bytes"};
  }
  std::string_view data = input.data;
  data.remove_prefix(std::min<uint64_t>(data.size(), accepted_bytes_ - offset));
  // A retry of what has arrived succeeds, whatever has happened since.
  if (!open_ && data.empty() && (input.offset || !abandoned_)) co_return accepted_bytes_;
  if (abandoned_) co_return Failure{Reason::kExecFinished, "the command has finished"};
  if (!open_) {
    co_return Failure{Reason::kStdinClosed,
                      "the command's stdin is closed; start it with open_stdin to write to it"};
  }

  const bool repeated = data.empty() && !input.data.empty();
  Append(data);
  if (input.close && terminal_ && !repeated) {
    // In the middle of a line, the first one only ends that line.
    unread_.append(at_line_start_ ? 1 : 2, kEndOfFile);
    at_line_start_ = true;
  }
  open_ = terminal_ || !input.close;
  changed_.NotifyAll();
  co_return accepted_bytes_;
}

void InputQueue::Append(std::string_view data) {
  if (data.empty()) return;
  unread_ += data;
  accepted_bytes_ += data.size();
  at_line_start_ = data.ends_with('\n') || data.ends_with('\r');
}

Task<> InputQueue::Feed(Pollable& destination) {
  while (open_ || !unread_.empty()) {
    if (unread_.empty()) {
      co_await changed_.Wait();
      continue;
    }
    const ssize_t count = write(destination.fd(), unread_.data(), unread_.size());
    if (count < 0 && errno == EAGAIN) {
      co_await destination.Writable();
      continue;
    }
    open_ = open_ && count >= 0;
    unread_.erase(0, count < 0 ? std::string::npos : count);
    changed_.NotifyAll();
  }
}

void InputQueue::Abandon() {
  abandoned_ = true;
  open_ = false;
  std::string().swap(unread_);
  changed_.NotifyAll();
}

}  // namespace sandboxd
