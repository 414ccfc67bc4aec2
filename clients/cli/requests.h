// From flags to the messages of the API.

#ifndef CLIENTS_CLI_REQUESTS_H_
#define CLIENTS_CLI_REQUESTS_H_

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"
#include "sandboxd/v1/exec.pb.h"
#include "sandboxd/v1/sandbox.pb.h"

namespace sandboxd::cli {

absl::StatusOr<v1::CreateSandboxRequest> CreateRequestFrom(const Arguments& arguments);

v1::Lease LeaseFrom(const Arguments& arguments);

// Leaves out the user, directory and variables, which `run` gives to the sandbox instead.
v1::Command BareCommandFrom(const Arguments& arguments);

v1::Command CommandFrom(const Arguments& arguments);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_REQUESTS_H_
