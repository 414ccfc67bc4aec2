#ifndef CLIENTS_CLI_AGENT_REPOSITORY_H_
#define CLIENTS_CLI_AGENT_REPOSITORY_H_

#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/manifest/workspace.h"

namespace sandboxd::cli {

// A workspace that is a clone of `source` if that is URL[#REF], and otherwise a copy of that
// folder. The copy lacks what git ignores, which is where keys tend to be, and a .git/config that
// has one.
absl::StatusOr<Workspace> RepositoryWorkspace(const std::string& source);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_REPOSITORY_H_
