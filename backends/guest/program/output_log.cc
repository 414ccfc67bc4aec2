#include "backends/guest/program/output_log.h"

#include <algorithm>

#include "base/async/task_group.h"

namespace sandboxd {
namespace {

using Clock = std::chrono::steady_clock;

uint64_t Behind(uint64_t offset, uint64_t distance) { return offset - std::min(offset, distance); }

}  // namespace

OutputLog::Reader::Reader(OutputLog& log, uint64_t offset) : log_(log) {
  log_.Trim();
  offset_ = log_.readers_.insert(log_.readers_.end(), offset);
  // This is taken for the lost reader, come back.
  if (log_.lost_ && offset <= log_.lost_->offset) log_.lost_.reset();
  log_.readers_moved_.NotifyAll();
}

// Whether it was lost or has left cannot be told, even at the end: the last bytes may be in flight.
OutputLog::Reader::~Reader() {
  log_.ForgetExpiredReader();
  log_.lost_ = {log_.lost_ ? std::min(log_.lost_->offset, *offset_) : *offset_,
                Clock::now() + log_.retention_.hold};
  log_.readers_.erase(offset_);
  log_.readers_moved_.NotifyAll();
}

Output OutputLog::Reader::Take() {
  const uint64_t offset = std::max(*offset_, log_.buffer_.begin());
  Output output = {.stream = log_.stream_,
                   .offset = offset,
                   .dropped_bytes = offset - *offset_,
                   .data = log_.buffer_.Copy(offset, kMaxOutputChunkBytes)};
  *offset_ = offset + output.data.size();
  log_.readers_moved_.NotifyAll();
  return output;
}

OutputLog::OutputLog(OutputStream stream, uint64_t& total_kept, Retention retention)
    : stream_(stream), total_kept_(total_kept), retention_(retention) {}

OutputLog::~OutputLog() { DropBefore(size()); }

bool OutputLog::HasRoom() {
  ForgetExpiredReader();
  if (lost_ && size() - lost_->offset >= retention_.tail_bytes) return false;
  return readers_.empty() || size() - std::ranges::min(readers_) < retention_.lead_bytes;
}

Task<> OutputLog::AwaitRoom() {
  while (!HasRoom()) {
    if (lost_) {
      co_await WithTimeout(lost_->until - Clock::now(), NextNotification(readers_moved_));
    } else {
      co_await readers_moved_.Wait();
    }
  }
}

void OutputLog::Append(std::string_view data) {
  const uint64_t begin = buffer_.begin();
  buffer_.Append(data);
  total_kept_ += data.size() - (buffer_.begin() - begin);
  Trim();
}

void OutputLog::Trim() {
  ForgetExpiredReader();
  uint64_t floor = Behind(size(), retention_.tail_bytes);
  if (const auto slowest = SlowestOffset()) {
    floor = std::min(floor, Behind(*slowest, retention_.history_bytes));
  }
  DropBefore(floor);
}

void OutputLog::Shed() {
  ForgetExpiredReader();
  DropBefore(SlowestOffset().value_or(size()));
}

void OutputLog::ForgetExpiredReader() {
  if (lost_ && Clock::now() >= lost_->until) lost_.reset();
}

std::optional<uint64_t> OutputLog::SlowestOffset() const {
  std::optional<uint64_t> slowest;
  if (lost_) slowest = lost_->offset;
  for (const uint64_t offset : readers_) slowest = std::min(offset, slowest.value_or(offset));
  return slowest;
}

void OutputLog::DropBefore(uint64_t offset) {
  const uint64_t begin = buffer_.begin();
  buffer_.DropBefore(offset);
  total_kept_ -= buffer_.begin() - begin;
}

}  // namespace sandboxd
