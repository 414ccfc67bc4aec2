#include "backends/hosted/polling.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"

namespace sandboxd::hosted {

bool IsAmong(std::string_view word, std::string_view words) {
  return absl::StrContains(absl::StrCat(" ", words, " "), absl::StrCat(" ", word, " "));
}

Task<absl::StatusOr<Json>> AwaitSettled(const Api& api, std::string target,
                                        std::string_view passing, std::string_view pointer) {
  const auto deadline = std::chrono::steady_clock::now() + api.config().create_timeout;
  for (int round = 1;; ++round) {
    CO_ASSIGN_OR_RETURN(Json reply, co_await api.Get(target));
    if (!IsAmong(TextAt(reply, pointer), passing) || std::chrono::steady_clock::now() > deadline) {
      co_return reply;
    }
    co_await Sleep(Backoff(std::min(round, kAttempts)));
  }
}

}  // namespace sandboxd::hosted
