#ifndef CLIENTS_CLI_SANDBOX_FLAGS_H_
#define CLIENTS_CLI_SANDBOX_FLAGS_H_

#include "clients/cli/arguments.h"
#include "clients/cli/parser.h"

namespace sandboxd::cli {

// The commands that make and use sandboxes.
void DefineSandboxCommands(Flags program, Arguments& to);

// The flags of `create`, and --config.
void DefineNewSandboxFlags(Flags command, Arguments& to);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_SANDBOX_FLAGS_H_
