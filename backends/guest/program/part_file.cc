#include "backends/guest/program/part_file.h"

#include <unistd.h>

#include <algorithm>

#include "backends/system/files.h"
#include "daemon/core/file_values.h"

namespace sandboxd {
namespace {

// In small pieces, since the guest's memory counts as the sandbox's.
Result<uint64_t> CopyRange(int from, uint64_t offset, uint64_t size, int to,
                           const std::string& name) {
  std::string piece(kFileChunkBytes, '\0');
  uint64_t copied = 0;
  while (copied < size) {
    const ssize_t count = pread(from, piece.data(), std::min<uint64_t>(piece.size(), size - copied),
                                static_cast<off_t>(offset + copied));
    RETURN_IF_ERROR(Checked(count, "copy", name));
    if (count == 0) break;
    RETURN_IF_ERROR(WriteAll(to, {piece.data(), static_cast<size_t>(count)}, name));
    copied += count;
  }
  return copied;
}

}  // namespace

PartFile::~PartFile() {
  if (!path_.empty()) unlink(path_.c_str());
}

uint64_t PartFile::Fill(int file, uint64_t offset, uint64_t size) const {
  const Result<UniqueFd> part =
      OpenAt(AT_FDCWD, path_, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (!part.ok()) return 0;
  const Result<uint64_t> copied = CopyRange(file, offset, size, part->get(), path_);
  return copied.ok() ? *copied : 0;
}

Result<> PartFile::Drain(uint64_t size, int file, const std::string& name) const {
  const Result<UniqueFd> part = OpenAt(AT_FDCWD, path_, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!part.ok()) return Failure{Reason::kBackendFailed, part.status().message};
  unlink(path_.c_str());
  ASSIGN_OR_RETURN(const uint64_t copied, CopyRange(part->get(), 0, size + 1, file, name));
  if (copied == size) return Ok();
  return Failure{Reason::kBackendFailed, "the provider has changed the size of an upload"};
}

}  // namespace sandboxd
