#ifndef CLIENTS_CLI_AGENT_SKILL_FOLDER_H_
#define CLIENTS_CLI_AGENT_SKILL_FOLDER_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

// All files beneath a folder that has a SKILL.md, but for `.git`. Links within it are refused,
// since they could lead to any file of this machine.
absl::StatusOr<v1::Skill> ReadSkillFolder(const std::filesystem::path& folder);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_SKILL_FOLDER_H_
