#ifndef CLIENTS_CLI_MANIFEST_TOML_FIELDS_H_
#define CLIENTS_CLI_MANIFEST_TOML_FIELDS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "toml++/toml.h"

namespace sandboxd::cli {

// `kind` is such as "the manifest".
absl::StatusOr<toml::table> ReadTomlFile(const std::string& file, std::string_view kind,
                                         size_t max_bytes);

// The keys of one TOML table, read strictly. Every error has the file and the line. An absent key
// reads as empty or zero.
class TomlFields {
 public:
  // `table` must outlive this, and what it returns.
  TomlFields(std::string file, const toml::table& table) : file_(std::move(file)), table_(&table) {}

  bool Has(std::string_view key) const { return table_->contains(key); }
  std::vector<std::string> Keys() const;
  const toml::table& table() const { return *table_; }

  // Refuses a `version` beyond `newest`.
  absl::Status CheckVersion(uint32_t newest) const;

  // `what` is such as "a setup command".
  absl::Status AllowOnly(std::string_view what, const std::vector<std::string_view>& keys) const;

  absl::StatusOr<std::string> Text(std::string_view key, bool may_be_empty = false) const;
  absl::StatusOr<std::vector<std::string>> Texts(std::string_view key) const;
  absl::StatusOr<std::map<std::string, std::string>> Variables(std::string_view key) const;
  absl::StatusOr<bool> Flag(std::string_view key) const;
  absl::StatusOr<uint32_t> Count(std::string_view key) const;
  absl::StatusOr<std::optional<uint32_t>> Mode(std::string_view key) const;
  absl::StatusOr<std::chrono::nanoseconds> Duration(std::string_view key) const;
  absl::StatusOr<TomlFields> Table(std::string_view key) const;
  absl::StatusOr<std::vector<TomlFields>> Tables(std::string_view key) const;

  // Points at the table itself if it lacks `key`.
  absl::Status Invalid(std::string_view key, std::string_view why) const;

 private:
  absl::Status At(const toml::source_region& place, std::string_view message) const;

  std::string file_;
  const toml::table* table_;
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_MANIFEST_TOML_FIELDS_H_
