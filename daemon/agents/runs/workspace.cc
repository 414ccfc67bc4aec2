#include "daemon/agents/runs/workspace.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

// NOLINTBEGIN(readability-identifier-naming): made by embed.bzl.
extern "C" const char sandboxd_agent_survey_begin[], sandboxd_agent_survey_end[];
extern "C" const char sandboxd_agent_changes_begin[], sandboxd_agent_changes_end[];
// NOLINTEND(readability-identifier-naming)

namespace sandboxd {
namespace {

constexpr size_t kMaxSentDiffBytes = size_t{2} << 20U;
constexpr size_t kMaxSentArtifactBytes = size_t{512} << 10U;
constexpr size_t kMaxArtifacts = 256;
constexpr size_t kMaxArtifactPathBytes = 1024;
constexpr size_t kMaxEntriesSearched = 200'000;
constexpr size_t kMaxFolderBytes = 2048;

// Yields its stdout. `purpose` follows "sandboxd could not".
Task<absl::StatusOr<std::string>> RunScript(Workbench& bench, std::string id, std::string script,
                                            std::vector<std::string> arguments,
                                            std::string directory, std::string_view purpose) {
  Command command = {.id = std::move(id),
                     .argv = {"/bin/sh", "-c", std::move(script), "sandboxd-agent"},
                     .working_directory = std::move(directory),
                     .timeout = kHousekeepingTime};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  const absl::StatusOr<Captured> ran = co_await bench.Capture(std::move(command));
  if (!ran.ok()) {
    co_return Error(ReasonOf(ran.status()).value_or(Reason::kInternal), "sandboxd could not ",
                    purpose, ": ", ran.status().message());
  }
  if (ShellStatus(*ran->info.result) == 0) co_return ran->out;
  const bool no_directory = ran->info.result->start_failure == StartFailure::kBadDirectory;
  co_return Error(no_directory ? Reason::kFileNotFound : Reason::kFileOperationFailed,
                  "sandboxd could not ", purpose, ": its script ", ran->Failure());
}

// Also writes the diff from `base`, if that is not empty.
Task<absl::StatusOr<std::string>> StoreTree(Workbench& bench, const RunRecord& record,
                                            const std::string& base) {
  std::vector<std::string> arguments = {record.state_folder, record.folder()};
  if (!base.empty()) arguments.push_back(base);
  const std::string id = record.key + (base.empty() ? ".before" : ".after");
  const std::string script(sandboxd_agent_changes_begin, sandboxd_agent_changes_end);
  const std::string_view purpose =
      base.empty() ? "note the files for the diff, which skip_diff leaves out" : "make the diff";
  CO_ASSIGN_OR_RETURN(std::string tree, co_await RunScript(bench, id, script, std::move(arguments),
                                                           record.directory, purpose));
  absl::StripAsciiWhitespace(&tree);
  if (tree.size() < 40 || tree.size() > 64 || !std::ranges::all_of(tree, absl::ascii_isxdigit)) {
    co_return Error(Reason::kFileOperationFailed, "the sandbox's git named no tree");
  }
  co_return tree;
}

// `path` is absolute. It gets a hash if it has no more than `room` bytes.
Task<absl::Status> HashIfSmall(Workbench& bench, const std::string& path, size_t room,
                               KeptFile& file) {
  if (file.size > room) co_return absl::OkStatus();
  CO_ASSIGN_OR_RETURN(const MaybeFile contents, co_await bench.Read(path, room));
  if (contents && contents->size() == file.size) file.sha256 = Sha256Of(*contents);
  co_return absl::OkStatus();
}

class ArtifactSearch {
 public:
  ArtifactSearch(Workbench& bench, const RunRecord& record) : bench_(bench), record_(record) {}

  const std::map<std::string, uint64_t>& sizes() const { return sizes_; }
  bool gave_up() const { return gave_up_; }
  bool met_long_path() const { return met_long_path_; }

  // Yields whether it matches any file.
  Task<absl::StatusOr<bool>> Add(const std::string& pattern) {
    glob_ = absl::StrReplaceAll(pattern, {{"\\", "\\\\"}, {"?", "\\?"}, {"[", "\\["}});
    matched_ = false;
    const size_t star = pattern.find('*');
    const size_t slash = pattern.rfind('/', star);
    const std::string start = star == std::string::npos
                                  ? pattern
                                  : pattern.substr(0, slash == std::string::npos ? 0 : slash);
    const auto info = co_await bench_.Stat(record_.directory + "/" + start);
    if (ReasonOf(info.status()) == Reason::kNotADirectory) co_return false;
    CO_RETURN_IF_ERROR(info);
    if (*info) Visit(start, **info);
    while (!directories_.empty() && !gave_up_) {
      const std::string directory = std::move(directories_.back());
      directories_.pop_back();
      CO_RETURN_IF_ERROR(co_await Enter(directory));
    }
    co_return matched_;
  }

 private:
  Task<absl::Status> Enter(const std::string& directory) {
    DirectoryQuery query = {.limit = 1000};
    do {
      const auto page = co_await bench_.List(record_.directory + "/" + directory, query);
      if (ReasonOf(page.status()) == Reason::kFileAccessDenied) break;
      CO_RETURN_IF_ERROR(page);
      for (const FileInfo& entry : page->entries) {
        if (entry.name == ".git" || entry.name == ".sandboxd") continue;
        Visit(directory.empty() ? entry.name : directory + "/" + entry.name, entry);
      }
      query.after = page->next;
      gave_up_ |= (searched_ += page->entries.size() + 1) > kMaxEntriesSearched;
    } while (!query.after.empty() && !gave_up_);
    co_return absl::OkStatus();
  }

  void Visit(const std::string& path, const FileInfo& info) {
    met_long_path_ |= path.size() > kMaxArtifactPathBytes;
    if (path.size() > kMaxArtifactPathBytes) return;
    if (info.type == FileType::kDirectory) directories_.push_back(path);
    if (info.type != FileType::kRegular ||
        fnmatch(glob_.c_str(), path.c_str(), FNM_LEADING_DIR) != 0) {
      return;
    }
    matched_ = true;
    gave_up_ |= sizes_.size() == kMaxArtifacts && !sizes_.contains(path);
    if (!gave_up_) sizes_[path] = info.size;
  }

  Workbench& bench_;
  const RunRecord& record_;
  std::string glob_;
  bool matched_ = false;
  std::vector<std::string> directories_;
  std::map<std::string, uint64_t> sizes_;
  size_t searched_ = 0;
  bool gave_up_ = false;
  bool met_long_path_ = false;
};

}  // namespace

Task<absl::StatusOr<Survey>> SurveyWorkspace(Workbench& bench, RunRecord& record,
                                             const AgentPlan& plan) {
  CO_ASSIGN_OR_RETURN(const AgentLaunch launch, plan.LaunchAt({}, ""));
  const Environment& variables = launch.command.environment;
  const std::string script(sandboxd_agent_survey_begin, sandboxd_agent_survey_end);
  std::vector<std::string> arguments = {plan.task.program,
                                        variables.contains("PATH") ? variables.at("PATH") : ""};
  CO_ASSIGN_OR_RETURN(
      const std::string out,
      co_await RunScript(bench, record.key + ".survey", script, std::move(arguments),
                         plan.task.working_directory, "look at the sandbox"));
  const std::vector<std::string> parts = absl::StrSplit(out, '\0');
  const auto is_folder = [](const std::string& path) {
    return path.starts_with('/') && path.size() <= kMaxFolderBytes && IsUtf8(path);
  };
  if (parts.size() != 6 || !is_folder(parts[0]) || !is_folder(parts[1])) {
    co_return Error(Reason::kFileOperationFailed,
                    "sandboxd could not look at the sandbox: its script printed ", Quoted(out));
  }
  record.directory = parts[0];
  record.state_folder = parts[1];
  const std::set<std::string> found = absl::StrSplit(parts[4], ' ');
  co_return Survey{.site = {.directory = record.directory,
                            .home = absl::StrCat(record.state_folder, "/agents/", record.agent_id),
                            .root = parts[2] == "0",
                            .has_ripgrep = found.contains("rg"),
                            .user_home_fits = found.contains("home")},
                   .path = parts[3],
                   .has_program = found.contains("program"),
                   .has_git = found.contains("git")};
}

Task<absl::StatusOr<std::string>> StoreBaseline(Workbench& bench, const RunRecord& record) {
  const std::string none;
  co_return co_await StoreTree(bench, record, none);
}

Task<absl::Status> CollectDiff(Workbench& bench, RunRecord& record) {
  CO_RETURN_IF_ERROR(co_await StoreTree(bench, record, record.base_tree));
  KeptFile diff = {.path = record.folder() + "/diff"};
  CO_ASSIGN_OR_RETURN(const std::optional<FileInfo> info, co_await bench.Stat(diff.path));
  if (!info) co_return Error(Reason::kFileNotFound, "the diff was removed from the sandbox");
  diff.size = info->size;
  CO_RETURN_IF_ERROR(co_await HashIfSmall(bench, diff.path, kMaxSentDiffBytes, diff));
  record.diff = std::move(diff);
  co_return absl::OkStatus();
}

Task<absl::Status> CollectArtifacts(Workbench& bench, RunRecord& record) {
  ArtifactSearch search(bench, record);
  for (const std::string& pattern : record.aftermath.artifacts) {
    CO_ASSIGN_OR_RETURN(const bool matched, co_await search.Add(pattern));
    if (search.gave_up()) {
      record.Warn(absl::StrCat("artifacts are left out, from ", Quoted(pattern),
                               " on: the most is ", kMaxArtifacts, " among ", kMaxEntriesSearched,
                               " files"));
      break;
    }
    if (!matched) record.Warn(absl::StrCat("no file matches the artifact ", Quoted(pattern)));
  }
  if (search.met_long_path()) {
    record.Warn(absl::StrCat("paths of more than ", kMaxArtifactPathBytes,
                             " bytes are left out of the artifacts"));
  }
  record.artifacts.clear();
  size_t room = kMaxSentArtifactBytes;
  for (const auto& [path, size] : search.sizes()) {
    KeptFile file = {.path = path, .size = size};
    const std::string absolute = record.directory + "/" + path;
    // One that cannot be read is listed all the same.
    (co_await HashIfSmall(bench, absolute, room, file)).IgnoreError();
    if (!file.sha256.empty()) room -= size;
    record.artifacts.push_back(std::move(file));
  }
  co_return absl::OkStatus();
}

}  // namespace sandboxd
