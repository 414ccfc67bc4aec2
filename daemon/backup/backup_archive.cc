#include "daemon/backup/backup_archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <ctime>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr const char* kSumsMember = "SHA256SUMS";

std::string LastErrorOf(archive* handle) {
  const char* const error = archive_error_string(handle);
  return error != nullptr ? Printable(error) : "it ends early";
}

}  // namespace

void MemberSums::Begin(std::string name) {
  Text();
  name_ = std::move(name);
  hasher_.emplace();
}

void MemberSums::Add(std::string_view bytes) {
  if (hasher_) hasher_->Add(bytes);
}

const std::string& MemberSums::Text() {
  if (hasher_) absl::StrAppend(&text_, hasher_->Finish(), "  ", name_, "\n");
  hasher_.reset();
  return text_;
}

BackupWriter::BackupWriter() : archive_(archive_write_new()) {}

BackupWriter::~BackupWriter() {
  archive_write_fail(archive_);  // Or it would fill up an unfinished member with zeros.
  archive_write_free(archive_);
}

absl::StatusOr<std::unique_ptr<BackupWriter>> BackupWriter::Make() {
  std::unique_ptr<BackupWriter> writer(new BackupWriter());
  archive* const handle = writer->archive_;
  RETURN_IF_ERROR(writer->Check(
      archive_write_set_format_pax_restricted(handle) == ARCHIVE_OK &&
      archive_write_add_filter_zstd(handle) == ARCHIVE_OK &&
      archive_write_set_bytes_per_block(handle, 0) == ARCHIVE_OK &&
      archive_write_open(handle, writer.get(), nullptr, Collect, nullptr) == ARCHIVE_OK));
  return writer;
}

absl::Status BackupWriter::Begin(const std::string& name, uint64_t size) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_copy_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600U);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  archive_entry_set_mtime(entry.get(), time(nullptr), 0);
  sums_.Begin(name);
  return Check(archive_write_header(archive_, entry.get()) == ARCHIVE_OK);
}

absl::Status BackupWriter::Write(std::string_view bytes) {
  sums_.Add(bytes);
  return Check(archive_write_data(archive_, bytes.data(), bytes.size()) == std::ssize(bytes));
}

absl::Status BackupWriter::Finish() {
  const std::string sums = sums_.Text();
  RETURN_IF_ERROR(Begin(kSumsMember, sums.size()));
  RETURN_IF_ERROR(Write(sums));
  return Check(archive_write_close(archive_) == ARCHIVE_OK);
}

ssize_t BackupWriter::Collect(archive* /*writer*/, void* self, const void* bytes, size_t size) {
  static_cast<BackupWriter*>(self)->output_.append(static_cast<const char*>(bytes), size);
  return static_cast<ssize_t>(size);
}

absl::Status BackupWriter::Check(bool ok) const {
  return ok ? absl::OkStatus() : absl::InternalError("write the archive: " + LastErrorOf(archive_));
}

BackupReader::BackupReader() : archive_(archive_read_new()) {}

BackupReader::~BackupReader() { archive_read_free(archive_); }

absl::StatusOr<std::unique_ptr<BackupReader>> BackupReader::Open(int fd) {
  std::unique_ptr<BackupReader> reader(new BackupReader());
  archive_read_support_filter_zstd(reader->archive_);
  archive_read_support_format_tar(reader->archive_);
  if (archive_read_open_fd(reader->archive_, fd, reader->buffer_.size()) == ARCHIVE_OK) {
    return reader;
  }
  return absl::DataLossError(absl::StrCat(
      "it is no backup of sandboxd, or is cut short or damaged: ", LastErrorOf(reader->archive_)));
}

absl::StatusOr<std::optional<std::string>> BackupReader::Next() {
  archive_entry* entry = nullptr;
  if (archive_read_next_header(archive_, &entry) != ARCHIVE_OK) return Damaged();
  const char* const name = archive_entry_pathname(entry);
  if (name == nullptr) return Damaged("a member has no name");
  if (name == std::string_view(kSumsMember)) {
    RETURN_IF_ERROR(CheckSums());
    return std::nullopt;
  }
  sums_.Begin(name);
  return name;
}

absl::StatusOr<std::string_view> BackupReader::Read() {
  const ssize_t count = archive_read_data(archive_, buffer_.data(), buffer_.size());
  if (count < 0) return Damaged();
  const std::string_view bytes(buffer_.data(), count);
  sums_.Add(bytes);
  return bytes;
}

absl::StatusOr<std::string> BackupReader::ReadAll(size_t max_bytes) {
  std::string text;
  while (text.size() <= max_bytes) {
    ASSIGN_OR_RETURN(const std::string_view bytes, Read());
    if (bytes.empty()) return text;
    text += bytes;
  }
  return Damaged("a member is too large");
}

absl::Status BackupReader::CheckSums() {
  const std::string& expected = sums_.Text();
  ASSIGN_OR_RETURN(const std::string found, ReadAll(expected.size()));
  if (found != expected) return Damaged("its members do not match its SHA256SUMS");
  archive_entry* entry = nullptr;
  const int next = archive_read_next_header(archive_, &entry);
  if (next == ARCHIVE_EOF) return absl::OkStatus();
  return Damaged(next == ARCHIVE_OK ? "a member follows SHA256SUMS" : "");
}

absl::Status BackupReader::Damaged(std::string_view cause) const {
  return absl::DataLossError(absl::StrCat(
      "it is cut short or damaged: ", cause.empty() ? LastErrorOf(archive_) : std::string(cause)));
}

}  // namespace sandboxd
