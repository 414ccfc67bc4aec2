#include "backends/hosted/link_mark.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "backends/guest/protocol/link_marks.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {

Task<absl::StatusOr<std::string>> AwaitMark(const Config& config, Pipe& pipe, std::string& output) {
  constexpr size_t kMaxPreambleBytes = size_t{64} << 10U;
  while (true) {
    const size_t mark = output.find(kLinkMark);
    if (const size_t end = output.find(';', mark); end != std::string::npos) {
      std::string word = output.substr(0, end).substr(mark + kLinkMark.size());
      output.erase(0, end + 1);
      co_return word;
    }
    if (output.size() > kMaxPreambleBytes) break;
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> more, co_await pipe.Read());
    if (!more) break;
    output += *more;
    co_await Yield();
  }
  const std::string_view said = absl::StripAsciiWhitespace(output);
  co_return Error(Reason::kBackendFailed, "the guest did not start, and the sandbox said: ",
                  config.Scrub(said.substr(said.size() - std::min<size_t>(said.size(), 400))));
}

}  // namespace sandboxd::hosted
