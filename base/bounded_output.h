#ifndef BASE_BOUNDED_OUTPUT_H_
#define BASE_BOUNDED_OUTPUT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace sandboxd {

// Keeps the start of a command's two outputs, up to `limit` bytes together. Each is sure of half.
class BoundedOutput {
 public:
  explicit BoundedOutput(size_t limit) : limit_(limit) {}

  void Add(bool is_stdout, uint64_t offset, std::string data) {
    std::string& kept = is_stdout ? stdout_ : stderr_;
    std::string& other = is_stdout ? stderr_ : stdout_;
    if (offset != kept.size()) return;  // It would follow a gap.
    const size_t others_share = is_stdout ? limit_ / 2 : limit_ - (limit_ / 2);
    const size_t room = limit_ - std::min(other.size(), others_share) - kept.size();
    data.resize(std::min(data.size(), room));
    if (kept.empty()) {
      kept = std::move(data);
    } else {
      kept += data;
    }
    other.resize(std::min(other.size(), limit_ - kept.size()));
  }

  // Gives them to a RunResponse that has its `exec`, with the counts of what is missing.
  void MoveTo(auto& response) {
    const auto missing = [](uint64_t printed, const std::string& kept) {
      return printed - std::min<uint64_t>(printed, kept.size());
    };
    response.set_stdout_dropped_bytes(missing(response.exec().stdout_bytes(), stdout_));
    response.set_stderr_dropped_bytes(missing(response.exec().stderr_bytes(), stderr_));
    response.set_stdout(std::move(stdout_));
    response.set_stderr(std::move(stderr_));
  }

 private:
  size_t limit_;
  std::string stdout_;
  std::string stderr_;
};

}  // namespace sandboxd

#endif  // BASE_BOUNDED_OUTPUT_H_
