#include "daemon/config/config_document.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/config/config_text.h"
#include "daemon/config/nearest_key.h"
#include "toml++/toml.h"

namespace sandboxd {
namespace {

std::string Dotted(std::string_view table, std::string_view key) {
  return absl::StrCat(table, table.empty() ? "" : ".", key);
}

// What the tables of one document share. Keys are dotted.
struct Contents {
  std::string Locate(const toml::source_region& source) const {
    return absl::StrCat(Printable(file.native()), ":", source.begin.line, ": ");
  }

  std::filesystem::path file;
  toml::table written;
  std::map<std::string, std::pair<std::string, toml::value<std::string>>> flags;
  std::set<std::string> known_keys;
  std::set<std::string> known_tables;
  toml::table effective;
};

class TomlTable : public ConfigTable {
 public:
  TomlTable(Contents& contents, std::string name) : contents_(contents), name_(std::move(name)) {
    std::string path;
    for (const std::string_view part : absl::StrSplit(name_, '.', absl::SkipEmpty())) {
      path = Dotted(path, part);
      contents.known_tables.insert(path);
      effective_ = effective_->emplace<toml::table>(part).first->second.as_table();
    }
  }

  absl::StatusOr<bool> GetBool(std::string_view key, bool fallback) override {
    return Get(key, fallback, "must be true or false, without quotes");
  }

  absl::StatusOr<int64_t> GetInteger(std::string_view key, int64_t fallback, int64_t least,
                                     int64_t most) override {
    const std::string rule =
        absl::StrCat("must be an integer from ", least, " to ", most, ", without quotes");
    ASSIGN_OR_RETURN(const int64_t value, Get(key, fallback, rule));
    if (value < least || value > most) return Invalid(key, rule);
    return value;
  }

  absl::StatusOr<double> GetNumber(std::string_view key, double fallback) override {
    const toml::node* const node = Find(key);
    const std::optional<double> value = node != nullptr ? node->value<double>() : fallback;
    if (!value) return Invalid(key, "must be a number, without quotes");
    Record(key, *value);
    return *value;
  }

  absl::StatusOr<std::string> GetString(std::string_view key, std::string fallback) override {
    ASSIGN_OR_RETURN(std::string value, Get(key, std::move(fallback), "must be a quoted string"));
    if (absl::StrContains(value, '\0')) return Invalid(key, "must not hold a NUL byte");
    return value;
  }

  absl::StatusOr<uint64_t> GetSize(std::string_view key, uint64_t fallback) override {
    ASSIGN_OR_RETURN(const uint64_t size, GetQuantity(key, fallback, ParseSize, "512M"));
    const std::string rounded = FormatSize(size);
    Record(key, ParseSize(rounded).value_or(0) == size ? rounded : absl::StrCat(size, "B"));
    return size;
  }

  absl::StatusOr<std::chrono::nanoseconds> GetDuration(std::string_view key,
                                                       std::chrono::nanoseconds fallback) override {
    ASSIGN_OR_RETURN(const auto duration, GetQuantity(key, fallback, ParseDuration, "90s"));
    Record(key, FormatDuration(duration));
    return duration;
  }

  absl::StatusOr<size_t> GetChoice(std::string_view key, size_t fallback,
                                   std::span<const std::string_view> choices) override {
    ASSIGN_OR_RETURN(const std::string text, GetString(key, std::string(choices[fallback])));
    const auto found =
        std::ranges::find(choices, absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)));
    if (found == choices.end()) {
      return Invalid(key,
                     absl::StrCat(Quoted(text), " is not one of ", absl::StrJoin(choices, ", ")));
    }
    Record(key, *found);
    return found - choices.begin();
  }

  absl::StatusOr<std::filesystem::path> GetPath(
      std::string_view key, std::string_view scheme,
      absl::StatusOr<std::filesystem::path> fallback) override {
    ASSIGN_OR_RETURN(std::filesystem::path path,
                     Find(key) != nullptr ? WrittenPath(key, scheme) : std::move(fallback));
    if (!IsUtf8(path.native())) return Invalid(key, Quoted(path.native()) + " is not UTF-8");
    Record(key, absl::StrCat(scheme, path.native()));
    return path;
  }

  absl::Status Invalid(std::string_view key, std::string_view why) override {
    std::string subject = Dotted(name_, key);
    if (const auto flag = contents_.flags.find(subject); flag != contents_.flags.end()) {
      subject = flag->second.first;
    } else if (const toml::node* const node = Find(key)) {
      subject.insert(0, contents_.Locate(node->source()));
    }
    return absl::InvalidArgumentError(absl::StrCat(subject, ": ", why));
  }

 private:
  const toml::node* Find(std::string_view key) {
    const std::string dotted = Dotted(name_, key);
    contents_.known_keys.insert(dotted);
    const auto flag = contents_.flags.find(dotted);
    if (flag != contents_.flags.end()) return &flag->second.second;
    return contents_.written.at_path(dotted).node();
  }

  template <typename T>
  void Record(std::string_view key, const T& value) {
    effective_->insert_or_assign(key, value);
  }

  template <typename T>
  absl::StatusOr<T> Get(std::string_view key, T fallback, std::string_view rule) {
    const toml::node* const node = Find(key);
    std::optional<T> value = node != nullptr ? node->value_exact<T>() : std::move(fallback);
    if (!value) return Invalid(key, rule);
    Record(key, *value);
    return *std::move(value);
  }

  // From a string, or from an integer as if it were quoted.
  template <typename T>
  absl::StatusOr<T> GetQuantity(std::string_view key, T fallback,
                                absl::StatusOr<T> (*parse)(std::string_view),
                                std::string_view example) {
    const toml::node* const node = Find(key);
    if (node == nullptr) return fallback;
    if (!node->is_string() && !node->is_integer()) {
      return Invalid(key, absl::StrCat("must be a string such as \"", example, "\""));
    }
    absl::StatusOr<T> value = parse(node->is_string() ? node->as_string()->get()
                                                      : absl::StrCat(node->as_integer()->get()));
    if (!value.ok()) return Invalid(key, value.status().message());
    return value;
  }

  absl::StatusOr<std::filesystem::path> WrittenPath(std::string_view key, std::string_view scheme) {
    ASSIGN_OR_RETURN(const std::string text, GetString(key, ""));
    if (!absl::StartsWithIgnoreCase(text, scheme)) {
      return Invalid(key, absl::StrCat(Quoted(text), " is not ", scheme, "PATH"));
    }
    std::string_view path = std::string_view(text).substr(scheme.size());
    if (path.starts_with("///")) path.remove_prefix(2);  // As in unix:///run/a.sock.
    if (path.empty()) return Invalid(key, "the path is empty");
    if (path.starts_with('~')) return Invalid(key, "~ is not expanded; write the whole path");
    const bool from_flag = contents_.flags.contains(Dotted(name_, key));
    std::error_code error;
    std::filesystem::path absolute =
        std::filesystem::absolute(from_flag ? path : contents_.file.parent_path() / path, error);
    if (error) return Invalid(key, "find the working directory: " + error.message());
    return absolute;
  }

  Contents& contents_;
  std::string name_;
  toml::table* effective_ = &contents_.effective;
};

class TomlDocument : public ConfigDocument {
 public:
  explicit TomlDocument(Contents contents) : contents_(std::move(contents)) {}

  ConfigTable& Table(std::string_view name) override {
    return tables_.try_emplace(std::string(name), contents_, std::string(name)).first->second;
  }

  absl::Status RefuseUnknownKeys() const override {
    std::map<toml::source_position, std::string> faults;
    FindFaults(contents_.written, "", faults);
    return faults.empty() ? absl::OkStatus() : absl::InvalidArgumentError(faults.begin()->second);
  }

  std::string EffectiveSettings() const override {
    std::ostringstream text;
    text << toml::toml_formatter(contents_.effective,
                                 toml::format_flags::allow_unicode_strings |
                                     toml::format_flags::relaxed_float_precision)
         << '\n';
    return text.str();
  }

 private:
  void FindFaults(const toml::table& table, std::string_view name,
                  std::map<toml::source_position, std::string>& faults) const {
    for (const auto& [key, node] : table) {
      // A quoted key with a dot in it is one key, and must not pass for a path.
      const bool plain = !key.empty() && !absl::StrContains(key.str(), '.');
      const std::string dotted = Dotted(name, plain ? std::string(key.str()) : Quoted(key.str()));
      const std::string place = contents_.Locate(key.source());
      if (!contents_.known_tables.contains(dotted)) {
        if (contents_.known_keys.contains(dotted)) continue;
        faults[key.source().begin] =
            absl::StrCat(place, "unknown key ", Quoted(dotted), Hint(dotted));
      } else if (node.is_table()) {
        FindFaults(*node.as_table(), dotted, faults);
      } else {
        faults[key.source().begin] =
            absl::StrCat(place, dotted, ": must be a table, [", dotted, "]");
      }
    }
  }

  std::string Hint(std::string_view unknown) const {
    std::set<std::string> known = contents_.known_keys;
    known.insert(contents_.known_tables.begin(), contents_.known_tables.end());
    const std::optional<std::string> nearest = NearestKey(unknown, known);
    if (!nearest) return "; `sandboxd --check-config` lists every key";
    const bool in_no_table = !absl::StrContains(*nearest, '.') && absl::StrContains(unknown, '.');
    return absl::StrCat("; did you mean ", Quoted(*nearest),
                        in_no_table ? ", above the first table?" : "?");
  }

  Contents contents_;
  std::map<std::string, TomlTable> tables_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ConfigDocument>> ConfigDocument::Read(
    const std::optional<std::filesystem::path>& file, const std::vector<FlagOverride>& flags) {
  Contents contents;
  for (const auto& [flag, key, value] : flags) contents.flags.try_emplace(key, flag, value);
  if (file) {
    contents.file = *file;
    ASSIGN_OR_RETURN(const std::string text, ReadConfigText(*file));
    try {
      contents.written = toml::parse(text);
    } catch (const toml::parse_error& error) {
      return absl::InvalidArgumentError(absl::StrCat(
          contents.Locate(error.source()), "not valid TOML: ", Printable(error.description())));
    }
  }
  return std::make_unique<TomlDocument>(std::move(contents));
}

}  // namespace sandboxd
