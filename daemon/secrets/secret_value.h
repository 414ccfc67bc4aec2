// What may be a secret's value. No error quotes any part of one.

#ifndef DAEMON_SECRETS_SECRET_VALUE_H_
#define DAEMON_SECRETS_SECRET_VALUE_H_

#include <cstddef>
#include <filesystem>

#include "absl/status/statusor.h"
#include "daemon/core/secret.h"

namespace sandboxd {

// A shorter one would be redacted from text that has nothing to do with it.
inline constexpr size_t kMinSecretBytes = 8;
inline constexpr size_t kMaxSecretBytes = 16384;

// Strips a byte-order mark and the white space at both ends. What is left must be printable ASCII.
absl::StatusOr<Secret> CleanValue(const Secret& written);

// CleanValue of what the file holds. Blocks for as long as reading a small regular file does.
absl::StatusOr<Secret> ReadValueFile(const std::filesystem::path& file);

}  // namespace sandboxd

#endif  // DAEMON_SECRETS_SECRET_VALUE_H_
