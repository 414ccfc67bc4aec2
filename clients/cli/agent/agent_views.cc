#include "clients/cli/agent/agent_views.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/agent/transcript.h"
#include "clients/cli/cells.h"
#include "clients/cli/escape.h"
#include "clients/cli/table.h"

namespace sandboxd::cli {
namespace {

std::string TitledText(const std::string& title, const std::string& text) {
  return absl::StrCat("\n==> ", Printable(title), " <==\n", PrintableLines(text),
                      text.ends_with('\n') ? "" : "\n");
}

}  // namespace

std::string DescribeAgents(const v1::ListAgentsResponse& list) {
  Table table = {{"ID", "KIND", "PROGRAM", "MODEL", "FEATURES"}};
  for (const v1::Agent& agent : list.agents()) {
    table.push_back({agent.id(), agent.kind(), agent.program(), agent.model(),
                     Words<v1::AgentFeature>(agent.features(), ",")});
  }
  return FormatTable(std::move(table));
}

std::string DescribeAgentRuns(const v1::ListAgentRunsResponse& list) {
  Table table = {{"ID", "AGENT", "NAME", "STATE", "STARTED"}};
  for (const v1::AgentRun& run : list.runs()) {
    table.push_back(
        {run.id(), run.agent_id(), run.name(), Word(run.state()), Date(run.start_time())});
  }
  return FormatTable(std::move(table));
}

std::string DescribeAgentPlan(const v1::PlanAgentRunResponse& plan) {
  const v1::AgentLaunch& launch = plan.launch();
  const auto word = [](std::string* text, const std::string& each) {
    *text += WordOrLiteral(each);
  };
  Table table = {{"command", absl::StrJoin(launch.argv(), " ", word)}};
  const std::map<std::string, std::string> variables(launch.environment().begin(),
                                                     launch.environment().end());
  for (const auto& [name, value] : variables) {
    table.push_back({"variable", absl::StrCat(name, "=", value)});
  }
  for (const std::string& secret : plan.sandbox().secrets()) table.push_back({"secret", secret});
  for (const v1::EgressRule& rule : plan.sandbox().network().rules()) {
    for (const std::string& host : rule.hosts()) table.push_back({Word(rule.effect()), host});
    for (const std::string& preset : rule.presets()) table.push_back({Word(rule.effect()), preset});
  }
  for (const v1::Mount& mount : plan.sandbox().mounts()) {
    table.push_back({"mount", absl::StrCat(mount.host_path(), mount.volume(), ":", mount.path())});
  }
  if (!plan.sandbox().image().empty()) table.push_back({"image", plan.sandbox().image()});
  for (const std::string& warning : plan.warnings()) table.push_back({"warning", warning});

  std::string text = FormatTable(std::move(table));
  if (!launch.stdin().empty()) text += TitledText("stdin", launch.stdin());
  for (const v1::AgentFile& file : launch.files()) text += TitledText(file.path(), file.content());
  return text;
}

}  // namespace sandboxd::cli
