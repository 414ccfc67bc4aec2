#include "clients/cli/manifest/toml_fields.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/toml/toml_text.h"
#include "base/units.h"

namespace sandboxd::cli {

absl::StatusOr<toml::table> ReadTomlFile(const std::string& file, std::string_view kind,
                                         size_t max_bytes) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file, kind, max_bytes));
  return ParseTomlText(text, Printable(file) + ":");
}

std::vector<std::string> TomlFields::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, node] : *table_) keys.emplace_back(key.str());
  return keys;
}

absl::Status TomlFields::CheckVersion(uint32_t newest) const {
  ASSIGN_OR_RETURN(const uint32_t version, Count("version"));
  if (version <= newest) return absl::OkStatus();
  return Invalid("version", absl::StrCat("this sandboxctl reads version ", newest));
}

absl::Status TomlFields::AllowOnly(std::string_view what,
                                   const std::vector<std::string_view>& keys) const {
  const toml::key* first = nullptr;
  for (const auto& [key, node] : *table_) {
    if (std::ranges::count(keys, key.str()) > 0) continue;
    if (first == nullptr || key.source().begin < first->source().begin) first = &key;
  }
  if (first == nullptr) return absl::OkStatus();
  return At(first->source(), absl::StrCat("unknown key ", Quoted(first->str()), "; ", what,
                                          " takes ", absl::StrJoin(keys, ", ")));
}

absl::StatusOr<std::string> TomlFields::Text(std::string_view key, bool may_be_empty) const {
  if (!Has(key)) return "";
  std::optional<std::string> text = table_->get(key)->value_exact<std::string>();
  if (!text) return Invalid(key, "must be a quoted string");
  if (text->empty() && !may_be_empty) return Invalid(key, "must not be empty");
  return *std::move(text);
}

absl::StatusOr<std::vector<std::string>> TomlFields::Texts(std::string_view key) const {
  std::vector<std::string> texts;
  if (!Has(key)) return texts;
  const toml::array* const items = table_->get(key)->as_array();
  if (items == nullptr || (!items->empty() && !items->is_homogeneous(toml::node_type::string))) {
    return Invalid(key, R"(must be a list of quoted strings, such as ["make", "test"])");
  }
  for (const toml::node& item : *items) texts.push_back(item.as_string()->get());
  return texts;
}

absl::StatusOr<std::map<std::string, std::string>> TomlFields::Variables(
    std::string_view key) const {
  std::map<std::string, std::string> variables;
  if (!Has(key)) return variables;
  const toml::table* const table = table_->get(key)->as_table();
  if (table == nullptr) return Invalid(key, R"(must be a table, such as { CI = "true" })");
  const TomlFields fields(file_, *table);
  for (const auto& [name, node] : *table) {
    ASSIGN_OR_RETURN(variables[std::string(name.str())],
                     fields.Text(name.str(), /*may_be_empty=*/true));
  }
  return variables;
}

absl::StatusOr<bool> TomlFields::Flag(std::string_view key) const {
  if (!Has(key)) return false;
  const std::optional<bool> flag = table_->get(key)->value_exact<bool>();
  if (!flag) return Invalid(key, "must be true or false, without quotes");
  return *flag;
}

absl::StatusOr<uint32_t> TomlFields::Count(std::string_view key) const {
  if (!Has(key)) return 0;
  const int64_t count = table_->get(key)->value_exact<int64_t>().value_or(0);
  if (count >= 1 && count <= std::numeric_limits<int32_t>::max()) return count;
  return Invalid(key, "must be a whole number from 1, without quotes");
}

absl::StatusOr<std::optional<uint32_t>> TomlFields::Mode(std::string_view key) const {
  if (!Has(key)) return std::nullopt;
  const toml::node& node = *table_->get(key);
  int64_t mode = -1;
  if (const auto* const text = node.as_string()) {
    const std::string_view digits = absl::StripPrefix(text->get(), "0o");
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), mode, 8);
    if (error != std::errc() || end != digits.end()) mode = -1;
  } else if (const auto* const number = node.as_integer()) {
    // A bare 644 is decimal, which nobody means.
    if (number->flags() == toml::value_flags::format_as_octal) mode = number->get();
  }
  if (mode >= 0 && mode <= 07777) return static_cast<uint32_t>(mode);
  return Invalid(key, R"(must be octal, written as "755" or 0o755)");
}

absl::StatusOr<std::chrono::nanoseconds> TomlFields::Duration(std::string_view key) const {
  if (!Has(key)) return std::chrono::nanoseconds(0);
  const toml::node& node = *table_->get(key);
  if (!node.is_string() && !node.is_integer()) return Invalid(key, R"(must be such as "90s")");
  absl::StatusOr<std::chrono::nanoseconds> duration = ParseDuration(
      node.is_string() ? node.as_string()->get() : absl::StrCat(node.as_integer()->get()));
  if (!duration.ok()) return Invalid(key, duration.status().message());
  if (duration->count() == 0) return Invalid(key, "must be more than zero");
  return duration;
}

absl::StatusOr<TomlFields> TomlFields::Table(std::string_view key) const {
  static const toml::table* const empty = new toml::table;
  const toml::table* const table = Has(key) ? table_->get(key)->as_table() : empty;
  if (table == nullptr) return Invalid(key, "must be a table");
  return TomlFields(file_, *table);
}

absl::StatusOr<std::vector<TomlFields>> TomlFields::Tables(std::string_view key) const {
  std::vector<TomlFields> tables;
  if (!Has(key)) return tables;
  const toml::array* const items = table_->get(key)->as_array();
  if (items == nullptr || (!items->empty() && !items->is_array_of_tables())) {
    return Invalid(key, absl::StrCat("must be a list of tables, each under [[", key, "]]"));
  }
  for (const toml::node& item : *items) tables.emplace_back(file_, *item.as_table());
  return tables;
}

absl::Status TomlFields::Invalid(std::string_view key, std::string_view why) const {
  if (!Has(key)) return At(table_->source(), why);
  return At(table_->get(key)->source(), absl::StrCat(Printable(key), ": ", why));
}

absl::Status TomlFields::At(const toml::source_region& place, std::string_view message) const {
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(file_), ":", place.begin.line, ": ", message));
}

}  // namespace sandboxd::cli
