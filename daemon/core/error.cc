#include "daemon/core/error.h"

#include <string>

#include "absl/strings/cord.h"

namespace sandboxd {
namespace {

constexpr std::string_view kReasonPayload = "sandboxd/reason";

}  // namespace

absl::StatusCode CodeOf(Reason reason) {
  switch (reason) {
    case Reason::kInvalidArgument:
    case Reason::kInvalidArchive:
      return absl::StatusCode::kInvalidArgument;
    case Reason::kInternal:
    case Reason::kBackendFailed:
      return absl::StatusCode::kInternal;
    case Reason::kLimitReached:
    case Reason::kNoSpace:
      return absl::StatusCode::kResourceExhausted;
    case Reason::kRequestIdReused:
    case Reason::kNameTaken:
    case Reason::kFileExists:
      return absl::StatusCode::kAlreadyExists;
    case Reason::kStateUnavailable:
    case Reason::kShuttingDown:
    case Reason::kSandboxUnreachable:
      return absl::StatusCode::kUnavailable;
    case Reason::kOffsetOutOfRange:
      return absl::StatusCode::kOutOfRange;
    case Reason::kSandboxNotFound:
    case Reason::kBackendNotFound:
    case Reason::kExecNotFound:
    case Reason::kUserNotFound:
    case Reason::kFileNotFound:
      return absl::StatusCode::kNotFound;
    case Reason::kFileAccessDenied:
      return absl::StatusCode::kPermissionDenied;
    case Reason::kSandboxEnded:
    case Reason::kBackendUnavailable:
    case Reason::kCapabilityMissing:
    case Reason::kTierTooLow:
    case Reason::kExecFinished:
    case Reason::kStdinClosed:
    case Reason::kNoTerminal:
    case Reason::kNotADirectory:
    case Reason::kIsADirectory:
    case Reason::kNotARegularFile:
    case Reason::kDirectoryNotEmpty:
    case Reason::kFileOperationFailed:
      return absl::StatusCode::kFailedPrecondition;
  }
  return absl::StatusCode::kUnknown;
}

absl::Status MakeError(Reason reason, std::string_view message) {
  absl::Status status(CodeOf(reason), message);
  status.SetPayload(kReasonPayload, absl::Cord(std::string(1, static_cast<char>(reason))));
  return status;
}

std::optional<Reason> ReasonOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kReasonPayload);
  if (!payload) return std::nullopt;
  return static_cast<Reason>((*payload)[0]);
}

}  // namespace sandboxd
