#include "clients/cli/agent/agent_flags.h"

#include <string_view>

#include "clients/cli/flag_values.h"
#include "clients/cli/sandbox_flags.h"

namespace sandboxd::cli {
namespace {

absl::StatusOr<std::string> ParseDiffScope(std::string_view text) {
  return ParseChoice(text, {"conversation", "run", "none"});
}

void DefineReportFlags(Flags flags, AgentArguments& agent) {
  flags.Add("--artifacts-dir", "DIR", agent.artifacts_folder, ParseText, "Save artifacts here");
  flags.Switch("-q,--quiet", agent.quiet, "Show only the result, and not each step");
}

void DefineTaskFlags(Flags flags, Arguments& to) {
  AgentArguments& agent = to.agent;
  flags.Add("PROMPT", "", agent.prompt, ParseText, "What the agent is to do, or - to read stdin");
  flags.Add("-f,--description", "FILE", agent.description_file, ParseText,
            "Instructions, skills, MCP servers and permissions, as TOML");
  flags.Add("--model", "NAME", agent.model, ParseText, "As the agent's program names it");
  flags.Add("--base-url", "URL", agent.base_url, ParseText, "The model's API, for a gateway");
  flags.Add("--model-secret", "NAME", agent.secret, ParseText,
            "The model's key; else the only secret for its host");
  flags.Switch("--no-strict", agent.lenient, "Only warn of what the agent cannot honour");
  flags.Add("--program", "PATH", agent.program, ParseText, "The agent's program in the sandbox");
  flags.Add("--directory", "DIR", agent.directory, ParseText,
            "Where the agent works; else the sandbox's working directory");
  flags.Add("--timeout", "DURATION", to.timeout, ParseTimeout,
            "Kill the agent after this long; 30m by default");
  flags.AddList("--verify", "SCRIPT", agent.verify, ParseText,
                "Afterwards run this with no network; it must exit with 0");
  flags.Add("--verify-timeout", "DURATION", agent.verify_timeout, ParseTimeout,
            "The limit for each of those; 10m by default");
  flags.AddList("--artifact", "PATTERN", agent.artifacts, ParseText, "Also return these files");
  flags.Add("--diff", "SCOPE", agent.diff, ParseDiffScope,
            "What the diff covers: conversation, the default, run or none");
  flags.Switch("-d,--detach", to.detach, "Print the sandbox's and the run's id, and leave it");
  DefineReportFlags(flags, agent);
}

}  // namespace

void DefineAgentCommands(Flags program, Arguments& to) {
  AgentArguments& agent = to.agent;
  Flags group = program.Command(Action::kNone, "agent", "Run coding agents, such as Codex");
  const auto of_sandbox = [&](Action action, const std::string& name, const std::string& help) {
    Flags flags = group.Command(action, name, help);
    flags.Add("ID", "", to.sandbox_id, ParseText, "The sandbox's id or name").Require();
    return flags;
  };
  const auto of_run = [&](Action action, const std::string& name, const std::string& help) {
    Flags flags = of_sandbox(action, name, help);
    flags.Add("RUN_ID", "", agent.run_id, ParseText, "The run's id; else the newest");
    return flags;
  };

  Flags run = group.Command(Action::kRunAgent, "run", "Run an agent, and print its diff");
  run.Add("--agent", "NAME", agent.id, ParseText, "One of `sandboxctl agent ls`").Require();
  run.Add("--repo", "DIR|URL[#REF]", agent.repository, ParseText,
          "Copy a folder without what git ignores, or clone a repository");
  DefineTaskFlags(run, to);
  run.Add("--sandbox", "ID", to.sandbox_id, ParseText, "Use this sandbox; else one is made");
  const Flag keep = run.Switch("--keep", agent.keep, "Keep a new sandbox, also after a success");
  run.Switch("--rm", agent.remove, "Delete a new sandbox, also after a failure").Exclude(keep);
  run.Switch("--dry-run", agent.dry_run, "Show the files and the command, and run nothing");
  DefineNewSandboxFlags(run, to);

  Flags more = of_sandbox(Action::kContinueAgent, "continue", "Go on with a run's conversation");
  DefineTaskFlags(more, to);
  more.Add("--run", "RUN_ID", agent.run_id, ParseText, "The run to go on from; else the newest");

  DefineReportFlags(of_run(Action::kAttachAgent, "attach", "Replay a run and follow it"), agent);
  of_run(Action::kCancelAgent, "cancel", "Stop a run, and keep its sandbox");
  of_sandbox(Action::kListAgentRuns, "runs", "List a sandbox's runs");
  group.ListCommand(Action::kListAgents, "List the agents and what they can honour");
}

bool IsAgentAction(Action action) {
  return action >= Action::kRunAgent && action <= Action::kListAgents;
}

std::string FindAgentConflict(const Arguments& arguments) {
  const AgentArguments& agent = arguments.agent;
  if (arguments.action != Action::kRunAgent && arguments.action != Action::kContinueAgent) {
    return arguments.argv.empty() ? "" : "this command takes no arguments after --";
  }
  const size_t prompts = arguments.argv.size() + (agent.prompt.empty() ? 0 : 1);
  if (prompts == 0) return "there is no prompt; give one, or - to read it from stdin";
  if (prompts > 1) return "the prompt must be one argument; put it in quotes";
  if (!arguments.sandbox_id.empty() && (agent.keep || agent.remove)) {
    return "--keep and --rm are for a new sandbox; one that --sandbox names is always kept";
  }
  if (arguments.detach) {
    if (agent.remove) return "--detach leaves the sandbox running, so it cannot stand with --rm";
    return agent.artifacts_folder.empty() ? "" : "with --detach, give --artifacts-dir to `attach`";
  }
  if (!agent.artifacts.empty() && agent.artifacts_folder.empty() && !arguments.json) {
    return "--artifact needs --artifacts-dir, or --json";
  }
  return "";
}

}  // namespace sandboxd::cli
