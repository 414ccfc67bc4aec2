#ifndef BACKENDS_FAKE_CALL_LOG_H_
#define BACKENDS_FAKE_CALL_LOG_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace sandboxd::fake {

// The RPCs that reach a backend.
inline constexpr auto kMethods = std::to_array<std::string_view>({
    "CreateSandbox", "DeleteSandbox", "GetUsage",      "Start",     "Attach",   "WriteStdin",
    "Resize",        "Signal",        "Wait",          "ListExecs", "ReadFile", "WriteFile",
    "Stat",          "ListDirectory", "MakeDirectory", "Move",      "Remove",   "Chmod",
    "ReadTree",      "WriteTree",     "WatchFiles",
});

// One of kMethods. Any other name does not compile.
struct Method {
  // NOLINTNEXTLINE(google-explicit-constructor): stands in for a literal.
  consteval Method(const char* text) : name(text) {
    size_t index = 0;
    while (kMethods.at(index) != name) ++index;
  }

  std::string_view name;
};

struct Call {
  uint64_t serial = 0;  // From 1.
  std::string sandbox_id;
  std::string_view method;
  std::string subject;
  std::chrono::system_clock::time_point time;
};

struct CallPage {
  std::vector<Call> calls;
  uint64_t next = 0;  // The `after` of the next page; zero on the last.
};

// The newest calls. An empty `sandbox_id` selects those of every sandbox.
class CallLog {
 public:
  void Record(const std::string& sandbox_id, Method method, std::string_view subject);
  CallPage List(const std::string& sandbox_id, uint64_t after, size_t limit) const;
  void Forget(const std::string& sandbox_id);

 private:
  std::deque<Call> calls_;
  uint64_t recorded_ = 0;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_CALL_LOG_H_
