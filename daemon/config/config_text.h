#ifndef DAEMON_CONFIG_CONFIG_TEXT_H_
#define DAEMON_CONFIG_CONFIG_TEXT_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace sandboxd {

// The contents of a config file. Fails, naming the cause, unless it is a small file of UTF-8.
absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& file);

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_CONFIG_TEXT_H_
