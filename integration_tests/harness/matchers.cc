#include "integration_tests/harness/matchers.h"

#include <map>
#include <set>

#include "integration_tests/harness/client.h"

namespace sandboxd::test {
namespace {

using absl::StatusCode;

// Taken from errors.proto, not from the daemon, so that the two are checked against each other.
StatusCode DocumentedCode(std::string_view reason) {
  const std::map<StatusCode, std::set<std::string_view>> table = {
      {StatusCode::kInvalidArgument, {"INVALID_ARGUMENT", "INVALID_ARCHIVE", "INVALID_IMAGE"}},
      {StatusCode::kInternal, {"INTERNAL", "BACKEND_FAILED"}},
      {StatusCode::kResourceExhausted,
       {"LIMIT_REACHED", "NO_SPACE", "QUOTA_EXCEEDED", "BACKEND_FULL", "UNSCHEDULABLE"}},
      {StatusCode::kAlreadyExists,
       {"REQUEST_ID_REUSED", "NAME_TAKEN", "FILE_EXISTS", "TENANT_EXISTS"}},
      {StatusCode::kUnavailable,
       {"STATE_UNAVAILABLE", "SHUTTING_DOWN", "SANDBOX_UNREACHABLE", "AUDIT_UNAVAILABLE",
        "DRAINING"}},
      {StatusCode::kOutOfRange, {"OFFSET_OUT_OF_RANGE"}},
      {StatusCode::kPermissionDenied,
       {"FILE_ACCESS_DENIED", "ROLE_MISSING", "POLICY_DENIED", "APPROVAL_DENIED", "SELF_APPROVAL"}},
      {StatusCode::kUnauthenticated, {"UNAUTHENTICATED"}},
      {StatusCode::kNotFound,
       {"SANDBOX_NOT_FOUND", "BACKEND_NOT_FOUND", "EXEC_NOT_FOUND", "USER_NOT_FOUND",
        "FILE_NOT_FOUND", "APPROVAL_NOT_FOUND", "TENANT_NOT_FOUND", "SECRET_NOT_FOUND",
        "CONTEXT_NOT_FOUND", "TEMPLATE_NOT_FOUND", "IMAGE_NOT_FOUND", "SNAPSHOT_NOT_FOUND",
        "VOLUME_NOT_FOUND", "AGENT_NOT_FOUND", "AGENT_RUN_NOT_FOUND"}},
      {StatusCode::kFailedPrecondition,
       {"SANDBOX_ENDED",      "BACKEND_UNAVAILABLE",   "CAPABILITY_MISSING",
        "TIER_TOO_LOW",       "EXEC_FINISHED",         "STDIN_CLOSED",
        "NO_TERMINAL",        "NOT_A_DIRECTORY",       "IS_A_DIRECTORY",
        "NOT_A_REGULAR_FILE", "DIRECTORY_NOT_EMPTY",   "FILE_OPERATION_FAILED",
        "APPROVAL_SETTLED",   "DEFINED_IN_CONFIG",     "RUNTIME_MISSING",
        "CONTEXT_ENDED",      "PORT_NOT_LISTENING",    "MANIFEST_FAILED",
        "NOT_CONFIGURED",     "SANDBOX_PAUSED",        "PULL_FAILED",
        "VOLUME_IN_USE",      "AGENT_FEATURE_MISSING", "AGENT_BUSY"}},
  };
  for (const auto& [code, reasons] : table) {
    if (reasons.contains(reason)) return code;
  }
  ADD_FAILURE() << "errors.proto has no reason " << reason;
  return StatusCode::kUnknown;
}

MATCHER_P3(HasResult, outcome, exit_code, signal,
           "ended as " + v1::Outcome_Name(outcome) + " with code " + std::to_string(exit_code)) {
  return arg.result().outcome() == outcome && arg.result().exit_code() == exit_code &&
         (outcome != v1::OUTCOME_SIGNALED || arg.result().signal() == signal);
}

}  // namespace

bool StatusMatcher::Matches(const absl::Status& status) const {
  return status.code() == code_ && ReasonOf(status) == reason_ &&
         status.message().find(text_) != std::string_view::npos &&
         (reason_.empty() || !status.message().empty());
}

void StatusMatcher::DescribeTo(std::ostream* out) const {
  *out << "is " << code_;
  if (!reason_.empty()) *out << " with the reason " << reason_;
  if (!text_.empty()) *out << " and a message that holds \"" << text_ << '"';
}

void StatusMatcher::DescribeNegationTo(std::ostream* out) const {
  *out << "not: ";
  DescribeTo(out);
}

StatusMatcher IsOk() { return {StatusCode::kOk, "", ""}; }

StatusMatcher FailsWith(std::string_view reason, std::string_view text) {
  return {DocumentedCode(reason), reason, text};
}

StatusMatcher FailsInTransport(StatusCode code) { return {code, "", ""}; }

testing::Matcher<const v1::Exec&> EndedAs(v1::Outcome outcome, int exit_code) {
  return HasResult(outcome, exit_code, exit_code - 128);
}

testing::Matcher<const v1::Exec&> Exited(int exit_code) {
  return EndedAs(v1::OUTCOME_EXITED, exit_code);
}

testing::Matcher<const v1::Exec&> KilledBy(int signal) {
  return EndedAs(v1::OUTCOME_SIGNALED, 128 + signal);
}

}  // namespace sandboxd::test
