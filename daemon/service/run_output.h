#ifndef DAEMON_SERVICE_RUN_OUTPUT_H_
#define DAEMON_SERVICE_RUN_OUTPUT_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "daemon/core/exec_values.h"

namespace sandboxd {

// Keeps the start of a command's two outputs, up to `limit` bytes together. Each is sure of half.
class RunOutput {
 public:
  explicit RunOutput(size_t limit) : limit_(limit) {}

  void Add(Output output) {
    const bool is_stdout = output.stream == OutputStream::kStdout;
    std::string& kept = is_stdout ? stdout_ : stderr_;
    std::string& other = is_stdout ? stderr_ : stdout_;
    if (output.offset != kept.size()) return;  // It would follow a gap.
    const size_t others_share = is_stdout ? limit_ / 2 : limit_ - (limit_ / 2);
    const size_t room = limit_ - std::min(other.size(), others_share) - kept.size();
    output.data.resize(std::min(output.data.size(), room));
    if (kept.empty()) {
      kept = std::move(output.data);
    } else {
      kept += output.data;
    }
    other.resize(std::min(other.size(), limit_ - kept.size()));
  }

  std::string TakeStdout() { return std::move(stdout_); }
  std::string TakeStderr() { return std::move(stderr_); }

 private:
  size_t limit_;
  std::string stdout_;
  std::string stderr_;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_RUN_OUTPUT_H_
