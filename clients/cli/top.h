#ifndef CLIENTS_CLI_TOP_H_
#define CLIENTS_CLI_TOP_H_

#include "absl/status/status.h"
#include "clients/cli/arguments.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

// `sandboxctl top`. It changes no mode of the terminal, so a signal may simply end it.
absl::Status ShowTop(const client::Client& client, const Arguments& arguments);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_TOP_H_
