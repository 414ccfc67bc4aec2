// Answers the scripts of completion/. They hold no list of their own, so they cannot go stale.

#ifndef CLIENTS_CLI_COMPLETE_H_
#define CLIENTS_CLI_COMPLETE_H_

#include <string>
#include <string_view>
#include <vector>

namespace sandboxd::cli {

inline constexpr std::string_view kCompleteCommand = "__complete";

// Returns a line "WORD\tHELP" for each way to finish the last of `words`. With none, the shell
// completes a file's name. It asks a running daemon for its sandboxes, and never starts one.
std::string Complete(std::vector<std::string> words);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COMPLETE_H_
