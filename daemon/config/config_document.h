// A TOML file, read strictly: every error has the file and the line, and no key goes unnoticed.

#ifndef DAEMON_CONFIG_CONFIG_DOCUMENT_H_
#define DAEMON_CONFIG_CONFIG_DOCUMENT_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/core/settings.h"

namespace sandboxd {

// Settings, with what the daemon's own keys need besides.
class ConfigTable : public Settings {
 public:
  virtual absl::StatusOr<double> GetNumber(std::string_view key, double fallback) = 0;

  // The position of the value among `choices`, in any letter case.
  virtual absl::StatusOr<size_t> GetChoice(std::string_view key, size_t fallback,
                                           std::span<const std::string_view> choices) = 0;

  // An absolute path, written after `scheme`. A relative one starts at the file's folder, or at the
  // working directory if a flag gave it. An error in `fallback` counts only if it is needed.
  virtual absl::StatusOr<std::filesystem::path> GetPath(
      std::string_view key, std::string_view scheme,
      absl::StatusOr<std::filesystem::path> fallback) = 0;
};

// A flag that takes the place of a key.
struct FlagOverride {
  std::string flag;  // Such as "--log-level".
  std::string key;   // Such as "log.level".
  std::string value;
};

class ConfigDocument {
 public:
  // With no file the document is empty.
  static absl::StatusOr<std::unique_ptr<ConfigDocument>> Read(
      const std::optional<std::filesystem::path>& file, const std::vector<FlagOverride>& flags);

  virtual ~ConfigDocument() = default;

  // The table with this dotted name, or the top level for "". It need not be in the file.
  virtual ConfigTable& Table(std::string_view name) = 0;

  // Fails at the first key that nobody has asked for.
  virtual absl::Status RefuseUnknownKeys() const = 0;

  // Every key that was asked for, with the value that it got, as TOML.
  virtual std::string EffectiveSettings() const = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_CONFIG_DOCUMENT_H_
