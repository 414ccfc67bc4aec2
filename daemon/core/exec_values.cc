#include "daemon/core/exec_values.h"

#include <algorithm>
#include <csignal>
#include <string_view>
#include <utility>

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

bool EndsWithScript(const std::vector<std::string>& argv) {
  if (argv.size() < 3) return false;
  const std::string_view shell = std::string_view(argv[0]).substr(argv[0].rfind('/') + 1);
  const std::string& last_option = argv[argv.size() - 2];
  return (shell == "sh" || shell == "bash" || shell == "dash") && last_option.ends_with('c') &&
         std::all_of(argv.begin() + 1, argv.end() - 1,
                     [](const std::string& word) { return word.starts_with('-'); }) &&
         !last_option.starts_with("--");
}

std::vector<std::string> WithScriptInPieces(std::vector<std::string> argv) {
  if (!EndsWithScript(argv) || argv.back().size() <= kMaxArgumentBytes) return argv;
  // On the script's first line, so that its line numbers hold. It sees no parameters, as ever.
  const std::string script = std::exchange(argv.back(), "eval \"set --;");
  const size_t joiner = argv.size() - 1;
  argv.push_back(argv[0]);  // $0
  for (std::string_view rest = script; !rest.empty();) {
    size_t size = std::min(rest.size(), kMaxArgumentBytes);
    // Bash reads a parameter by its characters, so none is cut in two.
    for (int back = 0; back < 3 && size < rest.size() && (rest[size] & 0xC0) == 0x80; ++back)
      --size;
    argv.emplace_back(rest.substr(0, size));
    argv[joiner] += "${" + std::to_string(argv.size() - joiner - 2) + "}";
    rest.remove_prefix(size);
  }
  argv[joiner] += '"';
  return argv;
}

}  // namespace sandboxd
