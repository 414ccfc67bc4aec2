#include "backends/guest/program/own_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <utility>

#include "backends/guest/program/stdio_channel.h"
#include "backends/guest/protocol/socket_channel.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

// A new socket on which `join`, which is bind or connect, has succeeded.
Result<UniqueFd> OpenOwnSocket(const std::string& name, std::string_view action,
                               int (*join)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (name.empty() || name.size() >= sizeof(address.sun_path))
    return SystemFailure(EINVAL, action, name);
  name.copy(address.sun_path, name.size());
  if (name.starts_with('@')) address.sun_path[0] = '\0';
  UniqueFd opened(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  RETURN_IF_ERROR(Checked(opened.get(), action, name));
  RETURN_IF_ERROR(Checked(join(opened.get(), reinterpret_cast<const sockaddr*>(&address),
                               offsetof(sockaddr_un, sun_path) + name.size()),
                          action, name));
  return opened;
}

Task<> CopyUntilClosed(Channel& from, Channel& to) {
  std::string buffer(256U << 10U, '\0');
  while (const size_t count = co_await from.Read(buffer)) {
    const std::array<std::string_view, 1> piece = {std::string_view(buffer.data(), count)};
    if (!co_await to.Write(piece)) co_return;
  }
}

}  // namespace

Result<UniqueFd> ListenOnOwnSocket(const std::string& name) {
  const mode_t usual = umask(0177);
  Result<UniqueFd> bound = OpenOwnSocket(name, "listen on", bind);
  umask(usual);
  if (bound.ok()) RETURN_IF_ERROR(Checked(listen(bound->get(), 16), "listen on", name));
  return bound;
}

Result<UniqueFd> ConnectToOwnSocket(const std::string& name, std::chrono::milliseconds patience) {
  constexpr std::chrono::microseconds kPause{5000};
  for (auto retries = patience / kPause;; --retries) {
    Result<UniqueFd> connected = OpenOwnSocket(name, "connect to", connect);
    const bool too_early = connected.FailedWith(ECONNREFUSED) || connected.FailedWith(ENOENT);
    if (!too_early || retries == 0) return connected;
    usleep(kPause.count());
  }
}

void JoinChannels(Channel& one, Channel& other) {
  RunLoopUntilDone(Until(CopyUntilClosed(one, other), CopyUntilClosed(other, one)));
}

Result<> RelayToOwnSocket(const std::string& name) {
  ASSIGN_OR_RETURN(UniqueFd connected, ConnectToOwnSocket(name, std::chrono::seconds(2)));
  ASSIGN_OR_RETURN(const std::unique_ptr<Channel> guest, MakeSocketChannel(std::move(connected)));
  ASSIGN_OR_RETURN(const std::unique_ptr<Channel> daemon, MakeStdioChannel());
  JoinChannels(*daemon, *guest);
  return Ok();
}

}  // namespace sandboxd
