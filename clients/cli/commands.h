#ifndef CLIENTS_CLI_COMMANDS_H_
#define CLIENTS_CLI_COMMANDS_H_

#include "clients/cli/arguments.h"

namespace sandboxd::cli {

// The exit code for a failure of sandboxd or sandboxctl, as opposed to one of a command.
inline constexpr int kOwnFailure = 125;

// Does what the command line asks, reports any failure, and returns the exit code. Call it before
// any thread starts.
int Perform(const Arguments& arguments);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COMMANDS_H_
