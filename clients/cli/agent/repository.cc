#include "clients/cli/agent/repository.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/programs.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/unique_fd.h"
#include "clients/cli/copy/archive.h"
#include "clients/cli/io.h"
#include "clients/cli/manifest/manifest_flags.h"

namespace sandboxd::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxGitConfigBytes = size_t{1} << 20U;

bool LiesInRepository(fs::path folder) {
  for (std::error_code unknown; !fs::exists(folder / ".git", unknown);
       folder = folder.parent_path()) {
    if (!folder.has_relative_path()) return false;
  }
  return true;
}

// Returns what git printed.
absl::StatusOr<std::string> AskGit(const fs::path& folder, std::vector<std::string> words,
                                   bool show_errors) {
  words.insert(words.begin(), {"git", "-c", "core.fsmonitor=", "-C", folder.native()});
  const UniqueFd output(memfd_create("ignored", MFD_CLOEXEC));
  ProgramLaunch git = {.path = FindOnPath("git").value_or(""),
                       .argv = std::move(words),
                       .environment = OwnEnvironment(),
                       .descriptors = {{STDOUT_FILENO, output.get()}}};
  if (show_errors) git.descriptors[STDERR_FILENO] = STDERR_FILENO;
  const pid_t pid = StartProgram(std::move(git));
  int status = -1;
  if (pid > 0) TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  const off_t size = status == 0 ? lseek(output.get(), 0, SEEK_END) : -1;
  if (size >= 0) {
    std::string paths(size, '\0');
    if (pread(output.get(), paths.data(), paths.size(), 0) == size) return paths;
  }
  return absl::FailedPreconditionError(
      "--repo: git " + std::string(pid > 0 ? "failed" : "is missing") +
      ", so it is not known what it ignores in " + Quoted(folder.native()) +
      "; `--copy DIR:.` copies all of a folder");
}

// Each path ends with a NUL, and that of a folder with a slash before it.
absl::StatusOr<std::string> AskGitWhatItIgnores(const fs::path& folder) {
  absl::StatusOr<std::string> paths = AskGit(
      folder, {"ls-files", "--exclude-standard", "-z", "--others", "--ignored", "--directory"},
      /*show_errors=*/false);
  if (paths.ok()) return paths;
  // That fails deep inside an ignored folder, which is copied whole, as the ignored one would be.
  return AskGit(folder, {"check-ignore", "--quiet", "."}, /*show_errors=*/true);
}

// A user or a password in an HTTP address, or a header such as CI systems add.
bool HoldsCredential(std::string_view git_config) {
  const std::vector<std::string_view> words =
      absl::StrSplit(git_config, absl::ByAnyChar(" \t\n=\""));
  return std::ranges::any_of(words, [](std::string_view word) {
    const size_t scheme = word.find("://");
    return absl::EqualsIgnoreCase(word, "extraheader") ||
           (absl::StartsWithIgnoreCase(word, "http") && scheme != std::string_view::npos &&
            word.find('@') < word.find('/', scheme + 3));
  });
}

// `prefix` leads from `top` to a folder of a repository, and is empty or ends with a slash.
absl::Status AddIgnored(const fs::path& top, const std::string& prefix,
                        std::set<std::string>& paths) {
  ASSIGN_OR_RETURN(const std::string ignored, AskGitWhatItIgnores(top / prefix));
  for (const std::string_view path : absl::StrSplit(ignored, '\0', absl::SkipEmpty())) {
    paths.insert(absl::StrCat(prefix, absl::StripSuffix(path, "/")));
  }
  return absl::OkStatus();
}

// Git does not look into submodules and nested repositories, so each is asked by itself.
absl::StatusOr<std::set<std::string>> FindWhatStaysHere(const fs::path& folder) {
  std::set<std::string> paths;
  if (LiesInRepository(folder)) RETURN_IF_ERROR(AddIgnored(folder, "", paths));
  std::error_code unknown;
  // In a worktree or a submodule, .git is a file that points to a folder of this machine.
  if (!fs::is_directory(folder / ".git", unknown)) paths.emplace(".git");
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(folder);
    const fs::file_status status = entry->symlink_status(unknown);
    if (paths.contains(name)) {
      entry.disable_recursion_pending();
    } else if (fs::is_directory(status) && fs::exists(entry->path() / ".git", unknown)) {
      RETURN_IF_ERROR(AddIgnored(folder, name + "/", paths));
    } else if (fs::is_regular_file(status) && name.ends_with("/config") &&
               absl::StrContains("/" + name, "/.git/")) {
      const absl::StatusOr<std::string> config =
          ReadTextFile(entry->path(), "git's config", kMaxGitConfigBytes);
      if (config.ok() && !HoldsCredential(*config)) continue;
      Warn(absl::StrCat("left out ", Quoted(name), ", which may hold a credential"));
      paths.insert(name);
    }
  }
  if (!error) return paths;
  return absl::ErrnoToStatus(error.value(),
                             "--repo: cannot read all of " + Quoted(folder.native()));
}

}  // namespace

absl::StatusOr<Workspace> RepositoryWorkspace(const std::string& source) {
  if (absl::StrContains(source, "://")) {
    ASSIGN_OR_RETURN(Workspace clone, WorkspaceFrom({.clones = {source}}));
    clone.manifest.mutable_entries(0)->set_path(".");
    return clone;
  }
  std::error_code error;
  const fs::path folder = fs::canonical(source, error);
  if (error) return absl::ErrnoToStatus(error.value(), "--repo: cannot read " + Quoted(source));
  if (!fs::is_directory(folder, error)) {
    return absl::InvalidArgumentError("--repo: " + Quoted(source) + " is not a folder");
  }
  ASSIGN_OR_RETURN(std::set<std::string> left_out, FindWhatStaysHere(folder));
  Workspace copy;
  v1::ManifestEntry& entry = *copy.manifest.add_entries();
  entry.set_path(".");
  entry.mutable_uploaded_tree();
  copy.uploads.emplace_back([folder, left_out = std::move(left_out)](const Sink& sink) {
    return PackWithout(folder, left_out, sink);
  });
  return copy;
}

}  // namespace sandboxd::cli
