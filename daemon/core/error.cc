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
    case Reason::kInvalidImage:
      return absl::StatusCode::kInvalidArgument;
    case Reason::kInternal:
    case Reason::kBackendFailed:
      return absl::StatusCode::kInternal;
    case Reason::kLimitReached:
    case Reason::kNoSpace:
    case Reason::kQuotaExceeded:
    case Reason::kBackendFull:
    case Reason::kUnschedulable:
      return absl::StatusCode::kResourceExhausted;
    case Reason::kRequestIdReused:
    case Reason::kNameTaken:
    case Reason::kFileExists:
    case Reason::kTenantExists:
      return absl::StatusCode::kAlreadyExists;
    case Reason::kStateUnavailable:
    case Reason::kShuttingDown:
    case Reason::kDraining:
    case Reason::kSandboxUnreachable:
    case Reason::kAuditUnavailable:
      return absl::StatusCode::kUnavailable;
    case Reason::kOffsetOutOfRange:
      return absl::StatusCode::kOutOfRange;
    case Reason::kSandboxNotFound:
    case Reason::kBackendNotFound:
    case Reason::kExecNotFound:
    case Reason::kUserNotFound:
    case Reason::kFileNotFound:
    case Reason::kApprovalNotFound:
    case Reason::kTenantNotFound:
    case Reason::kSecretNotFound:
    case Reason::kContextNotFound:
    case Reason::kTemplateNotFound:
    case Reason::kImageNotFound:
    case Reason::kSnapshotNotFound:
    case Reason::kVolumeNotFound:
    case Reason::kAgentNotFound:
    case Reason::kAgentRunNotFound:
      return absl::StatusCode::kNotFound;
    case Reason::kFileAccessDenied:
    case Reason::kRoleMissing:
    case Reason::kPolicyDenied:
    case Reason::kApprovalDenied:
    case Reason::kSelfApproval:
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
    case Reason::kApprovalSettled:
    case Reason::kDefinedInConfig:
    case Reason::kRuntimeMissing:
    case Reason::kContextEnded:
    case Reason::kPortNotListening:
    case Reason::kManifestFailed:
    case Reason::kNotConfigured:
    case Reason::kSandboxPaused:
    case Reason::kPullFailed:
    case Reason::kVolumeInUse:
    case Reason::kAgentFeatureMissing:
    case Reason::kAgentBusy:
      return absl::StatusCode::kFailedPrecondition;
    case Reason::kUnauthenticated:
      return absl::StatusCode::kUnauthenticated;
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
