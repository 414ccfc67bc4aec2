#include "backends/hosted/errors.h"

#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

constexpr std::string_view kBadReplyPayload = "sandboxd/bad-reply";

bool IsServerFault(int http_status) { return http_status == 408 || http_status >= 500; }

}  // namespace

absl::Status Refusal(const Config& config, int http_status, std::string_view words) {
  Reason reason = IsServerFault(http_status) ? Reason::kBackendUnavailable : Reason::kBackendFailed;
  std::string_view verb = IsServerFault(http_status) ? " failed" : " refused";
  if (http_status == 401 || http_status == 403) {
    reason = Reason::kBackendUnavailable;
    verb = " refused the credentials";
  } else if (http_status == 402 || http_status == 429) {
    reason = Reason::kBackendFull;
    verb = " says that the account is at a limit";
  }
  absl::Status error = Error(reason, config.traits.title, verb, " (", http_status, ")",
                             words.empty() ? "" : ": ", config.Scrub(words));
  return http::AsRefusal(std::move(error), http_status);
}

absl::Status BadReply(const Config& config, std::string_view what) {
  absl::Status error = Error(Reason::kBackendFailed, "a reply from ", config.traits.title,
                             " is not valid: ", config.Scrub(what));
  error.SetPayload(kBadReplyPayload, absl::Cord("1"));
  return error;
}

bool IsInDoubt(const absl::Status& status) {
  if (const int http_status = RefusalOf(status); http_status != 0) {
    return http_status == kConflict || IsServerFault(http_status);
  }
  return ReasonOf(status) == Reason::kBackendUnavailable ||
         status.GetPayload(kBadReplyPayload).has_value();
}

}  // namespace sandboxd::hosted
