// The terminal that sandboxctl itself runs on.

#ifndef CLIENTS_CLI_TERMINAL_H_
#define CLIENTS_CLI_TERMINAL_H_

#include <termios.h>

#include <atomic>
#include <optional>

#include "sandboxd/v1/exec.pb.h"

namespace sandboxd::cli {

// The size of the first standard descriptor that is a terminal.
std::optional<v1::TerminalSize> LocalTerminalSize();

// Keeps stdin in raw mode, if it is a terminal, so that every key goes to the command.
class RawMode {
 public:
  RawMode();
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode() { Restore(); }

  // Thread-safe.
  void Restore();

 private:
  termios before_ = {};
  std::atomic<bool> active_ = false;
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_TERMINAL_H_
