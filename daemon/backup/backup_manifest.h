// The members of a backup, which docs/state.md describes.

#ifndef DAEMON_BACKUP_BACKUP_MANIFEST_H_
#define DAEMON_BACKUP_BACKUP_MANIFEST_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// Apart from the first, each has the name that it has in a state folder.
inline constexpr const char* kManifestMember = "manifest.json";
inline constexpr const char* kDatabaseMember = "state.db";
inline constexpr const char* kAuditHeadMember = "audit.head";
inline constexpr const char* kAuditKeyMember = "audit.key";
inline constexpr const char* kEgressKeyMember = "egress-ca.pem";
// These are folders.
inline constexpr const char* kAuditMembers = "audit";
inline constexpr const char* kSecretMembers = "secrets";
inline constexpr const char* kBackendMembers = "backends";

struct BackupManifest {
  std::string create_time;  // RFC 3339.
  bool with_secrets = false;
};

// Adds the versions of this build.
std::string WriteBackupManifest(const BackupManifest& manifest);

// Fails if a newer sandboxd wrote it.
absl::StatusOr<BackupManifest> ReadBackupManifest(std::string_view text);

}  // namespace sandboxd

#endif  // DAEMON_BACKUP_BACKUP_MANIFEST_H_
