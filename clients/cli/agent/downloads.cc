#include "clients/cli/agent/downloads.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "clients/cli/copy/archive.h"
#include "clients/cli/copy/replacement.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {
namespace {

absl::Status WriteDownload(const absl::StatusOr<std::unique_ptr<client::Download>>& download,
                           int fd) {
  RETURN_IF_ERROR(download);
  return Pour([&] { return (*download)->Next(); },
              [fd](std::string_view piece) { return WriteAll(fd, piece); });
}

absl::Status SaveArtifact(const client::Files& files, const std::string& remote_folder,
                          const v1::AgentArtifact& artifact, const std::string& folder) {
  const std::string& path = artifact.raw_path().empty() ? artifact.path() : artifact.raw_path();
  std::vector<std::string> parts = absl::StrSplit(path, '/');
  const auto misleads = [](const std::string& part) {
    return part.empty() || part == "." || part == ".." || absl::StrContains(part, '\0');
  };
  if (std::ranges::any_of(parts, misleads)) {
    return absl::DataLossError("refused the artifact's path " + Quoted(path));
  }
  const std::string shown = absl::StrCat(folder, "/", path);
  const std::string name = std::move(parts.back());
  parts.pop_back();
  UniqueFd directory(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& part : parts) {
    if (!directory.valid()) break;
    mkdirat(directory.get(), part.c_str(), ACCESSPERMS);
    directory = UniqueFd(
        openat(directory.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  }
  if (!directory.valid()) return FileError("make the folder of", shown);

  Replacement file(directory, name, shown);
  RETURN_IF_ERROR(file.WriteFile(DEFFILEMODE, [&](int fd) {
    if (artifact.has_content()) return WriteAll(fd, artifact.content());
    const std::string remote = absl::StrCat(remote_folder, "/", path);
    return WriteDownload(files.StartRead(remote, {.length = artifact.size_bytes()}), fd);
  }));
  return file.Commit({.tv_nsec = UTIME_NOW});
}

}  // namespace

absl::Status SaveArtifacts(const client::Sandbox& sandbox, const v1::AgentRun& run,
                           const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + Quoted(folder));
  for (const v1::AgentArtifact& artifact : run.result().artifacts()) {
    RETURN_IF_ERROR(SaveArtifact(sandbox.files(), run.working_directory(), artifact, folder));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SaveWorkspace(const client::Sandbox& sandbox) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "find the folder for temporary files");
  std::string path = folder / "sandboxd-workspace-XXXXXX.tar";
  const UniqueFd file(mkostemps(path.data(), /*suffixlen=*/4, O_CLOEXEC));
  if (!file.valid()) return FileError("create", path);
  absl::Status saved = WriteDownload(sandbox.files().StartReadTree("."), file.get());
  if (saved.ok()) return path;
  unlink(path.c_str());
  return saved;
}

}  // namespace sandboxd::cli
