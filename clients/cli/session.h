#ifndef CLIENTS_CLI_SESSION_H_
#define CLIENTS_CLI_SESSION_H_

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

// To the daemon that is named or running, with the credentials of the flags and the variables.
absl::StatusOr<client::Client> Connect(const Arguments& arguments);

// As Connect, for a person who waits at a prompt: nothing is retried, or takes over two seconds.
absl::StatusOr<client::Client> ConnectBriefly(const Arguments& arguments);

// Says on stderr why it waits, if it does.
absl::StatusOr<client::Sandbox> CreateWithNotices(const client::Client& client,
                                                  const v1::CreateSandboxRequest& request,
                                                  const std::vector<client::UploadSource>& uploads);

// The same, but an interrupt leaves either no sandbox, or one that it returns.
absl::StatusOr<client::Sandbox> CreateUnlessInterrupted(
    const client::Client& client, const v1::CreateSandboxRequest& request,
    const std::vector<client::UploadSource>& uploads, const std::stop_token& interrupted);

void DeleteOrWarn(const client::Sandbox& sandbox);

void WarnOfUnenforcedDefaults(const client::Sandbox& sandbox);

// The id, for filters that take no name. Empty stays empty.
absl::StatusOr<std::string> ResolveSandbox(const client::Client& client,
                                           const std::string& id_or_name);

// Calls `work` with the daemon that is named or running. If there is none, or there is a config
// file, that is a private daemon, which is gone again on return.
absl::StatusOr<int> WithAnyDaemon(
    const Arguments& arguments,
    const std::function<absl::StatusOr<int>(const client::Client&, bool is_private)>& work);

// Calls `work` with a new sandbox, and then deletes it whatever happened.
absl::StatusOr<int> WithFreshSandbox(
    const client::Client& client, const v1::CreateSandboxRequest& request,
    const std::stop_token& interrupted,
    const std::function<absl::StatusOr<int>(const client::Sandbox&)>& work,
    const std::vector<client::UploadSource>& uploads = {});

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_SESSION_H_
