#include "clients/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace sandboxd::cli {

std::optional<v1::TerminalSize> LocalTerminalSize() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO, STDERR_FILENO}) {
    winsize window = {};
    if (ioctl(fd, TIOCGWINSZ, &window) != 0) continue;
    v1::TerminalSize size;
    size.set_rows(window.ws_row);
    size.set_columns(window.ws_col);
    return size;
  }
  return std::nullopt;
}

RawMode::RawMode() {
  if (tcgetattr(STDIN_FILENO, &before_) != 0) return;
  termios raw = before_;
  cfmakeraw(&raw);
  active_ = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void RawMode::Restore() {
  if (active_.exchange(false)) tcsetattr(STDIN_FILENO, TCSANOW, &before_);
}

}  // namespace sandboxd::cli
