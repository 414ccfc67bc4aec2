#ifndef DAEMON_CORE_REASON_H_
#define DAEMON_CORE_REASON_H_

#include <cstdint>

namespace sandboxd {

// Why a call failed. sandboxd.v1.ErrorReason has the same numbers, and says what each means.
enum class Reason : uint8_t {
  kInvalidArgument = 1,
  kInternal = 2,
  kLimitReached = 3,
  kRequestIdReused = 4,
  kStateUnavailable = 5,
  kShuttingDown = 6,
  kOffsetOutOfRange = 7,
  kNotConfigured = 8,
  kDraining = 9,

  kSandboxNotFound = 20,
  kSandboxEnded = 21,
  kSandboxUnreachable = 22,
  kNameTaken = 23,
  kManifestFailed = 24,
  kSandboxPaused = 25,
  kTemplateNotFound = 26,

  kBackendNotFound = 40,
  kBackendUnavailable = 41,
  kBackendFailed = 42,
  kCapabilityMissing = 43,
  kTierTooLow = 44,
  kBackendFull = 45,
  kUnschedulable = 46,

  kExecNotFound = 60,
  kExecFinished = 61,
  kStdinClosed = 62,
  kNoTerminal = 63,
  kUserNotFound = 64,

  kFileNotFound = 80,
  kFileExists = 81,
  kFileAccessDenied = 82,
  kNotADirectory = 83,
  kIsADirectory = 84,
  kNotARegularFile = 85,
  kDirectoryNotEmpty = 86,
  kNoSpace = 87,
  kFileOperationFailed = 88,
  kInvalidArchive = 89,

  kUnauthenticated = 100,
  kRoleMissing = 101,
  kPolicyDenied = 102,
  kQuotaExceeded = 103,
  kAuditUnavailable = 104,
  kApprovalDenied = 105,
  kApprovalNotFound = 106,
  kApprovalSettled = 107,
  kSelfApproval = 108,
  kTenantNotFound = 109,
  kTenantExists = 110,
  kSecretNotFound = 111,
  kDefinedInConfig = 112,

  kPortNotListening = 120,

  kContextNotFound = 140,
  kContextEnded = 141,
  kRuntimeMissing = 142,

  kImageNotFound = 160,
  kPullFailed = 161,
  kInvalidImage = 162,
  kSnapshotNotFound = 163,
  kVolumeNotFound = 164,
  kVolumeInUse = 165,

  kAgentNotFound = 180,
  kAgentRunNotFound = 181,
  kAgentFeatureMissing = 182,
  kAgentBusy = 183,
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_REASON_H_
