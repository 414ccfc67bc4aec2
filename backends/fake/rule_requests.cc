#include "backends/fake/rule_requests.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "backends/fake/call_log.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

// About the memory that a rule, or one of a script's files, takes apart from its text.
constexpr uint64_t kRuleBytes = 512;
constexpr size_t kMaxTextBytes = 4096;
// An error travels in trailers, of which gRPC clients take 8 KiB.
constexpr size_t kMaxErrorBytes = 512;
constexpr size_t kMaxOutputBytes = size_t{4} << 20U;
constexpr std::chrono::hours kMaxDuration{24 * 365};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Error(Reason::kInvalidArgument, parts...);
}

absl::Status CheckText(std::string_view field, std::string_view text, size_t max_bytes) {
  if (text.empty()) return Invalid(field, " is empty");
  if (text.size() > max_bytes) return Invalid(field, " has more than ", max_bytes, " bytes");
  if (text.find('\0') != std::string_view::npos) return Invalid(field, " holds a NUL byte");
  return absl::OkStatus();
}

absl::StatusOr<std::chrono::nanoseconds> ParseWait(std::string_view field,
                                                   const google::protobuf::Duration& duration) {
  const std::chrono::seconds seconds(duration.seconds());
  const std::chrono::nanoseconds rest(duration.nanos());
  if (seconds.count() < 0 || rest.count() < 0 || seconds > kMaxDuration ||
      rest >= std::chrono::seconds(1)) {
    return Invalid(field, " must be from zero to a year");
  }
  return seconds + rest;
}

absl::StatusOr<ExecResult> ParseResult(const v1::ExecResult& given) {
  if (!v1::Outcome_IsValid(given.outcome())) return Invalid("result.outcome is unknown");
  if (!v1::StartFailure_IsValid(given.start_failure())) {
    return Invalid("result.start_failure is unknown");
  }
  ExecResult result = {
      .outcome = static_cast<Outcome>(std::max(given.outcome(), v1::OUTCOME_EXITED)),
      .signal = given.signal(),
      .start_failure = static_cast<StartFailure>(given.start_failure()),
      .message = given.message()};
  if (result.outcome == Outcome::kSignaled ? result.signal < 1 || result.signal > 64
                                           : result.signal != 0) {
    return Invalid("result.signal must be from 1 to 64 for OUTCOME_SIGNALED, and unset otherwise");
  }
  if ((result.outcome == Outcome::kFailedToStart) ==
      (result.start_failure == StartFailure::kNone)) {
    return Invalid("result.start_failure must be set for OUTCOME_FAILED_TO_START, and only then");
  }
  if (result.outcome == Outcome::kExited) {
    result.exit_code = given.exit_code();
    if (result.exit_code < 0 || result.exit_code > UCHAR_MAX) {
      return Invalid("result.exit_code must be from 0 to 255");
    }
  } else if (given.exit_code() != 0 && given.exit_code() != ShellStatus(result)) {
    return Invalid("result.exit_code must be unset or ", ShellStatus(result), " for this outcome");
  } else if (result.message.empty()) {
    result.message = "as its script says";
  }
  if (!result.message.empty()) {
    RETURN_IF_ERROR(CheckText("result.message", result.message, kMaxTextBytes));
  }
  return result;
}

}  // namespace

absl::StatusOr<Script> ParseScript(const v1::AddScriptRequest& request, Quota& memory) {
  RETURN_IF_ERROR(CheckText("pattern", request.pattern(), kMaxTextBytes));
  Script script = {.charge = Charge(memory),
                   .stdout_text = request.stdout(),
                   .stderr_text = request.stderr(),
                   .echo_stdin = request.echo_stdin()};
  const size_t output_bytes = script.stdout_text.size() + script.stderr_text.size();
  if (output_bytes > kMaxOutputBytes) return Invalid("stdout and stderr have more than 4 MiB");
  ASSIGN_OR_RETURN(script.result, ParseResult(request.result()));
  ASSIGN_OR_RETURN(script.duration, ParseWait("duration", request.duration()));
  for (const auto& [path, contents] : request.files()) {
    RETURN_IF_ERROR(CheckText("a path in files", path, PATH_MAX - 1));
    script.files[path] = contents;
  }
  const bool acts =
      output_bytes > 0 || script.duration.count() > 0 || !script.files.empty() || script.echo_stdin;
  if (script.result.outcome == Outcome::kFailedToStart && acts) {
    return Invalid("a command that fails to start has no stdout, stderr, duration, files or ",
                   "echo_stdin");
  }
  RETURN_IF_ERROR(
      script.charge.Add(request.ByteSizeLong() + (kRuleBytes * (1 + script.files.size()))));
  return script;
}

absl::StatusOr<Fault> ParseFault(const v1::AddFaultRequest& request, Quota& memory) {
  RETURN_IF_ERROR(CheckText("method", request.method(), kMaxTextBytes));
  if (std::ranges::none_of(kMethods, [&](std::string_view method) {
        return Matches(request.method(), std::string(method));
      })) {
    return Invalid("method ", Quoted(request.method()), " matches none of ",
                   absl::StrJoin(kMethods, ", "));
  }
  Fault fault = {.charge = Charge(memory)};
  ASSIGN_OR_RETURN(fault.delay, ParseWait("delay", request.delay()));
  if (!v1::ErrorReason_IsValid(request.reason())) return Invalid("reason is unknown");
  if (request.reason() != v1::ERROR_REASON_UNSPECIFIED) {
    const std::string message = request.message().empty() ? "an injected fault" : request.message();
    RETURN_IF_ERROR(CheckText("message", message, kMaxErrorBytes));
    fault.error = Error(static_cast<Reason>(request.reason()), Printable(message));
  } else if (!request.message().empty()) {
    return Invalid("message needs a reason");
  }
  RETURN_IF_ERROR(fault.charge.Add(request.ByteSizeLong() + kRuleBytes));
  return fault;
}

}  // namespace sandboxd::fake
