#include "backends/http/refusal.h"

#include <string>
#include <string_view>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace sandboxd::http {
namespace {

constexpr std::string_view kHttpStatusPayload = "sandboxd/http-status";

}  // namespace

absl::Status AsRefusal(absl::Status error, int http_status) {
  error.SetPayload(kHttpStatusPayload, absl::Cord(absl::StrCat(http_status)));
  return error;
}

int RefusalOf(const absl::Status& status) {
  const std::string text(status.GetPayload(kHttpStatusPayload).value_or(absl::Cord()));
  int http_status = 0;
  return absl::SimpleAtoi(text, &http_status) ? http_status : 0;
}

}  // namespace sandboxd::http
