#ifndef CLIENTS_CLI_COPY_REPLACEMENT_H_
#define CLIENTS_CLI_COPY_REPLACEMENT_H_

#include <sys/types.h>

#include <ctime>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/unique_fd.h"

namespace sandboxd::cli {

// An entry of a local directory that is made under a temporary name, and then takes its own in one
// step. What had that name is replaced, never written through. Without Commit nothing changes.
class Replacement {
 public:
  // `directory` must outlive this. `shown` names the entry in errors.
  Replacement(const UniqueFd& directory, std::string name, std::string shown);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  // Where to make an entry that is no regular file.
  const char* temporary_name() const { return temporary_name_.c_str(); }

  // Makes it a regular file, which `fill` writes to. As with cp, a file that it replaces must be
  // writable and keeps its mode; a new one gets LocalMode(mode).
  absl::Status WriteFile(mode_t mode, absl::FunctionRef<absl::Status(int fd)> fill);

  absl::Status Commit(timespec modify_time);

 private:
  const int directory_;
  const std::string name_;
  const std::string shown_;
  const std::string temporary_name_;
};

// What a copied file may keep of its mode: not setuid, setgid or sticky.
inline mode_t SafeMode(mode_t mode) { return mode & 0777U; }

// For something new that comes from a sandbox: SafeMode, less this user's umask.
mode_t LocalMode(mode_t mode);

// Sets the time of the entry itself, also of a link, where the file system allows it.
void SetModifyTime(int directory, const char* name, timespec time);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COPY_REPLACEMENT_H_
