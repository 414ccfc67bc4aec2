#include "daemon/core/exec_values.h"

#include <algorithm>
#include <csignal>

namespace sandboxd {

int32_t ShellStatus(const ExecResult& result) {
  switch (result.outcome) {
    case Outcome::kExited:
      return result.exit_code;
    case Outcome::kSignaled:
      return 128 + result.signal;
    case Outcome::kTimedOut:
      return 124;
    case Outcome::kOutOfMemory:
      return 128 + SIGKILL;
    case Outcome::kFailedToStart:
      break;
  }
  return result.start_failure == StartFailure::kNotFound ? 127 : 126;
}

std::vector<std::string> AbridgeArgv(const std::vector<std::string>& argv) {
  // Each argument costs more than its length, which bounds their number too.
  constexpr size_t kCostPerArgument = 8;
  std::vector<std::string> abridged;
  size_t room = kMaxListedArgvBytes;
  for (const std::string& argument : argv) {
    if (argument.size() >= room) {
      abridged.push_back(argument.substr(0, room) + "...");
      break;
    }
    abridged.push_back(argument);
    room -= std::min(room, argument.size() + kCostPerArgument);
  }
  return abridged;
}

}  // namespace sandboxd
