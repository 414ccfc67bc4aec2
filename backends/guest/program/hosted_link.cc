#include "backends/guest/program/hosted_link.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>

#include "backends/guest/program/own_socket.h"
#include "backends/guest/program/stdio_channel.h"
#include "backends/guest/program/web_socket_listener.h"
#include "backends/guest/protocol/link_marks.h"
#include "backends/guest/protocol/socket_channel.h"
#include "backends/guest/protocol/text_channel.h"
#include "backends/system/files.h"
#include "backends/system/kernel_gaps.h"
#include "backends/system/process_table.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

constexpr std::chrono::seconds kGuestStartPatience{20};

// They describe the provider's shell and user, and not the image.
constexpr std::array kSessionVariables = {"HOME",  "USER", "LOGNAME", "MAIL", "PWD", "OLDPWD",
                                          "SHLVL", "TERM", "SHELL",   "PS1",  "_"};

struct LinkOptions {
  bool start = false;
  bool text = false;
  std::string_view port;  // Of the WebSocket, if it takes the place of stdin and stdout.
  std::string_view word;
};

Result<LinkOptions> ReadLinkOptions(std::span<char* const> flags) {
  LinkOptions options;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string_view flag = flags[i];
    if (flag == "--start") {
      options.start = true;
    } else if (flag == "--text") {
      options.text = true;
    } else if (flag == "--websocket" && i + 2 < flags.size()) {
      options.port = flags[++i];
      options.word = flags[++i];
    } else {
      return Failure{.message =
                         "usage: sandboxd-guest link [--start] [--text] [--websocket PORT WORD]"};
    }
  }
  return options;
}

// A sandbox that starts from a snapshot of memory has its parent's guest and commands.
void EndFormerGuest(const std::string& socket) {
  const Result<UniqueFd> connected = ConnectToOwnSocket(socket, std::chrono::seconds(0));
  ucred guest = {};
  socklen_t size = sizeof(guest);
  if (!connected.ok() ||
      getsockopt(connected->get(), SOL_SOCKET, SO_PEERCRED, &guest, &size) != 0 || guest.pid <= 1 ||
      guest.pid == getpid()) {
    return;
  }
  const auto family = [&] {
    return PidsOf(ListFamily([&](const ProcessStatus& each) { return each.pid == guest.pid; }));
  };
  for (int round = 0; round < 1000 && KillListed(family); ++round) usleep(5000);
}

// It has a session of its own and no parent here, so that the end of this command spares it.
Result<> StartGuest(const char* program) {
  ASSIGN_OR_RETURN(const UniqueFd null, OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  const pid_t child = fork();
  RETURN_IF_ERROR(Checked(child, "fork"));
  if (child > 0) return Checked(waitpid(child, nullptr, 0), "wait for", program);
  if (setsid() < 0 || fork() != 0 || chdir("/") != 0) _exit(0);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
  CloseRange(STDERR_FILENO + 1, ~0U);
  for (const char* const name : kSessionVariables) unsetenv(name);
  execl(program, program, "serve", "--keep-environment", nullptr);
  _exit(1);
}

Result<std::unique_ptr<Channel>> DaemonChannel(const LinkOptions& options) {
  if (!options.port.empty()) return AcceptWebSocket(options.port, options.word);
  if (termios modes = {}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    cfmakeraw(&modes);
    RETURN_IF_ERROR(Checked(tcsetattr(STDIN_FILENO, TCSAFLUSH, &modes), "set up the terminal"));
  }
  return MakeStdioChannel();
}

void SayMark(Channel& daemon, std::string_view word, bool ends_line) {
  const std::array<std::string_view, 3> mark = {kLinkMark, word, ends_line ? ";\n" : ";"};
  RunLoopUntilDone(daemon.Write(mark));
}

}  // namespace

Result<> LinkToGuest(const char* program, std::span<char* const> flags, const std::string& socket) {
  ASSIGN_OR_RETURN(const LinkOptions options, ReadLinkOptions(flags));
  if (options.start) {
    EndFormerGuest(socket);
    RETURN_IF_ERROR(StartGuest(program));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Channel> daemon, DaemonChannel(options));
  Result<UniqueFd> connected =
      ConnectToOwnSocket(socket, options.start ? kGuestStartPatience : std::chrono::seconds(0));
  if (connected.FailedWith(ECONNREFUSED)) {
    SayMark(*daemon, kLinkFoundNoGuest, /*ends_line=*/true);
    return Ok();
  }
  RETURN_IF_ERROR(connected);
  ASSIGN_OR_RETURN(const std::unique_ptr<Channel> guest, MakeSocketChannel(*std::move(connected)));
  SayMark(*daemon, geteuid() == 0 ? kLinkedAsRoot : kLinkedAsUser, /*ends_line=*/options.text);
  if (options.text) daemon = MakeTextChannel(std::move(daemon));
  JoinChannels(*daemon, *guest);
  return Ok();
}

}  // namespace sandboxd
