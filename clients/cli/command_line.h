#ifndef CLIENTS_CLI_COMMAND_LINE_H_
#define CLIENTS_CLI_COMMAND_LINE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"

namespace sandboxd::cli {

// `words` lacks the program's name. An error says what is wrong and where to find help.
absl::StatusOr<Arguments> ParseCommandLine(std::vector<std::string> words);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COMMAND_LINE_H_
