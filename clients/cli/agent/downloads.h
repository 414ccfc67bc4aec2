#ifndef CLIENTS_CLI_AGENT_DOWNLOADS_H_
#define CLIENTS_CLI_AGENT_DOWNLOADS_H_

#include <string>

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

// Writes a finished run's artifacts beneath `folder`, which it makes. The sandbox chose their
// names, so no link is followed and nothing lands outside.
absl::Status SaveArtifacts(const client::Sandbox& sandbox, const v1::AgentRun& run,
                           const std::string& folder);

// Saves the working directory as a new tar archive among the temporary files, and returns its path.
absl::StatusOr<std::string> SaveWorkspace(const client::Sandbox& sandbox);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_DOWNLOADS_H_
