#include "daemon/agents/runs/placed_files.h"

#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/file_merge.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxOwnFileBytes = size_t{1} << 20U;
// With what was added to it.
constexpr size_t kMaxPlacedFileBytes = size_t{4} << 20U;

std::string CopyPath(const RunRecord& record, size_t index, std::string_view which) {
  return absl::StrCat(record.folder(), "/files/", index, ".", which);
}

// Notes each directory above `path` that writing it will make.
Task<absl::Status> NoteDirectories(Workbench& bench, RunRecord& record, const std::string& path,
                                   std::map<std::string, bool>& exists) {
  bool missing = false;
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string directory = path.substr(0, end);
    if (!exists.contains(directory)) {
      if (!missing) {
        CO_ASSIGN_OR_RETURN(const auto info,
                            co_await bench.Stat(record.directory + "/" + directory));
        missing = !info;
      }
      exists[directory] = !missing;
      if (missing) record.made_directories.push_back(directory);
    }
    missing = !exists[directory];
  }
  co_return absl::OkStatus();
}

Task<absl::Status> StageFile(Workbench& bench, RunRecord& record, AgentFile& file) {
  for (const std::string& other : file.rather) {
    CO_ASSIGN_OR_RETURN(const auto info, co_await bench.Stat(record.directory + "/" + other));
    if (!info) continue;
    file.path = other;
    break;
  }
  const std::string path = record.directory + "/" + file.path;
  CO_ASSIGN_OR_RETURN(const std::optional<FileInfo> info, co_await bench.Stat(path));
  MaybeFile before;
  if (info) {
    CO_ASSIGN_OR_RETURN(before, co_await bench.Read(path, kMaxOwnFileBytes));
    if (!before) co_return Error(Reason::kFileNotFound, Quoted(path), " is a link to nothing");
  }
  absl::StatusOr<std::string> merged = MergeFile(file.merge, before, file.content);
  if (!merged.ok()) {
    co_return Error(Reason::kInvalidArgument, "the repository's ", Quoted(file.path),
                    " cannot be added to: ", merged.status().message());
  }
  const size_t index = record.placed.size();
  if (before) CO_RETURN_IF_ERROR(co_await bench.Write(CopyPath(record, index, "before"), *before));
  if (file.merge != FileMerge::kReplace) {
    CO_RETURN_IF_ERROR(co_await bench.Write(CopyPath(record, index, "added"), file.content));
  }
  record.placed.push_back({file.path, file.merge, before.has_value(), Sha256Of(*merged)});
  file = {.path = path, .content = *std::move(merged), .executable = file.executable && !before};
  co_return absl::OkStatus();
}

Task<absl::StatusOr<std::string>> ReadCopy(Workbench& bench, std::string path) {
  CO_ASSIGN_OR_RETURN(MaybeFile copy, co_await bench.Read(path, kMaxPlacedFileBytes));
  if (!copy) co_return Error(Reason::kFileNotFound, "the agent removed ", Quoted(path));
  co_return *std::move(copy);
}

Task<absl::Status> TakeBackFile(Workbench& bench, RunRecord& record, size_t index) {
  const PlacedFile& placed = record.placed[index];
  const std::string path = record.directory + "/" + placed.path;
  CO_ASSIGN_OR_RETURN(const MaybeFile now, co_await bench.Read(path, kMaxPlacedFileBytes));
  if (!now) co_return absl::OkStatus();
  MaybeFile wanted;
  if (placed.existed) {
    CO_ASSIGN_OR_RETURN(wanted, co_await ReadCopy(bench, CopyPath(record, index, "before")));
  }
  if (now != wanted && Sha256Of(*now) != placed.sha256) {
    std::string added;
    if (placed.merge != FileMerge::kReplace) {
      CO_ASSIGN_OR_RETURN(added, co_await ReadCopy(bench, CopyPath(record, index, "added")));
    }
    if (auto unmerged = UnmergeFile(placed.merge, wanted, added, *now); unmerged.ok()) {
      wanted = *std::move(unmerged);
    } else {
      const std::string saved = CopyPath(record, index, "changed");
      CO_RETURN_IF_ERROR(co_await bench.Write(saved, *now));
      record.Warn(absl::StrCat("the agent's change to ", Quoted(placed.path), " is undone, since ",
                               unmerged.status().message(), "; its version is ", Quoted(saved)));
    }
  }
  if (wanted == now) co_return absl::OkStatus();
  if (wanted) co_return co_await bench.Write(path, *wanted);
  co_return co_await bench.Remove(path);
}

}  // namespace

Task<absl::StatusOr<std::vector<AgentFile>>> StageFiles(Workbench& bench, RunRecord& record,
                                                        std::string home,
                                                        std::vector<AgentFile> files) {
  std::map<std::string, bool> directories;
  for (AgentFile& file : files) {
    if (file.in_home()) {
      file.path.replace(0, 1, home);
      continue;
    }
    CO_RETURN_IF_ERROR(co_await NoteDirectories(bench, record, file.path, directories));
    CO_RETURN_IF_ERROR(co_await StageFile(bench, record, file));
  }
  co_return files;
}

Task<absl::Status> TakeBackFiles(Workbench& bench, RunRecord& record) {
  absl::Status first;
  for (size_t index = 0; index < record.placed.size(); ++index) {
    const absl::Status taken = co_await TakeBackFile(bench, record, index);
    if (taken.ok()) continue;
    if (ReasonOf(taken) == Reason::kSandboxEnded) co_return taken;
    first.Update(Error(ReasonOf(taken).value_or(Reason::kInternal), "sandboxd's part of ",
                       Quoted(record.placed[index].path),
                       " could not be taken back: ", taken.message()));
  }
  for (const std::string& directory : record.made_directories | std::views::reverse) {
    // One that the agent has put something in stays.
    (co_await bench.Remove(record.directory + "/" + directory)).IgnoreError();
  }
  record.placed.clear();
  record.made_directories.clear();
  co_return first;
}

}  // namespace sandboxd
