#include "backends/fake/call_log.h"

#include "base/text.h"

namespace sandboxd::fake {
namespace {

constexpr size_t kMaxCalls = 10'000;
constexpr size_t kMaxSubjectBytes = 4096;

bool Selects(const std::string& sandbox_id, const Call& call) {
  return sandbox_id.empty() || call.sandbox_id == sandbox_id;
}

// Valid UTF-8 of at most kMaxSubjectBytes.
std::string AbridgeSubject(std::string_view subject) {
  std::string text = ToUtf8(subject.substr(0, kMaxSubjectBytes));
  if (text.size() > kMaxSubjectBytes) text.resize(kMaxSubjectBytes);
  while (!IsUtf8(text)) text.pop_back();
  return text;
}

}  // namespace

void CallLog::Record(const std::string& sandbox_id, Method method, std::string_view subject) {
  if (calls_.size() == kMaxCalls) calls_.pop_front();
  calls_.push_back({.serial = ++recorded_,
                    .sandbox_id = sandbox_id,
                    .method = method.name,
                    .subject = AbridgeSubject(subject),
                    .time = std::chrono::system_clock::now()});
}

CallPage CallLog::List(const std::string& sandbox_id, uint64_t after, size_t limit) const {
  CallPage page;
  for (const Call& call : calls_) {
    if (call.serial <= after || !Selects(sandbox_id, call)) continue;
    if (page.calls.size() == limit) {
      page.next = page.calls.back().serial;
      break;
    }
    page.calls.push_back(call);
  }
  return page;
}

void CallLog::Forget(const std::string& sandbox_id) {
  std::erase_if(calls_, [&](const Call& call) { return Selects(sandbox_id, call); });
}

}  // namespace sandboxd::fake
