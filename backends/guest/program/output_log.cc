#include "backends/guest/program/output_log.h"

#include <algorithm>
#include <iterator>

#include "base/async/task_group.h"

namespace sandboxd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxRememberedReaders = 16;

uint64_t Behind(uint64_t offset, uint64_t distance) { return offset - std::min(offset, distance); }

}  // namespace

OutputLog::Reader::Reader(OutputLog& log, uint64_t offset) : log_(log), first_offset_(offset) {
  log_.Trim();
  offset_ = log_.readers_.insert(log_.readers_.end(), offset);
  // This is taken for the nearest lost reader, come back.
  const auto returned = log_.lost_.lower_bound(offset);
  if (returned != log_.lost_.end()) {
    log_.lost_.erase(returned);
  } else if (log_.newcomers_.size() < kMaxRememberedReaders) {
    log_.newcomers_.emplace(offset, Clock::now() + log_.retention_.hold);
  }
  log_.readers_moved_.NotifyAll();
}

// Whether it was lost or has left cannot be told, even at the end: the last bytes may be in flight.
OutputLog::Reader::~Reader() {
  log_.ForgetExpiredReaders();
  const auto self = log_.newcomers_.find(first_offset_);
  if (self != log_.newcomers_.end()) log_.newcomers_.erase(self);
  // A client can be back before it is missed. It then goes on from within what this one has taken.
  const auto successor = log_.newcomers_.upper_bound(first_offset_);
  if (successor != log_.newcomers_.end() && successor->first <= *offset_) {
    log_.newcomers_.erase(successor);
  } else {
    log_.lost_.emplace(*offset_, Clock::now() + log_.retention_.hold);
    if (log_.lost_.size() > kMaxRememberedReaders) log_.lost_.erase(std::prev(log_.lost_.end()));
  }
  log_.readers_.erase(offset_);
  log_.readers_moved_.NotifyAll();
}

std::pair<Output, LentBytes> OutputLog::Reader::Take() {
  const uint64_t offset = std::max(*offset_, log_.buffer_.begin());
  Output output = {.stream = log_.stream_, .offset = offset, .dropped_bytes = offset - *offset_};
  LentBytes bytes = log_.buffer_.Lend(offset);
  *offset_ = offset + bytes.view.size();
  log_.readers_moved_.NotifyAll();
  return {std::move(output), std::move(bytes)};
}

OutputLog::OutputLog(OutputStream stream, uint64_t& total_kept, Retention retention)
    : stream_(stream), total_kept_(total_kept), retention_(retention) {}

OutputLog::~OutputLog() { DropBefore(size()); }

bool OutputLog::HasRoom() {
  ForgetExpiredReaders();
  if (!lost_.empty() && size() - lost_.begin()->first >= retention_.tail_bytes) return false;
  return readers_.empty() || size() - std::ranges::min(readers_) < retention_.lead_bytes;
}

Task<> OutputLog::AwaitRoom() {
  while (!HasRoom()) {
    if (!lost_.empty()) {
      co_await WithTimeout(lost_.begin()->second - Clock::now(), NextNotification(readers_moved_));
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
  ForgetExpiredReaders();
  uint64_t floor = Behind(size(), retention_.tail_bytes);
  if (const auto slowest = SlowestOffset()) {
    floor = std::min(floor, Behind(*slowest, retention_.history_bytes));
  }
  DropBefore(floor);
}

void OutputLog::Shed(uint64_t history_bytes) {
  ForgetExpiredReaders();
  const std::optional<uint64_t> slowest = SlowestOffset();
  DropBefore(slowest ? Behind(*slowest, history_bytes) : size());
}

void OutputLog::ForgetExpiredReaders() {
  const auto has_expired = [](const auto& reader) { return Clock::now() >= reader.second; };
  std::erase_if(lost_, has_expired);
  std::erase_if(newcomers_, has_expired);
}

std::optional<uint64_t> OutputLog::SlowestOffset() const {
  std::optional<uint64_t> slowest;
  if (!lost_.empty()) slowest = lost_.begin()->first;
  for (const uint64_t offset : readers_) slowest = std::min(offset, slowest.value_or(offset));
  return slowest;
}

void OutputLog::DropBefore(uint64_t offset) {
  const uint64_t begin = buffer_.begin();
  buffer_.DropBefore(offset);
  total_kept_ -= buffer_.begin() - begin;
}

}  // namespace sandboxd
