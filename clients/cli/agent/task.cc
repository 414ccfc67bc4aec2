#include "clients/cli/agent/task.h"

#include <string>

#include "base/status_macros.h"
#include "clients/cli/agent/description_file.h"
#include "clients/cli/text_argument.h"
#include "clients/cpp/durations.h"

namespace sandboxd::cli {

absl::StatusOr<v1::AgentTask> AgentTaskFrom(const Arguments& arguments,
                                            const std::stop_token& stop) {
  const AgentArguments& given = arguments.agent;
  v1::AgentTask task;
  v1::AgentDescription& description = *task.mutable_description();
  if (!given.description_file.empty()) {
    ASSIGN_OR_RETURN(description, ReadDescriptionFile(given.description_file));
  }
  if (!given.model.empty()) description.set_model(given.model);
  if (!given.base_url.empty()) description.set_base_url(given.base_url);
  if (!given.secret.empty()) description.set_secret(given.secret);
  if (given.lenient) description.set_strict(false);

  const std::string& prompt = arguments.argv.empty() ? given.prompt : arguments.argv[0];
  ASSIGN_OR_RETURN(*task.mutable_prompt(), ReadTextArgument(prompt, "the prompt", stop));
  task.set_agent_id(given.id);
  task.set_program(given.program);
  task.set_working_directory(given.directory);
  task.mutable_verify()->Assign(given.verify.begin(), given.verify.end());
  task.mutable_artifacts()->Assign(given.artifacts.begin(), given.artifacts.end());
  task.set_skip_diff(given.diff == "none");
  task.set_cumulative_diff(arguments.action == Action::kContinueAgent &&
                           given.diff == "conversation");
  if (arguments.timeout) {
    *task.mutable_timeout() = client::ToProto(absl::FromChrono(*arguments.timeout));
  }
  if (given.verify_timeout) {
    *task.mutable_verify_timeout() = client::ToProto(absl::FromChrono(*given.verify_timeout));
  }
  return task;
}

}  // namespace sandboxd::cli
