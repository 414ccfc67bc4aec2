#include "daemon/service/validation.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/random_id.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxNameBytes = 63;
constexpr size_t kMaxRequestIdBytes = 64;
constexpr size_t kMaxPathBytes = 4095;
constexpr size_t kMaxLabels = 256;
constexpr size_t kMaxLabelKeyBytes = 317;  // As in Kubernetes: a domain, a slash and a name.
constexpr size_t kMaxLabelValueBytes = 4096;
constexpr size_t kMaxLabelsBytes = size_t{32} << 10U;
constexpr size_t kMaxCommandBytes = size_t{3} << 19U;
constexpr size_t kMaxCommandStrings = 100'000;
constexpr size_t kBytesPerString = 9;  // The kernel counts its pointer and its NUL too.
constexpr uint32_t kMaxMode = 07777;

absl::Status CheckWord(std::string_view field, std::string_view text, size_t max_bytes,
                       std::string_view punctuation = "._-") {
  if (IsMadeOf(text, punctuation, max_bytes)) return absl::OkStatus();
  if (text.empty()) return InvalidField(field, "must not be empty");
  return InvalidField(field, Quoted(text, 2 * max_bytes), " must have at most ", max_bytes,
                      " characters, each a letter, a digit or one of ", punctuation);
}

absl::Status CheckText(std::string_view field, std::string_view text, size_t max_bytes) {
  if (text.size() > max_bytes) {
    return InvalidField(field, "is too long: ", text.size(), " bytes, and the most is ", max_bytes);
  }
  if (absl::StrContains(text, '\0')) return InvalidField(field, Quoted(text), " holds a NUL byte");
  return absl::OkStatus();
}

bool IsAccount(std::string_view account) {
  if (!std::ranges::all_of(account, absl::ascii_isdigit)) {
    return account[0] != '-' && IsMadeOf(absl::StripSuffix(account, "$"), "._-", kMaxNameBytes);
  }
  // To the kernel, the highest id means "leave it as it is".
  uint32_t id = 0;
  return absl::SimpleAtoi(account, &id) && id != std::numeric_limits<uint32_t>::max();
}

}  // namespace

absl::Status CheckName(std::string_view field, std::string_view name) {
  RETURN_IF_ERROR(CheckWord(field, name, kMaxNameBytes));
  if (absl::ascii_isalnum(name[0])) return absl::OkStatus();
  return InvalidField(field, Quoted(name), " must start with a letter or a digit");
}

absl::Status CheckSandboxId(std::string_view id_or_name) {
  return CheckName("sandbox_id", id_or_name);
}

absl::Status CheckExecId(std::string_view id) {
  return CheckWord("exec_id", id, kMaxRequestIdBytes);
}

absl::Status CheckPath(std::string_view field, std::string_view path) {
  return path.empty() ? InvalidField(field, "must not be empty") : CheckOptionalPath(field, path);
}

absl::Status CheckRequestId(std::string_view id) {
  return id.empty() ? absl::OkStatus() : CheckWord("request_id", id, kMaxRequestIdBytes);
}

absl::Status CheckSandboxName(std::string_view name) {
  if (name.starts_with(kSandboxIdPrefix)) {
    return InvalidField("name", Quoted(name), " must not start with ", kSandboxIdPrefix,
                        ", as ids do");
  }
  return name.empty() ? absl::OkStatus() : CheckName("name", name);
}

absl::Status CheckUser(std::string_view field, std::string_view user) {
  if (user.empty()) return absl::OkStatus();
  const std::vector<std::string_view> parts = absl::StrSplit(user, absl::MaxSplits(':', 1));
  if (std::ranges::all_of(parts, IsAccount)) return absl::OkStatus();
  return InvalidField(field, Quoted(user), " must be a name or a number, optionally with :GROUP");
}

absl::Status CheckOptionalPath(std::string_view field, std::string_view path) {
  return CheckText(field, path, kMaxPathBytes);
}

absl::Status CheckLabels(const Labels& labels) {
  if (labels.size() > kMaxLabels) {
    return InvalidField("labels", "has ", labels.size(), " entries, and the most is ", kMaxLabels);
  }
  size_t total = 0;
  for (const auto& [key, value] : labels) {
    RETURN_IF_ERROR(CheckWord("labels: the key", key, kMaxLabelKeyBytes, "._-/"));
    RETURN_IF_ERROR(CheckText(absl::StrCat("labels[", key, "]"), value, kMaxLabelValueBytes));
    total += key.size() + value.size();
  }
  if (total <= kMaxLabelsBytes) return absl::OkStatus();
  return InvalidField("labels", "has ", total, " bytes of keys and values, and the most is ",
                      kMaxLabelsBytes);
}

absl::Status CheckData(std::string_view field, std::string_view data) {
  if (data.size() <= kMaxDataBytes) return absl::OkStatus();
  return InvalidField(field, "has ", data.size(), " bytes, and the most in one message is ",
                      FormatSize(kMaxDataBytes), "; send it in pieces");
}

absl::Status CheckMode(uint32_t mode) {
  if (mode <= kMaxMode) return absl::OkStatus();
  return InvalidField("mode",
                      absl::StrFormat("must be at most octal %#o, but is %#o", kMaxMode, mode));
}

absl::Status CheckArgumentsAndEnvironment(std::string_view argv_field,
                                          const std::vector<std::string>& argv,
                                          std::string_view environment_field,
                                          const Environment& environment) {
  size_t total = kBytesPerString * (argv.size() + environment.size());
  const std::string* const script = EndsWithScript(argv) ? &argv.back() : nullptr;
  for (const std::string& argument : argv) {
    RETURN_IF_ERROR(
        CheckText(argv_field, argument, &argument == script ? argument.size() : kMaxArgumentBytes));
    total += argument.size();
  }
  for (const auto& [name, value] : environment) {
    if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string::npos) {
      return InvalidField(environment_field, "has the name ", Quoted(name),
                          ", but a name must not be empty, or hold = or a NUL byte");
    }
    // The value is not shown: it may be a secret.
    const size_t size = name.size() + 1 + value.size();
    if (size > kMaxArgumentBytes || absl::StrContains(value, '\0')) {
      return InvalidField(environment_field, "variable ", Quoted(name), " must be under ",
                          FormatSize(kMaxArgumentBytes + 1), " and hold no NUL byte");
    }
    total += size;
  }
  if (total <= kMaxCommandBytes && argv.size() + environment.size() <= kMaxCommandStrings) {
    return absl::OkStatus();
  }
  return InvalidField(absl::StrCat(argv_field, argv.empty() ? "" : " and ", environment_field),
                      "may have ", FormatSize(kMaxCommandBytes), " and ", kMaxCommandStrings,
                      " strings in all, each counting ", kBytesPerString,
                      " bytes more; pass more through stdin or a file");
}

}  // namespace sandboxd
