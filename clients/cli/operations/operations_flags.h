#ifndef CLIENTS_CLI_OPERATIONS_OPERATIONS_FLAGS_H_
#define CLIENTS_CLI_OPERATIONS_OPERATIONS_FLAGS_H_

#include "clients/cli/arguments.h"
#include "clients/cli/parser.h"

namespace sandboxd::cli {

// reload, drain, undrain and backup.
void DefineOperationsCommands(Flags program, Arguments& to);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_OPERATIONS_OPERATIONS_FLAGS_H_
