#include "daemon/service/paging.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxTokenBytes = 8192;

absl::Status NotOurs(std::string_view field, std::string_view token) {
  return InvalidField(field, Quoted(token), " did not come from this call on this daemon");
}

}  // namespace

std::string MakeToken(std::string_view list, std::string_view position) {
  return absl::WebSafeBase64Escape(absl::StrCat(list, ":", position));
}

absl::StatusOr<std::string> ReadToken(std::string_view field, std::string_view list,
                                      std::string_view token) {
  if (token.empty()) return "";
  std::string text;
  if (token.size() > kMaxTokenBytes || !absl::WebSafeBase64Unescape(token, &text) ||
      !text.starts_with(absl::StrCat(list, ":"))) {
    return NotOurs(field, token);
  }
  return text.substr(list.size() + 1);
}

absl::StatusOr<uint64_t> ReadNumberToken(std::string_view field, std::string_view list,
                                         std::string_view token) {
  ASSIGN_OR_RETURN(const std::string position, ReadToken(field, list, token));
  uint64_t number = 0;
  if (!token.empty() && !absl::SimpleAtoi(position, &number)) return NotOurs(field, token);
  return number;
}

}  // namespace sandboxd
