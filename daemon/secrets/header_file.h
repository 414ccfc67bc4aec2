#ifndef DAEMON_SECRETS_HEADER_FILE_H_
#define DAEMON_SECRETS_HEADER_FILE_H_

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/core/secret.h"

namespace sandboxd {

// Reads lines of the form `Name: value`, whose values may be credentials. Empty lines and those
// that start with `#` are passed over. No error quotes the file. Blocks.
absl::StatusOr<std::vector<std::pair<std::string, Secret>>> ReadHeaderFile(
    const std::filesystem::path& file);

}  // namespace sandboxd

#endif  // DAEMON_SECRETS_HEADER_FILE_H_
