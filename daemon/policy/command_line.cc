#include "daemon/policy/command_line.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/policy/paths.h"
#include "daemon/policy/script_outline.h"
#include "daemon/policy/verdict.h"

namespace sandboxd {
namespace {

// Work is counted in bytes searched. The most takes some tens of milliseconds.
constexpr size_t kMaxWork = size_t{64} << 20U;
constexpr size_t kWorkPerComparison = 16;
constexpr size_t kWorkPerByteSpelt = 8;
constexpr int kMaxNestedShells = 4;
// How far behind a wrapper its program is looked for, in words that can be no option's value.
constexpr size_t kMaxWrapperWords = 8;

constexpr auto kShells =
    std::to_array<std::string_view>({"ash", "bash", "dash", "ksh", "sh", "su", "zsh"});
// Programs that run their arguments, after options of their own.
constexpr auto kWrappers = std::to_array<std::string_view>(
    {"busybox", "command", "doas", "env", "eval", "exec", "nice", "nohup", "setsid", "stdbuf",
     "sudo", "time", "timeout", "xargs"});
constexpr auto kKeywords = std::to_array<std::string_view>(
    {"!", "{", "do", "elif", "else", "if", "then", "until", "while"});

bool IsAmong(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view BaseName(std::string_view program) {
  return program.substr(program.rfind('/') + 1);
}

// Whether a shell would look further for the program.
bool PrecedesProgram(std::string_view word) {
  const size_t equals = word.find('=');
  return IsAmong(kKeywords, word) || (equals != std::string_view::npos && equals < word.find('/'));
}

// Such as -c or -lc.
bool AnnouncesScript(std::string_view word) {
  return word.starts_with('-') && !word.starts_with("--") && absl::StrContains(word, 'c');
}

std::string SingleSpaced(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\n\v\f\r"), absl::SkipEmpty()),
                       " ");
}

// A program with a space or a ".." in it can look like another, unless the pattern spells it out.
bool IsWhatItSeems(std::string_view program, std::string_view pattern) {
  return (!absl::StrContains(program, ' ') && !HasParentPart(program)) ||
         pattern.starts_with(program);
}

size_t CountSpecial(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return absl::StrContains(";&|()<>`#$\n", c); });
}

// "curl *" for "/usr/bin/curl *". Empty if the pattern names no program in a folder.
std::string_view WithoutFolder(std::string_view pattern) {
  const size_t slash = pattern.substr(0, pattern.find(' ')).rfind('/');
  if (slash == std::string_view::npos) return "";
  pattern.remove_prefix(slash + 1);
  return pattern.starts_with('*') ? "" : pattern;
}

}  // namespace

std::optional<std::string_view> ScriptOf(const std::vector<std::string>& argv) {
  if (argv.size() != 3 || argv[0] != "/bin/sh" || argv[1] != "-c") return std::nullopt;
  return argv[2];
}

CommandLine::CommandLine(const std::vector<std::string>& argv)
    : joined_(absl::StrJoin(argv, " ")), program_(argv.at(0)) {
  if (const std::optional<std::string_view> script = ScriptOf(argv)) {
    script_ = absl::StripAsciiWhitespace(*script);
    const ScriptOutline outline = OutlineScript(*script_);
    script_operators_ = outline.operators;
    if (!outline.commands.empty()) script_program_ = outline.commands[0][0];
  }
  AddCommand(argv, 0);
}

Match CommandLine::Compare(std::string_view pattern) {
  if (pattern == "*" || IsWrittenAs(pattern)) return Match::kSurely;
  return MayBe(SingleSpaced(pattern)) || gave_up_ ? Match::kMaybe : Match::kNo;
}

bool CommandLine::IsWrittenAs(std::string_view pattern) {
  if (!script_) return Matches(pattern, joined_) && IsWhatItSeems(program_, pattern);
  if (pattern.starts_with(program_) && Matches(pattern, joined_)) return true;
  if (!Matches(pattern, *script_) || !IsWhatItSeems(script_program_, pattern)) return false;
  // No `*` may stand for an operator. Where the pattern has some, a quoted one counts too, since
  // quoting one of the pattern's could make up for it.
  return script_operators_ == 0 ||
         (OutlineScript(pattern).operators == script_operators_ && Spend(script_->size()) &&
          CountSpecial(pattern) == CountSpecial(*script_));
}

bool CommandLine::MayBe(std::string_view pattern) {
  const std::string_view bare = WithoutFolder(pattern);
  return std::ranges::any_of(spellings_, [&](const Spelling& spelling) {
    return gave_up_ || Matches(pattern, spelling.text) ||
           (spelling.searched_for && !bare.empty() && Matches(bare, spelling.text));
  });
}

bool CommandLine::Matches(std::string_view pattern, std::string_view text) {
  // Only what lies between two stars has to be searched for.
  const bool searches = pattern.find('*') != pattern.rfind('*');
  return Spend(kWorkPerComparison + pattern.size() + (searches ? text.size() : 0)) &&
         MatchesPattern(pattern, text);
}

void CommandLine::AddCommand(std::span<const std::string> words, int depth) {
  AddProgram(words, depth);
  const size_t skipped = std::ranges::find_if_not(words, PrecedesProgram) - words.begin();
  if (skipped == words.size()) return;
  words = words.subspan(skipped);
  if (skipped > 0) AddProgram(words, depth);
  if (!IsAmong(kWrappers, BaseName(words[0]))) return;
  size_t tried = 0;
  for (size_t i = 1; i < words.size() && tried < kMaxWrapperWords; ++i) {
    if (words[i].starts_with('-') || PrecedesProgram(words[i])) continue;
    AddProgram(words.subspan(i), depth);
    if (IsAmong(kWrappers, BaseName(words[i]))) {
      tried = 0;
    } else if (!words[i - 1].starts_with('-')) {
      ++tried;
    }
  }
}

void CommandLine::AddProgram(std::span<const std::string> words, int depth) {
  if (gave_up_) return;
  const std::string& program = words[0];
  const std::string_view name = BaseName(program);
  const std::string arguments = absl::StrJoin(words.subspan(1), " ");
  AddSpelling(absl::StrCat(program, " ", arguments), /*searched_for=*/name == program);
  if (name != program) AddSpelling(absl::StrCat(name, " ", arguments));
  if (program.starts_with('/')) {
    const std::string normal = NormalPath("/", program);
    if (normal != program) AddSpelling(absl::StrCat(normal, " ", arguments));
  }

  if (!IsAmong(kShells, name)) return;
  const auto option = std::ranges::find_if(words, AnnouncesScript);
  const auto script = std::find_if(option, words.end(),
                                   [](const std::string& word) { return !word.starts_with('-'); });
  if (script == words.end()) return;
  if (depth == kMaxNestedShells) gave_up_ = true;
  AddSpelling(*script);
  if (gave_up_) return;
  const ScriptOutline outline = OutlineScript(*script);
  for (const std::vector<std::string>& command : outline.commands) AddCommand(command, depth + 1);
}

void CommandLine::AddSpelling(std::string_view text, bool searched_for) {
  if (!Spend((text.size() + sizeof(Spelling)) * kWorkPerByteSpelt)) return;
  spellings_.push_back({.text = SingleSpaced(text), .searched_for = searched_for});
}

bool CommandLine::Spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWork) gave_up_ = true;
  return !gave_up_;
}

}  // namespace sandboxd
