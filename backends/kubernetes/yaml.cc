#include "backends/kubernetes/yaml.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace sandboxd::kubernetes {
namespace {

// YAML 1.1, in which a file's mode can be written as 0644.
Json TypedScalar(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  if (lower == "true" || lower == "yes" || lower == "on") return true;
  if (lower == "false" || lower == "no" || lower == "off") return false;
  char* end = nullptr;
  const int64_t whole = std::strtoll(text.c_str(), &end, /*base=*/0);
  if (!text.empty() && *end == '\0') return whole;
  const bool is_decimal = text.find_first_not_of("+-.0123456789") == std::string::npos;
  if (double number = 0; is_decimal && absl::SimpleAtod(text, &number)) return number;
  return text;
}

// Copying and printing recurse.
constexpr size_t kMaxYamlDepth = 64;

size_t LevelsOf(const Json& value) {
  if (!value.is_structured()) return 0;
  size_t deepest = 0;
  for (const Json& child : value) deepest = std::max(deepest, LevelsOf(child));
  return deepest + 1;
}

// It reports as the parser does, by exceptions.
class JsonBuilder : public YAML::EventHandler {
 public:
  explicit JsonBuilder(Scalars scalars) : scalars_(scalars) {}

  Json Take() { return std::move(document_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    constexpr int kMaxDocuments = 16;
    mark_ = mark;
    // The parser finds endless empty ones where it is stuck.
    if (++documents_ > kMaxDocuments) Fail("this is not YAML");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { Add(mark, anchor, {}); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    constexpr size_t kMaxCopiedBytes = size_t{1} << 20U;
    mark_ = mark;
    if (!anchors_.contains(anchor)) Fail("an alias stands within its own anchor");
    copied_bytes_ += TextOf(anchors_[anchor]).size();
    if (copied_bytes_ > kMaxCopiedBytes) Fail("aliases stand for more than 1 MiB");
    CheckDepth(mark, LevelsOf(anchors_[anchor]));
    Add(mark, YAML::NullAnchor, anchors_[anchor]);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    mark_ = mark;
    if (!IsUtf8(value)) Fail("the text is not UTF-8");
    const bool is_key = !open_.empty() && open_.back().value.is_object() && !open_.back().key;
    const bool is_typed = scalars_ == Scalars::kTyped && tag == "?" && !is_key;
    Add(mark, anchor, is_typed ? TypedScalar(value) : Json(value));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    CheckDepth(mark, 1);
    open_.push_back({Json::array(), mark, anchor});
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    CheckDepth(mark, 1);
    open_.push_back({Json::object(), mark, anchor});
  }
  void OnMapEnd() override { Close(); }

 private:
  struct Collection {
    Json value;
    YAML::Mark mark;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<std::string> key;  // Whose value comes next.
    std::set<std::string> keys;
  };

  [[noreturn]] void Fail(const std::string& why) const { throw YAML::ParserException(mark_, why); }

  void CheckDepth(const YAML::Mark& mark, size_t added_levels) {
    mark_ = mark;
    if (open_.size() + added_levels <= kMaxYamlDepth) return;
    Fail(absl::StrCat("it nests more than ", kMaxYamlDepth, " levels deep"));
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    Add(closed.mark, closed.anchor, std::move(closed.value));
  }

  void Add(const YAML::Mark& mark, YAML::anchor_t anchor, Json value) {
    mark_ = mark;
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    if (open_.empty()) {
      if (value.is_null()) return;
      if (!document_.is_null()) Fail("a second document begins, and the file may hold only one");
      document_ = std::move(value);
    } else if (open_.back().value.is_array()) {
      open_.back().value.push_back(std::move(value));
    } else {
      AddToMapping(open_.back(), std::move(value));
    }
  }

  void AddToMapping(Collection& mapping, Json value) const {
    const std::optional<std::string> key = std::exchange(mapping.key, std::nullopt);
    if (!key) {
      if (!value.is_string()) Fail("a key is not text");
      const std::string& name = mapping.key.emplace(value.get<std::string>());
      if (!mapping.keys.insert(name).second) Fail("the key " + Quoted(name) + " stands twice");
    } else if (key != "<<") {
      mapping.value[*key] = std::move(value);
    } else {
      for (const Json& source : value.is_array() ? value : Json::array({value})) {
        if (!source.is_object()) Fail("`<<` merges only mappings");
        mapping.value.insert(source.begin(), source.end());
      }
    }
  }

  const Scalars scalars_;
  YAML::Mark mark_;
  int documents_ = 0;
  size_t copied_bytes_ = 0;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Json> anchors_;
  Json document_;
};

// What no editor shows, and the parser's errors do not name.
std::string HintAtUnseen(std::string_view text) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::StrContains(line, "\u00A0"))
      return absl::StrCat("; line ", number, " has a no-break space");
    if (const size_t tab = line.find('\t');
        tab != std::string_view::npos && tab == line.find_first_not_of(' ')) {
      return absl::StrCat("; line ", number, " is indented with a tab");
    }
  }
  return "";
}

}  // namespace

absl::StatusOr<Json> ParseYaml(const std::string& text, Scalars scalars) {
  // The parser would take it for one line, and for none after a comment.
  if (absl::StrContains(text, '\r') && !absl::StrContains(text, '\n')) {
    return absl::InvalidArgumentError(
        "its lines end with a lone CR; save the file with LF or CRLF");
  }
  std::istringstream stream(text);
  JsonBuilder builder(scalars);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", error.mark.line + 1, ": ", Printable(error.msg), HintAtUnseen(text)));
  }
  Json document = builder.Take();
  if (!document.is_object()) return absl::InvalidArgumentError("it holds no YAML mapping");
  return document;
}

}  // namespace sandboxd::kubernetes
