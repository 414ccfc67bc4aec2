#ifndef CLIENTS_CLI_DOCTOR_H_
#define CLIENTS_CLI_DOCTOR_H_

#include <stop_token>

#include "clients/cli/arguments.h"
#include "sandboxd/v1/sandbox.pb.h"

namespace sandboxd::cli {

// Makes a sandbox and runs a command in it. Returns the backend with the checks of that trial added
// to its own. It is `available` only if the trial worked.
v1::Backend Examine(const Arguments& arguments, const std::stop_token& stop);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_DOCTOR_H_
