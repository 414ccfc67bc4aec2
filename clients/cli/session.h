#ifndef CLIENTS_CLI_SESSION_H_
#define CLIENTS_CLI_SESSION_H_

#include <functional>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

// Calls `work` with the daemon that is named or running. If there is none, or there is a config
// file, that is a private daemon, which is gone again on return.
absl::StatusOr<int> WithAnyDaemon(
    const Arguments& arguments,
    const std::function<absl::StatusOr<int>(const client::Client&, bool is_private)>& work);

// Calls `work` with a new sandbox, and then deletes it whatever happened.
absl::StatusOr<int> WithFreshSandbox(
    const client::Client& client, v1::CreateSandboxRequest request,
    const std::function<absl::StatusOr<int>(const client::Sandbox&)>& work);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_SESSION_H_
