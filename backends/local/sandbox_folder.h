#ifndef BACKENDS_LOCAL_SANDBOX_FOLDER_H_
#define BACKENDS_LOCAL_SANDBOX_FOLDER_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"
#include "daemon/core/channel.h"

namespace sandboxd {

// What a backend has noted about a sandbox, by key.
using FolderRecord = std::multimap<std::string, std::string, std::less<>>;

// A guest that is still alive or unreaped. The descriptor is a pidfd.
struct GuestProcess {
  pid_t pid = 0;
  UniqueFd handle;
};

// How a dial reaches the guest's socket.
enum class Dialling : uint8_t {
  kDirect,  // It connects.
  // It sends one end of a socket pair in a datagram. gVisor can take in a socket of the host, but
  // cannot accept on one.
  kPassed,
};

// The folder of a sandbox on this host. It is made first and removed last, and its record names all
// else that the sandbox holds before that exists, so a sandbox can be destroyed from its id alone.
class SandboxFolder {
 public:
  SandboxFolder(const std::filesystem::path& backend_directory, const std::string& id);

  // The ids that have a folder.
  static Result<std::vector<std::string>> List(const std::filesystem::path& backend_directory);

  const std::filesystem::path& path() const { return path_; }

  // Returns the open folder.
  Result<UniqueFd> Make(const FolderRecord& record) const;
  // Empty if there is no folder.
  Result<FolderRecord> ReadRecord() const;
  Result<> Remove() const;

  // The socket on which the guest is to listen.
  Result<UniqueFd> Listen(Dialling dialling) const;
  // As Box::Dial. It does not block.
  absl::StatusOr<std::unique_ptr<Channel>> Dial(Dialling dialling = Dialling::kDirect) const;
  // For Dialling::kPassed: whether anyone has that socket. They do not notice.
  bool IsListenedOn() const;

  Result<> RecordGuest(pid_t pid) const;
  // Empty if the guest is gone, even if its pid has been given to another process.
  static Result<std::optional<GuestProcess>> FindGuest(const FolderRecord& record);

 private:
  Result<> Append(std::string_view lines) const;

  std::filesystem::path path_;
};

// Kills the guest, waits for its end, and reaps it if it is our child.
Result<> KillGuest(const GuestProcess& guest);

}  // namespace sandboxd

#endif  // BACKENDS_LOCAL_SANDBOX_FOLDER_H_
