// The container of a backup: a tar archive of regular files, compressed with zstd. Its last member
// is SHA256SUMS, so a cut or a change anywhere shows. Every call blocks.

#ifndef DAEMON_BACKUP_BACKUP_ARCHIVE_H_
#define DAEMON_BACKUP_BACKUP_ARCHIVE_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/policy/sha256.h"

struct archive;

namespace sandboxd {

// The text of SHA256SUMS, as members pass by.
class MemberSums {
 public:
  void Begin(std::string name);
  void Add(std::string_view bytes);
  // Ends the current member.
  const std::string& Text();

 private:
  std::string text_;
  std::string name_;
  std::optional<Sha256Hasher> hasher_;
};

class BackupWriter {
 public:
  static absl::StatusOr<std::unique_ptr<BackupWriter>> Make();
  ~BackupWriter();

  // Exactly `size` bytes must follow.
  absl::Status Begin(const std::string& name, uint64_t size);
  absl::Status Write(std::string_view bytes);
  absl::Status Finish();

  // What has come out since the last call.
  std::string TakeOutput() { return std::exchange(output_, {}); }

 private:
  BackupWriter();

  static ssize_t Collect(archive* writer, void* self, const void* bytes, size_t size);
  absl::Status Check(bool ok) const;

  archive* const archive_;
  MemberSums sums_;
  std::string output_;
};

// What it has given out is known to be right only once Next has yielded nothing.
class BackupReader {
 public:
  // `fd` must outlive the result, and need not be seekable.
  static absl::StatusOr<std::unique_ptr<BackupReader>> Open(int fd);
  ~BackupReader();

  // The next member's name. Read the one before to its end first.
  absl::StatusOr<std::optional<std::string>> Next();
  // The next bytes of the member, valid until the next call. Empty at its end.
  absl::StatusOr<std::string_view> Read();
  absl::StatusOr<std::string> ReadAll(size_t max_bytes);

 private:
  BackupReader();

  absl::Status CheckSums();
  absl::Status Damaged(std::string_view cause = "") const;

  archive* const archive_;
  MemberSums sums_;
  std::string buffer_ = std::string(size_t{256} << 10U, '\0');
};

}  // namespace sandboxd

#endif  // DAEMON_BACKUP_BACKUP_ARCHIVE_H_
