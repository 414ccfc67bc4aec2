#include "daemon/audit/trail_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "daemon/audit/record_text.h"
#include "daemon/core/secret_access.h"
#include "daemon/secrets/private_file.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

// Opening a FIFO in a file's place must not hang the daemon.
constexpr int kForWriting = O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC;
constexpr uint64_t kRoomAhead = uint64_t{1} << 20U;

}  // namespace

TrailWriter::TrailWriter(AuditSettings settings, ChainKey key, const Resumption& resumption)
    : settings_(std::move(settings)), key_(std::move(key)), head_(resumption.head) {
  head_.boot = boot_;
  if (!resumption.end) {
    end_ = {.file = head_.last.sequence + 1};
    LeaveFile(resumption.opening);
    return;
  }
  const absl::Status opened = OpenFile(resumption.end->file, 0);
  end_ = *resumption.end;
  if (!opened.ok()) LeaveFile(Opening::kDisturbed);
}

absl::StatusOr<uint64_t> TrailWriter::Append(std::string_view body) {
  InspectFile();
  if (!due_opening_ && end_.offset >= settings_.max_file_bytes) LeaveFile(Opening::kFull);
  RETURN_IF_ERROR(BeginFileIfDue());
  RETURN_IF_ERROR(Write(body));
  return head_.last.sequence;
}

absl::Status TrailWriter::Inspect() {
  InspectFile();
  if (has_head()) {
    const absl::StatusOr<Secret> found = ReadPrivateFile(settings_.head_file, kHeadBytes);
    // A lack of descriptors says nothing of the head.
    if (absl::IsResourceExhausted(found.status())) return found.status();
    if (!found.ok() || SecretAccess::Reveal(*found) != head_text_) {
      head_fd_.Reset();
      head_text_.clear();
      LeaveFile(Opening::kHeadLost);
    }
  }
  return BeginFileIfDue();
}

absl::Status TrailWriter::MarkSynced(const Link& synced) {
  if (synced.sequence > head_.synced.sequence) head_.synced = synced;
  return WriteHead();
}

absl::Status TrailWriter::MarkFirst(uint64_t first) {
  head_.first = first;
  return WriteHead();
}

absl::Status TrailWriter::MarkStopped() {
  if (head_.synced == head_.last) head_.boot = kStoppedCleanly;
  return WriteHead();
}

absl::Status TrailWriter::WriteHead() {
  // A new head would hide that the old one was lost, unless the trail says so first.
  if (due_opening_ == Opening::kHeadLost) return absl::OkStatus();
  if (!head_fd_.valid()) {
    RETURN_IF_ERROR(MakePrivateFolder(settings_.head_file.parent_path(), /*durable=*/false));
    UniqueFd fd(open(settings_.head_file.c_str(), kForWriting | O_CREAT, 0600));
    struct stat info = {};
    if (!fd.valid() || fstat(fd.get(), &info) != 0 ||
        (std::cmp_greater(info.st_size, kHeadBytes) && ftruncate(fd.get(), kHeadBytes) != 0)) {
      return FileError("open", settings_.head_file);
    }
    head_fd_ = std::move(fd);
  }
  std::string text = FormatHead(key_, head_);
  errno = ENOSPC;  // For a short write.
  if (std::cmp_not_equal(pwrite(head_fd_.get(), text.data(), text.size(), 0), text.size())) {
    return FileError("write", settings_.head_file);
  }
  head_text_ = std::move(text);
  return absl::OkStatus();
}

absl::Status TrailWriter::OpenFile(uint64_t file, int flags) {
  path_ = settings_.dir / TrailFileName(file);
  UniqueFd fd(open(path_.c_str(), kForWriting | O_APPEND | flags, 0600));
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return FileError("open", path_);
  fd_ = std::move(fd);
  inode_ = info.st_ino;
  set_aside_at_ = 0;
  end_ = {.file = file, .offset = static_cast<uint64_t>(info.st_size)};
  return absl::OkStatus();
}

void TrailWriter::LeaveFile(Opening why) {
  fd_.Reset();
  due_opening_ = std::max(why, due_opening_.value_or(why));
  if (why == Opening::kDisturbed) {
    Log(LogLevel::kError, "the audit trail does not end as the daemon left it",
        {{"dir", settings_.dir.native()}, {"remedy", "run `sandboxctl audit verify`"}});
  } else if (why == Opening::kHeadLost) {
    Log(LogLevel::kError, "the head of the audit trail is missing or was changed",
        {{"head_file", settings_.head_file.native()}});
  }
}

// Before each record, or one could go to a file that nobody will see again.
void TrailWriter::InspectFile() {
  struct stat info = {};
  if (fd_.valid() && (stat(path_.c_str(), &info) != 0 || info.st_ino != inode_ ||
                      std::cmp_not_equal(info.st_size, end_.offset))) {
    LeaveFile(Opening::kDisturbed);
  }
}

absl::Status TrailWriter::BeginFileIfDue() {
  if (!due_opening_) return absl::OkStatus();
  if (!fd_.valid()) {
    RETURN_IF_ERROR(MakePrivateFolder(settings_.dir, /*durable=*/false));
    RETURN_IF_ERROR(OpenFile(head_.last.sequence + 1, O_CREAT));
    // What a stranger has put there must not run into the first record.
    if (end_.offset != 0 && write(fd_.get(), "\n", 1) == 1) ++end_.offset;
  }
  RETURN_IF_ERROR(Write(FormatBody(OpeningRecord(*due_opening_), absl::Now())));
  if (std::exchange(due_opening_, std::nullopt) == Opening::kHeadLost) {
    // Ahead of the truth, so that not even a loss of power can take this record unnoticed.
    MarkSynced(head_.last).IgnoreError();
  }
  return absl::OkStatus();
}

// So that a disk which is full for a moment fails nobody's action. It is no fault if there is none.
void TrailWriter::SetRoomAside() {
  if (end_.offset < set_aside_at_ || end_.offset >= settings_.max_file_bytes) return;
  set_aside_at_ = end_.offset + (kRoomAhead / 4);
  const uint64_t bytes = std::min(kRoomAhead, settings_.max_file_bytes - end_.offset);
  fallocate(fd_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(end_.offset),
            static_cast<off_t>(bytes));
}

absl::Status TrailWriter::Write(std::string_view body) {
  SetRoomAside();
  SealedRecord record = Seal(key_, head_.last, body);
  for (std::string_view rest = record.line; !rest.empty();) {
    const ssize_t count = write(fd_.get(), rest.data(), rest.size());
    if (count < 0) {
      absl::Status error = FileError("write", path_);
      const bool torn = rest.size() < record.line.size();
      if (torn && ftruncate(fd_.get(), static_cast<off_t>(end_.offset)) != 0) {
        LeaveFile(Opening::kDisturbed);
      }
      return error;
    }
    rest.remove_prefix(count);
  }
  end_.offset += record.line.size();
  head_.last = std::move(record.link);
  head_.boot = boot_;
  // The record stands even if the head lags. The next sync tries again, and reports.
  WriteHead().IgnoreError();
  return absl::OkStatus();
}

}  // namespace sandboxd
