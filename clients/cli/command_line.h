#ifndef CLIENTS_CLI_COMMAND_LINE_H_
#define CLIENTS_CLI_COMMAND_LINE_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"
#include "clients/cli/parser.h"

namespace sandboxd::cli {

// `words` lacks the program's name. An error says what is wrong and where to find help.
absl::StatusOr<Arguments> ParseCommandLine(std::vector<std::string> words);

// What can follow the words `before`, in a word that starts as `begun` does.
Choices SuggestWords(const std::vector<std::string>& before, std::string_view begun);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COMMAND_LINE_H_
