#ifndef CLIENTS_CLI_OPERATIONS_OPERATIONS_COMMANDS_H_
#define CLIENTS_CLI_OPERATIONS_OPERATIONS_COMMANDS_H_

#include <stop_token>

#include "absl/status/status.h"
#include "clients/cli/arguments.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

inline bool IsOperationsAction(Action action) {
  return action >= Action::kReload && action <= Action::kBackUp;
}

absl::Status PerformOperationsCommand(const client::Client& client, const Arguments& arguments,
                                      const std::stop_token& stop);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_OPERATIONS_OPERATIONS_COMMANDS_H_
