#ifndef CLIENTS_CLI_AGENT_AGENT_FLAGS_H_
#define CLIENTS_CLI_AGENT_AGENT_FLAGS_H_

#include <string>

#include "clients/cli/arguments.h"
#include "clients/cli/parser.h"

namespace sandboxd::cli {

// `sandboxctl agent`.
void DefineAgentCommands(Flags program, Arguments& to);

bool IsAgentAction(Action action);

// What is wrong with its flags that are each well-formed, if anything.
std::string FindAgentConflict(const Arguments& arguments);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_AGENT_FLAGS_H_
