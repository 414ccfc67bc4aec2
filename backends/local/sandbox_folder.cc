#include "backends/local/sandbox_folder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "backends/guest/protocol/socket_channel.h"
#include "backends/local/helper_process.h"
#include "backends/system/descriptor_passing.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/linux_calls.h"
#include "backends/system/process_table.h"
#include "backends/system/status.h"
#include "backends/system/tree_walker.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr const char* kSandboxes = "sandboxes";
// Lines of "KEY VALUE". It sorts after the folder's other names, and so is removed last.
constexpr const char* kRecord = "~record";
constexpr std::string_view kRecordVersion = "1";

// Calls bind or connect. It goes through the open folder, whose path may be too long for a socket.
Result<UniqueFd> OpenSocket(const std::filesystem::path& folder, Dialling dialling,
                            decltype(connect)* call, std::string_view action) {
  ASSIGN_OR_RETURN(const UniqueFd directory, OpenAt(AT_FDCWD, folder, O_PATH | O_DIRECTORY));
  sockaddr_un address = {.sun_family = AF_UNIX};
  (PathOfFd(directory.get()) + "/guest.sock").copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int type = dialling == Dialling::kDirect ? SOCK_STREAM : SOCK_DGRAM;
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd.valid() || call(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    return SystemFailure(action, folder.native());
  }
  return fd;
}

Result<UniqueFd> Connect(const std::filesystem::path& folder, Dialling dialling) {
  ASSIGN_OR_RETURN(UniqueFd socket,
                   OpenSocket(folder, dialling, &connect, "connect to the guest in"));
  if (dialling == Dialling::kDirect) return socket;
  ASSIGN_OR_RETURN(SocketPair pair, MakeSocketPair());
  // gVisor cannot do this for the guest, as MakeSocketChannel would.
  const int buffer_bytes = 1 << 20;
  setsockopt(pair.theirs.get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
  RETURN_IF_ERROR(SendDescriptors(socket.get(), {{0, pair.theirs.get()}}));
  return std::move(pair.ours);
}

// A pid, when it started, and in which boot. Empty if there is no such process.
std::string IdentityOf(pid_t pid) {
  static const auto* const boot_id = [] {
    const Result<std::string> id = ReadSmallFile(AT_FDCWD, "/proc/sys/kernel/random/boot_id");
    return new std::string(id.ok() ? id->substr(0, id->find('\n')) : "unknown");
  }();
  const std::optional<ProcessStatus> status = ReadProcessStatus(pid);
  if (!status) return "";
  return std::to_string(pid) + ' ' + std::to_string(status->start_tick) + ' ' + *boot_id;
}

}  // namespace

SandboxFolder::SandboxFolder(const std::filesystem::path& backend_directory, const std::string& id)
    : path_(backend_directory / kSandboxes / id) {}

Result<std::vector<std::string>> SandboxFolder::List(
    const std::filesystem::path& backend_directory) {
  const std::filesystem::path path = backend_directory / kSandboxes;
  const Result<UniqueFd> directory = OpenAt(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (directory.FailedWith(ENOENT)) return std::vector<std::string>();
  RETURN_IF_ERROR(directory);
  return ListNames(directory->get(), path.native());
}

Result<UniqueFd> SandboxFolder::Make(const FolderRecord& record) const {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) return SystemFailure(error.value(), "make the folder", path_.native());
  std::string lines = "version " + std::string(kRecordVersion) + '\n';
  for (const auto& [key, value] : record) absl::StrAppend(&lines, key, " ", value, "\n");
  RETURN_IF_ERROR(Append(lines));
  return OpenAt(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
}

Result<> SandboxFolder::Append(std::string_view lines) const {
  const std::filesystem::path path = path_ / kRecord;
  ASSIGN_OR_RETURN(const UniqueFd file,
                   OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600));
  return WriteAll(file.get(), lines, path.native());
}

Result<FolderRecord> SandboxFolder::ReadRecord() const {
  const Result<std::string> text = ReadSmallFile(AT_FDCWD, path_ / kRecord);
  if (text.FailedWith(ENOENT)) return FolderRecord();
  RETURN_IF_ERROR(text);
  FolderRecord record;
  std::vector<std::string_view> lines = Fields(*text, '\n');
  lines.pop_back();  // Empty, or cut short by a crash.
  for (const std::string_view line : lines) {
    const size_t space = line.find(' ');
    record.emplace(line.substr(0, space), line.substr(space + 1));
  }
  const auto version = record.find("version");
  if (version != record.end() && version->second != kRecordVersion) {
    return Failure{Reason::kBackendFailed, Quoted(path_.native()) + " is from a newer sandboxd"};
  }
  return record;
}

Result<> SandboxFolder::Remove() const { return RemoveTree(AT_FDCWD, path_); }

Result<UniqueFd> SandboxFolder::Listen(Dialling dialling) const {
  ASSIGN_OR_RETURN(UniqueFd listener,
                   OpenSocket(path_, dialling, &bind, "make the guest's socket in"));
  // Whoever holds a datagram socket could otherwise send to the host's abstract addresses.
  const int result =
      dialling == Dialling::kDirect ? listen(listener.get(), 8) : shutdown(listener.get(), SHUT_WR);
  RETURN_IF_ERROR(Checked(result, "listen in", path_.native()));
  return listener;
}

absl::StatusOr<std::unique_ptr<Channel>> SandboxFolder::Dial(Dialling dialling) const {
  Result<UniqueFd> socket = Connect(path_, dialling);
  if (socket.FailedWith(ECONNREFUSED) || socket.FailedWith(ENOENT)) {
    return Error(Reason::kSandboxEnded, socket.status().message);
  }
  if (!socket.ok()) return BackendStatus(socket.status());
  return BackendStatusOr(MakeSocketChannel(*std::move(socket)));
}

bool SandboxFolder::IsListenedOn() const {
  return OpenSocket(path_, Dialling::kPassed, &connect, "connect to the guest in").ok();
}

Result<> SandboxFolder::RecordGuest(pid_t pid) const {
  const std::string identity = IdentityOf(pid);
  if (identity.empty()) return Failure{Reason::kBackendFailed, "/proc does not show the guest"};
  return Append("guest " + identity + '\n');
}

Result<std::optional<GuestProcess>> SandboxFolder::FindGuest(const FolderRecord& record) {
  const auto line = record.find("guest");
  if (line == record.end()) return std::nullopt;
  const auto pid = static_cast<pid_t>(ParseNumber(Fields(line->second, ' ')[0]).value_or(0));
  // Opened before the comparison, so that it names the process that was compared.
  UniqueFd handle(OpenPidFd(pid));
  if (!handle.valid()) {
    // The last two are for a number that is now a thread's.
    if (errno == ESRCH || errno == EINVAL || errno == ENOENT) return std::nullopt;
    return SystemFailure("open the guest's process");
  }
  const std::string identity = IdentityOf(pid);
  if (identity.empty() && SignalPidFd(handle.get(), 0) == 0) {
    return Failure{Reason::kBackendFailed, "cannot read /proc/" + std::to_string(pid) + "/stat"};
  }
  if (identity != line->second) return std::nullopt;
  return GuestProcess{pid, std::move(handle)};
}

Result<> KillGuest(const GuestProcess& guest) {
  constexpr int kPatienceMs = 60'000;
  if (SignalPidFd(guest.handle.get(), SIGKILL) != 0 && errno != ESRCH) {
    return SystemFailure("kill the guest");
  }
  pollfd ended = {.fd = guest.handle.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&ended, 1, kPatienceMs)) != 1) {
    return Failure{Reason::kBackendFailed, "the sandbox's processes outlived SIGKILL by a minute"};
  }
  // Fails for the guest of an earlier daemon, which the host's init reaps.
  constexpr auto kByPidFd = static_cast<idtype_t>(3);  // P_PIDFD, which glibc 2.34 lacks.
  siginfo_t ignored = {};
  waitid(kByPidFd, guest.handle.get(), &ignored, WEXITED | WNOHANG);
  return Ok();
}

}  // namespace sandboxd
