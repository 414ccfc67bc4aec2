#include "backends/guest/program/atomic_file.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "backends/system/files.h"

namespace sandboxd {

Result<std::unique_ptr<AtomicFile>> AtomicFile::Begin(Account account, Entry entry,
                                                      std::string path) {
  std::unique_ptr<AtomicFile> self(
      new AtomicFile(std::move(account), std::move(entry), std::move(path)));
  const ActingAs acting(self->account_);
  std::string name = TemporaryName();
  self->file_.Reset(openat(self->entry_.parent.get(), name.c_str(),
                           O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!self->file_.valid()) return SystemFailure("write", self->path_);
  self->temporary_name_ = std::move(name);
  return self;
}

AtomicFile::AtomicFile(Account account, Entry entry, std::string path)
    : account_(std::move(account)), entry_(std::move(entry)), path_(std::move(path)) {}

AtomicFile::~AtomicFile() {
  if (temporary_name_.empty()) return;
  const ActingAs acting(account_);
  unlinkat(entry_.parent.get(), temporary_name_.c_str(), 0);
}

Result<> AtomicFile::Append(std::string_view data) { return WriteAll(file_.get(), data, path_); }

Result<> AtomicFile::Commit(uint32_t mode) {
  const ActingAs acting(account_);
  const int parent = entry_.parent.get();
  RETURN_IF_ERROR(Checked(fchmod(file_.get(), mode), "chmod", path_));
  RETURN_IF_ERROR(Checked(renameat(parent, temporary_name_.c_str(), parent, entry_.name.c_str()),
                          "write", path_));
  temporary_name_.clear();
  return Ok();
}

}  // namespace sandboxd
