#include "daemon/core/outcome_text.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace sandboxd {

std::string DescribeOutcome(const ExecResult& result) {
  constexpr size_t kMaxCauseBytes = 256;  // The cause is the sandbox's word.
  switch (result.outcome) {
    case Outcome::kExited:
      break;
    case Outcome::kSignaled:
      return absl::StrCat("was killed by signal ", result.signal);
    case Outcome::kTimedOut:
      return "timed out";
    case Outcome::kOutOfMemory:
      return "ran out of memory";
    case Outcome::kFailedToStart:
      return "could not start: " + Printable(result.message.substr(0, kMaxCauseBytes));
  }
  return absl::StrCat("exited with status ", result.exit_code);
}

}  // namespace sandboxd
