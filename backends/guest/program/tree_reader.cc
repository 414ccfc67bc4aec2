#include "backends/guest/program/tree_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "backends/guest/program/paths.h"
#include "base/text.h"

namespace sandboxd {

TreeReader::TreeReader(Account account, TreeWalker walker, std::vector<std::string> exclude)
    : account_(std::move(account)), walker_(std::move(walker)), exclude_(std::move(exclude)) {}

Result<std::optional<std::vector<TreeItem>>> TreeReader::NextBatch() {
  constexpr int kMaxSteps = 128;
  const ActingAs acting(account_);
  std::vector<TreeItem> batch;
  size_t bytes = 0;
  for (int steps = 0; steps < kMaxSteps && bytes < kFileChunkBytes; ++steps) {
    if (unread_bytes_ > 0) {
      ASSIGN_OR_RETURN(std::string piece, ReadPiece());
      bytes += piece.size();
      batch.emplace_back(std::move(piece));
      continue;
    }
    ASSIGN_OR_RETURN(const TreeWalker::Step step, walker_.Next());
    if (step == TreeWalker::Step::kDone) {
      if (batch.empty()) return std::nullopt;
      break;
    }
    if (step == TreeWalker::Step::kLeaveDirectory) continue;
    Result<std::optional<TreeEntry>> entry = ReadEntry();
    if (entry.FailedWith(ENOENT)) continue;
    RETURN_IF_ERROR(entry);
    if (std::optional<TreeEntry>& found = *entry) {
      batch.emplace_back(std::move(*found));
    } else {
      walker_.Skip();
    }
  }
  return batch;
}

Result<std::string> TreeReader::ReadPiece() {
  std::string piece(std::min<uint64_t>(unread_bytes_, kFileChunkBytes), '\0');
  const ssize_t count = read(file_.get(), piece.data(), piece.size());
  RETURN_IF_ERROR(Checked(count, "read", walker_.path()));
  if (count == 0) {
    return Failure{Reason::kFileOperationFailed,
                   Quoted(walker_.path()) + " shrank while it was read; try again"};
  }
  piece.resize(count);
  unread_bytes_ -= count;
  return piece;
}

Result<std::optional<TreeEntry>> TreeReader::ReadEntry() {
  const std::string& path = walker_.path();
  const struct stat& status = walker_.status();
  if (IsTemporaryName(walker_.name()) || IsExcluded(path, exclude_)) return std::nullopt;
  if (path.size() >= PATH_MAX) return SystemFailure(ENAMETOOLONG, "read", path);

  TreeEntry entry;
  ASSIGN_OR_RETURN(entry.info, Describe(walker_.parent(), walker_.name(), status));
  if (entry.info.type == FileType::kSocket || entry.info.type == FileType::kDevice) {
    return std::nullopt;
  }
  entry.info.name = path;
  const uint64_t size = std::exchange(entry.info.size, 0);
  if (entry.info.type != FileType::kRegular) return entry;

  Result<UniqueFd> file = OpenForReading(walker_.parent(), walker_.name(), O_NOFOLLOW);
  if (!file.ok()) return SystemFailure(file.status().error_number, "read", path);
  if (status.st_nlink > 1) {
    const auto [first, added] = first_links_.emplace(std::pair(status.st_dev, status.st_ino), path);
    if (!added) {
      entry.hard_link = first->second;
      return entry;
    }
  }
  file_ = *std::move(file);
  unread_bytes_ = entry.info.size = size;
  return entry;
}

}  // namespace sandboxd
