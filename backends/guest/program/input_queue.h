#ifndef BACKENDS_GUEST_PROGRAM_INPUT_QUEUE_H_
#define BACKENDS_GUEST_PROGRAM_INPUT_QUEUE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

// A command's input, between its arrival and the command's reading it.
class InputQueue {
 public:
  InputQueue(std::string first, bool keep_open, bool terminal);

  uint64_t accepted_bytes() const { return accepted_bytes_; }

  // Takes `input` whole, once there is room. Returns accepted_bytes().
  Task<Result<uint64_t>> Accept(Input input);

  // Writes to `destination` until the input has ended or the command has closed its end.
  Task<> Feed(Pollable& destination);

  // The command has finished.
  void Abandon();

 private:
  void Append(std::string_view data);

  std::string unread_;
  uint64_t accepted_bytes_ = 0;
  bool open_;
  bool terminal_;
  bool abandoned_ = false;
  bool at_line_start_ = true;
  int waiting_ = 0;
  Condition changed_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_INPUT_QUEUE_H_
