#include "daemon/config/config_document.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/toml/toml_text.h"
#include "base/units.h"
#include "daemon/config/nearest_key.h"
#include "toml++/toml.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxConfigBytes = size_t{4} << 20U;

// A quoted key with a dot in it is one key, and must not pass for a path.
std::string Dotted(std::string_view table, std::string_view key) {
  const bool plain = !key.empty() && !absl::StrContains(key, '.');
  return absl::StrCat(table, table.empty() ? "" : ".", plain ? Printable(key) : Quoted(key));
}

// What the tables of one document share.
struct Contents {
  std::string Locate(const toml::source_region& source) const {
    return absl::StrCat(Printable(file.native()), ":", source.begin.line, ": ");
  }

  std::filesystem::path file;
  toml::table written;
  // By dotted key.
  std::map<std::string, std::pair<std::string, toml::value<std::string>>> flags;
  std::set<std::string> known;  // Dotted keys and tables, for hints.
  toml::table effective;
};

using Faults = std::map<toml::source_position, std::string>;

class TomlTable : public ConfigTable {
 public:
  // `written` is null if the file lacks the table.
  TomlTable(Contents& contents, std::string name, const toml::table* written,
            toml::table& effective)
      : contents_(contents), name_(std::move(name)), written_(written), effective_(effective) {}

  bool Has(std::string_view key) override { return Peek(key) != nullptr; }

  std::vector<std::string> Keys() override {
    if (written_ == nullptr) return {};
    std::multimap<toml::source_position, std::string> ordered;
    for (const auto& [key, node] : *written_) ordered.emplace(key.source().begin, key.str());
    const auto keys = std::views::values(ordered);
    return {keys.begin(), keys.end()};
  }

  ConfigTable& Table(std::string_view key) override {
    std::unique_ptr<TomlTable>& table = tables_[std::string(key)];
    if (!table) {
      const toml::node* const node = Find(key);
      table = std::make_unique<TomlTable>(
          contents_, Dotted(name_, key), node != nullptr ? node->as_table() : nullptr,
          *effective_.insert_or_assign(key, toml::table()).first->second.as_table());
    }
    return *table;
  }

  absl::StatusOr<std::vector<ConfigTable*>> Tables(std::string_view key) override {
    std::vector<ConfigTable*> tables;
    const toml::node* const node = Find(key);
    if (node == nullptr || (node->is_array() && node->as_array()->empty())) return tables;
    const std::string name = Dotted(name_, key);
    if (!node->is_array_of_tables()) {
      return Invalid(key, absl::StrCat("must be a list of tables, each under [[", name, "]]"));
    }
    toml::array& effective =
        *effective_.insert_or_assign(key, toml::array()).first->second.as_array();
    for (const toml::node& item : *node->as_array()) {
      effective.push_back(toml::table());
      listed_.push_back(std::make_unique<TomlTable>(contents_, name, item.as_table(),
                                                    *effective.back().as_table()));
      tables.push_back(listed_.back().get());
    }
    return tables;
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

  absl::StatusOr<std::vector<std::string>> GetStrings(std::string_view key,
                                                      std::vector<std::string> fallback) override {
    const toml::node* const node = Find(key);
    ASSIGN_OR_RETURN(std::vector<std::string> items,
                     node != nullptr ? WrittenStrings(key, *node) : std::move(fallback));
    toml::array array;
    for (const std::string& item : items) array.push_back(item);
    // An empty list that is written may mean something else than none.
    if (node != nullptr || !items.empty()) Record(key, array);
    return items;
  }

  absl::StatusOr<std::filesystem::path> GetPath(
      std::string_view key, std::string_view scheme,
      absl::StatusOr<std::filesystem::path> fallback) override {
    if (Find(key) != nullptr) {
      ASSIGN_OR_RETURN(const std::string text, GetString(key, ""));
      fallback = ResolvePath(key, scheme, text);
    }
    if (!fallback.ok() || fallback->empty()) return fallback;
    const std::string& path = fallback->native();
    if (!IsUtf8(path)) return Invalid(key, Quoted(path) + " is not UTF-8");
    Record(key, absl::StrCat(scheme, path));
    return fallback;
  }

  absl::StatusOr<std::vector<std::filesystem::path>> GetPaths(std::string_view key) override {
    ASSIGN_OR_RETURN(const std::vector<std::string> texts, GetStrings(key, {}));
    std::vector<std::filesystem::path> paths;
    toml::array array;
    for (const std::string& text : texts) {
      ASSIGN_OR_RETURN(paths.emplace_back(), ResolvePath(key, "", text));
      array.push_back(ToUtf8(paths.back().native()));
    }
    if (!paths.empty()) Record(key, array);
    return paths;
  }

  absl::StatusOr<std::filesystem::path> ResolvePath(std::string_view key, std::string_view scheme,
                                                    std::string_view text) override {
    if (!absl::StartsWithIgnoreCase(text, scheme)) {
      return Invalid(key, absl::StrCat(Quoted(text), " is not ", scheme, "PATH"));
    }
    std::string_view path = text.substr(scheme.size());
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

  absl::Status Invalid(std::string_view key, std::string_view why) override {
    std::string subject = key.empty() ? name_ : Dotted(name_, key);
    if (const auto flag = contents_.flags.find(subject); flag != contents_.flags.end()) {
      subject = flag->second.first;
    } else if (const toml::node* const node = Peek(key)) {
      subject.insert(0, contents_.Locate(node->source()));
    } else if (written_ != nullptr && !name_.empty()) {
      subject.insert(0, contents_.Locate(written_->source()));
    }
    return absl::InvalidArgumentError(absl::StrCat(subject, ": ", why));
  }

  void FindFaults(Faults& faults) const {
    if (written_ == nullptr) return;
    for (const auto& [key, node] : *written_) {
      const std::string dotted = Dotted(name_, key.str());
      const std::string place = contents_.Locate(key.source());
      if (!asked_.contains(key.str())) {
        faults[key.source().begin] =
            absl::StrCat(place, "unknown key ", Quoted(dotted), Hint(dotted));
      } else if (tables_.contains(key.str()) && !node.is_table()) {
        faults[key.source().begin] =
            absl::StrCat(place, dotted, ": must be a table, [", dotted, "]");
      }
    }
    for (const auto& [key, table] : tables_) table->FindFaults(faults);
    for (const auto& table : listed_) table->FindFaults(faults);
  }

  // The keys that were asked for, and have neither a value nor a default.
  void FindUnset(std::set<std::string>& unset) const {
    for (const std::string& key : asked_) {
      if (!effective_.contains(key)) unset.insert(Dotted(name_, key));
    }
    for (const auto& [key, table] : tables_) table->FindUnset(unset);
    for (const auto& table : listed_) table->FindUnset(unset);
  }

 private:
  const toml::node* Peek(std::string_view key) const {
    const auto flag = contents_.flags.find(Dotted(name_, key));
    if (flag != contents_.flags.end()) return &flag->second.second;
    return written_ != nullptr ? written_->get(key) : nullptr;
  }

  const toml::node* Find(std::string_view key) {
    asked_.emplace(key);
    contents_.known.insert(Dotted(name_, key));
    return Peek(key);
  }

  template <typename T>
  void Record(std::string_view key, const T& value) {
    effective_.insert_or_assign(key, value);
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

  absl::StatusOr<std::vector<std::string>> WrittenStrings(std::string_view key,
                                                          const toml::node& node) {
    std::vector<std::string> items;
    const size_t count = node.is_array() ? node.as_array()->size() : 1;
    for (size_t i = 0; i < count; ++i) {
      std::optional<std::string> item =
          (node.is_array() ? (*node.as_array())[i] : node).value_exact<std::string>();
      if (!item) return Invalid(key, R"(must be a list of quoted strings, such as ["a", "b"])");
      if (item->empty()) return Invalid(key, "must not hold an empty string");
      if (absl::StrContains(*item, '\0')) return Invalid(key, "must not hold a NUL byte");
      items.push_back(*std::move(item));
    }
    return items;
  }

  std::string Hint(std::string_view unknown) const {
    const std::optional<std::string> nearest = NearestKey(unknown, contents_.known);
    if (!nearest) return "; `sandboxd --check-config` lists every key";
    const bool in_no_table = !absl::StrContains(*nearest, '.') && absl::StrContains(unknown, '.');
    return absl::StrCat("; did you mean ", Quoted(*nearest),
                        in_no_table ? ", above the first table?" : "?");
  }

  Contents& contents_;
  const std::string name_;  // Dotted.
  const toml::table* const written_;
  toml::table& effective_;
  std::set<std::string, std::less<>> asked_;
  std::map<std::string, std::unique_ptr<TomlTable>, std::less<>> tables_;
  std::vector<std::unique_ptr<TomlTable>> listed_;
};

class TomlDocument : public ConfigDocument {
 public:
  explicit TomlDocument(Contents contents)
      : contents_(std::move(contents)),
        top_(contents_, "", &contents_.written, contents_.effective) {}

  ConfigTable& top() override { return top_; }

  absl::Status RefuseUnknownKeys() const override {
    Faults faults;
    top_.FindFaults(faults);
    return faults.empty() ? absl::OkStatus() : absl::InvalidArgumentError(faults.begin()->second);
  }

  std::string EffectiveSettings() const override {
    std::ostringstream text;
    text << toml::toml_formatter(contents_.effective,
                                 toml::format_flags::allow_unicode_strings |
                                     toml::format_flags::relaxed_float_precision)
         << "\n\n";
    std::set<std::string> unset;
    top_.FindUnset(unset);
    for (const std::string& key : unset) text << "# Not set: " << key << '\n';
    return text.str();
  }

 private:
  Contents contents_;
  TomlTable top_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ConfigDocument>> ConfigDocument::Read(
    const std::optional<std::filesystem::path>& file, const std::vector<FlagOverride>& flags) {
  Contents contents;
  for (const auto& [flag, key, value] : flags) contents.flags.try_emplace(key, flag, value);
  if (file) {
    contents.file = *file;
    ASSIGN_OR_RETURN(const std::string text,
                     ReadTextFile(*file, "the config file", kMaxConfigBytes));
    ASSIGN_OR_RETURN(contents.written, ParseTomlText(text, Printable(file->native()) + ":"));
  }
  return std::make_unique<TomlDocument>(std::move(contents));
}

}  // namespace sandboxd
