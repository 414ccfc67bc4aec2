#ifndef BACKENDS_GUEST_PROGRAM_ATOMIC_FILE_H_
#define BACKENDS_GUEST_PROGRAM_ATOMIC_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "backends/guest/program/account.h"
#include "backends/guest/program/paths.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"

namespace sandboxd {

// New contents for an entry, which take its place in one step or not at all. Callers hold no
// ActingAs: it makes its own.
class AtomicFile {
 public:
  // `path` is for messages.
  static Result<std::unique_ptr<AtomicFile>> Begin(Account account, Entry entry, std::string path);
  ~AtomicFile();

  // For the metadata, before Commit.
  int fd() const { return file_.get(); }

  Result<> Append(std::string_view data);
  Result<> Commit(uint32_t mode);

 private:
  AtomicFile(Account account, Entry entry, std::string path);

  Account account_;
  Entry entry_;
  std::string path_;
  std::string temporary_name_;  // Empty unless that file exists.
  UniqueFd file_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_ATOMIC_FILE_H_
