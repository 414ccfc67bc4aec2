#ifndef BACKENDS_GUEST_PROGRAM_OUTPUT_LOG_H_
#define BACKENDS_GUEST_PROGRAM_OUTPUT_LOG_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "backends/guest/program/output_buffer.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

struct Retention {
  // Kept of a stream that nobody reads. Also how far it may run ahead of a lost reader.
  uint64_t tail_bytes = uint64_t{8} << 20U;
  // How far a stream may run ahead of its slowest reader.
  uint64_t lead_bytes = uint64_t{1} << 20U;
  // Kept behind a reader. What has left the guest may still be lost in the daemon or in a client's
  // receive window, which gRPC grows to 16 MiB.
  uint64_t history_bytes = uint64_t{24} << 20U;
  // How long the place of a lost reader is held.
  std::chrono::milliseconds hold = std::chrono::minutes(1);
};

// One output stream of a command: decides what is kept, and when the writer must wait.
class OutputLog {
 public:
  // A place in the log, which must outlive it.
  class Reader {
   public:
    Reader(OutputLog& log, uint64_t offset);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    bool AtEnd() const { return *offset_ == log_.size(); }
    // The next piece, whose `data` stays empty, and its bytes.
    std::pair<Output, LentBytes> Take();

   private:
    OutputLog& log_;
    std::list<uint64_t>::iterator offset_;
    uint64_t first_offset_;
  };

  // `total_kept` counts the bytes that this and other logs keep.
  OutputLog(OutputStream stream, uint64_t& total_kept, Retention retention = {});
  OutputLog(const OutputLog&) = delete;
  OutputLog& operator=(const OutputLog&) = delete;
  ~OutputLog();

  uint64_t size() const { return buffer_.end(); }

  bool HasRoom();
  Task<> AwaitRoom();
  // Takes `data` whether or not there is room.
  void Append(std::string_view data);
  // As OutputBuffer::Room.
  std::span<char> NextPlace() { return buffer_.Room(); }

  // Drops what need no longer be kept.
  void Trim();
  // Drops all but what a reader, present or lost, is yet to take, and `history_bytes` before that.
  void Shed(uint64_t history_bytes);

 private:
  void ForgetExpiredReaders();
  std::optional<uint64_t> SlowestOffset() const;
  void DropBefore(uint64_t offset);

  OutputStream stream_;
  uint64_t& total_kept_;
  Retention retention_;
  OutputBuffer buffer_;
  std::list<uint64_t> readers_;
  // Offsets, and until when they count: of lost readers, and where others began that were taken
  // for none of those.
  std::multimap<uint64_t, std::chrono::steady_clock::time_point> lost_;
  std::multimap<uint64_t, std::chrono::steady_clock::time_point> newcomers_;
  Condition readers_moved_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_OUTPUT_LOG_H_
