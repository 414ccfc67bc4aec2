#ifndef CLIENTS_CLI_AGENT_DESCRIPTION_FILE_H_
#define CLIENTS_CLI_AGENT_DESCRIPTION_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

// Reads the TOML format of docs/agents.md. Local paths start at the file's folder.
absl::StatusOr<v1::AgentDescription> ReadDescriptionFile(const std::string& file);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_DESCRIPTION_FILE_H_
