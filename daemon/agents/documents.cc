#include "daemon/agents/documents.h"

#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/toml/toml_text.h"
#include "daemon/core/error.h"
#include "toml++/toml.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxDepth = 64;
// A Tree finds a key by comparing it with every other.
constexpr size_t kMaxKeys = 1024;
// Far beyond any true count, and safe to add up.
constexpr uint64_t kMaxCount = uint64_t{1} << 40U;

absl::Status TooLarge() {
  return Error(Reason::kInvalidArgument, "it nests more than ", kMaxDepth,
               " deep, or has more than ", kMaxKeys, " keys in one place");
}

// Reads JSON without keeping it.
class ShapeCheck : public Tree::json_sax_t {
 public:
  const absl::Status& status() const { return status_; }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Tree::binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return Enter(); }
  bool start_array(size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(std::string& /*key*/) override { return Require(++keys_.back() <= kMaxKeys); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Tree::exception& /*error*/) override {
    status_ = Error(Reason::kInvalidArgument, "it is not valid JSON, at byte ", position);
    return false;
  }

 private:
  bool Enter() {
    keys_.push_back(0);
    return Require(keys_.size() <= kMaxDepth);
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }
  bool Require(bool within_bounds) {
    if (!within_bounds) status_ = TooLarge();
    return within_bounds;
  }

  std::vector<size_t> keys_;
  absl::Status status_;
};

// Blanks each comma that comes last in a list or an object, which the parser would refuse.
std::string WithoutTrailingCommas(std::string_view json) {
  std::string text(json);
  size_t comma = std::string::npos;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = json.substr(i);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const std::string_view end = rest[1] == '/' ? "\n" : "*/";
      i = std::min(json.find(end, i + 2), json.size()) + end.size() - 1;
    } else if (!absl::ascii_isspace(rest[0])) {
      if ((rest[0] == '}' || rest[0] == ']') && comma != std::string::npos) text[comma] = ' ';
      comma = rest[0] == ',' ? i : std::string::npos;
      if (rest[0] != '"') continue;
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    }
  }
  return text;
}

absl::StatusOr<Tree> FromToml(const toml::node& node, size_t depth) {
  if (depth > kMaxDepth) return TooLarge();
  if (const toml::table* const table = node.as_table()) {
    if (table->size() > kMaxKeys) return TooLarge();
    Tree object = Tree::object();
    for (const auto& [key, value] : *table) {
      ASSIGN_OR_RETURN(object[std::string(key.str())], FromToml(value, depth + 1));
    }
    return object;
  }
  if (const toml::array* const array = node.as_array()) {
    Tree list = Tree::array();
    for (const toml::node& item : *array) {
      ASSIGN_OR_RETURN(list.emplace_back(), FromToml(item, depth + 1));
    }
    return list;
  }
  if (node.is_string()) return Tree(node.as_string()->get());
  if (node.is_boolean()) return Tree(node.as_boolean()->get());
  if (node.is_integer()) return Tree(node.as_integer()->get());
  if (node.is_floating_point()) return Tree(node.as_floating_point()->get());
  return Error(Reason::kInvalidArgument, "line ", node.source().begin.line,
               " has a date or a time, which cannot be merged");
}

absl::Status AppendAsToml(const Tree& tree, std::string_view key, toml::array& to) {
  if (tree.is_object()) {
    toml::table table;
    for (const auto& [name, member] : tree.items()) {
      toml::array value;
      RETURN_IF_ERROR(AppendAsToml(member, name, value));
      table.insert(name, std::move(value.front()));
    }
    to.push_back(std::move(table));
  } else if (tree.is_array()) {
    toml::array items;
    for (const Tree& item : tree) RETURN_IF_ERROR(AppendAsToml(item, key, items));
    to.push_back(std::move(items));
  } else if (tree.is_string()) {
    to.push_back(ToUtf8(tree.get_ref<const std::string&>()));
  } else if (tree.is_boolean()) {
    to.push_back(tree.get<bool>());
  } else if (tree.is_number_integer()) {
    to.push_back(tree.get<int64_t>());
  } else if (tree.is_number()) {
    to.push_back(tree.get<double>());
  } else {
    return Error(Reason::kInvalidArgument, Quoted(key), " is null, which TOML cannot say");
  }
  return absl::OkStatus();
}

void MergeMembers(Tree& base, const Tree& added, bool whole) {
  for (const auto& [key, value] : added.items()) {
    Tree merged = std::move(base[key]);
    base.erase(key);
    // In OpenCode's permissions a word is short for a table, and must outlast more rules.
    if ((key == "permission" || key == "bash") && merged.is_string() && value.is_object()) {
      merged = Tree{{"*", merged}};
    }
    if (!whole && merged.is_object() && value.is_object()) {
      MergeMembers(merged, value, key == "mcp" || key == "mcp_servers" || key == "mcpServers");
    } else if (!whole && merged.is_array() && value.is_array()) {
      absl::flat_hash_set<std::string> present;
      for (const Tree& item : merged) present.insert(JsonLine(item));
      for (const Tree& item : value) {
        if (!present.contains(JsonLine(item))) merged.push_back(item);
      }
    } else {
      merged = value;
    }
    base[key] = std::move(merged);
  }
}

}  // namespace

absl::StatusOr<Tree> ParseJsonObject(std::string_view text) {
  const std::string json = WithoutTrailingCommas(text);
  ShapeCheck check;
  Tree::sax_parse(json, &check, Tree::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  RETURN_IF_ERROR(check.status());
  Tree tree = Tree::parse(json, nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!tree.is_object()) return Error(Reason::kInvalidArgument, "it is not a JSON object");
  return tree;
}

absl::StatusOr<Tree> ParseToml(std::string_view text) {
  const absl::StatusOr<toml::table> table = ParseTomlText(text, "line ");
  if (!table.ok()) return Error(Reason::kInvalidArgument, table.status().message());
  return FromToml(*table, 0);
}

std::string JsonLine(const Tree& tree) {
  return tree.dump(-1, ' ', false, Tree::error_handler_t::replace);
}

std::string JsonFile(const Tree& tree) {
  return tree.dump(2, ' ', false, Tree::error_handler_t::replace) + "\n";
}

absl::StatusOr<std::string> TomlFile(const Tree& object) {
  toml::array top;
  RETURN_IF_ERROR(AppendAsToml(object, "", top));
  std::ostringstream text;
  text << toml::toml_formatter(top.front(), toml::format_flags::none) << '\n';
  return std::move(text).str();
}

void MergeTrees(Tree& base, const Tree& added) {
  if (added.is_object()) MergeMembers(base, added, false);
}

const Tree& Member(const Tree& tree, std::string_view key) {
  static const Tree& nothing = *new Tree();
  const auto found = tree.find(key);
  return found == tree.end() ? nothing : *found;
}

std::span<const Tree> ItemsOf(const Tree& list) {
  if (!list.is_array()) return {};
  return list.get_ref<const Tree::array_t&>();
}

std::string TextOf(const Tree& tree) { return tree.is_string() ? tree.get<std::string>() : ""; }

uint64_t CountOf(const Tree& tree) {
  return tree.is_number_unsigned() ? std::min(tree.get<uint64_t>(), kMaxCount) : 0;
}

double AmountOf(const Tree& tree) {
  return tree.is_number() ? std::clamp<double>(tree.get<double>(), 0, kMaxCount) : 0;
}

}  // namespace sandboxd
