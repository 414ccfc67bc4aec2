// The agents without a sandbox: what they write, run, refuse and read. integration_tests/agents has
// the real programs.

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/agents/agent_plan.h"
#include "daemon/agents/agent_settings.h"
#include "daemon/agents/documents.h"
#include "daemon/agents/file_merge.h"
#include "daemon/agents/transcript.h"
#include "daemon/config/config_document.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr const char* kAwkward =
    "\"\"\" ''' \\ \\u0041 \"]\n[injected]\nkey = 1\r\n\t\x01\x7F // /* ,} # {{prompt}} "
    "é\u2028\U0001F600";

absl::StatusOr<std::shared_ptr<const AgentSettings>> SettingsFrom(std::string_view toml) {
  const ScratchDirectory folder;
  ASSIGN_OR_RETURN(const auto document, ConfigDocument::Read(folder.Write("a.toml", toml), {}));
  ASSIGN_OR_RETURN(auto settings, ReadAgentSettings(document->top(), {}));
  RETURN_IF_ERROR(document->RefuseUnknownKeys());
  return settings;
}

absl::StatusOr<AgentPlan> PlanOf(std::string agent, AgentDescription description,
                                 const std::vector<SecretBinding>& secrets = {},
                                 std::string_view config = "") {
  ASSIGN_OR_RETURN(const auto settings, SettingsFrom(config));
  return PlanAgent(
      *settings, "default",
      {.agent_id = std::move(agent), .prompt = kAwkward, .description = std::move(description)},
      secrets, "the tenant");
}

AgentLaunch LaunchOf(const absl::StatusOr<AgentPlan>& plan, const AgentSite& site = {}) {
  CHECK_OK(plan.status());
  return plan->LaunchAt(site, "/bin").value();
}

std::string FileOf(const AgentLaunch& launch, const std::string& path) {
  const auto file = std::ranges::find(launch.files, path, &AgentFile::path);
  return file == launch.files.end() ? "missing" : file->content;
}

Tree JsonOf(std::string_view text) { return ParseJsonObject(text).value(); }

ToolPermission Rule(std::string_view key, Effect effect) {
  return ParseToolPermission(key, effect).value();
}

Transcript TranscriptOf(const Dialect& dialect, const std::string& output) {
  Transcript transcript;
  LineReader lines(dialect, {});
  lines.Add({.data = output});
  lines.End();
  while (const std::optional<EventLine> line = lines.Next()) {
    for (const AgentEvent& event : line->events) transcript.Add(event);
  }
  return transcript;
}

// Claude Code is not run. These three follow its public pages on the command line, permissions,
// MCP, skills, variables, and the messages of its SDK, as of version 2.1.
TEST(ClaudeCode, GetsTheDocumentedFilesAndCommand) {
  const AgentDescription description = {
      .instructions = "Be brief.",
      .model = "sonnet",
      .skills = {{"notes", {{"SKILL.md", "text"}}}},
      .mcp_servers = {{.name = "db", .command = {"serve", "-v"}, .environment = {{"A", "1"}}},
                      {.name = "web", .url = "https://mcp.test/x", .headers = {{"B", "2"}}}},
      .permissions = {Rule("shell:git push", Effect::kDeny), Rule("mcp:db:drop", Effect::kAsk),
                      Rule("web_fetch", Effect::kDeny)},
      .output_schema = R"({"type": "object"})",
      .native = {{"claude", R"({"max_turns": 7})"}},
      .base_url = "https://gateway.test"};
  const auto plan = PlanOf("claude", description,
                           {{.name = "key", .hosts = {"gateway.test"}, .placeholder = "stand-in"}});
  const AgentLaunch launch = LaunchOf(plan, {.home = "/h", .conversation_id = "c1"});

  EXPECT_THAT(launch.command.argv,
              ElementsAre("claude", "--print", "--output-format", "stream-json", "--verbose",
                          "--permission-mode", "bypassPermissions", "--settings",
                          "/h/run-settings.json", "--model=sonnet", "--mcp-config=.mcp.json",
                          R"(--json-schema={"type":"object"})", "--max-turns=7", "--resume=c1"));
  EXPECT_EQ(launch.command.input, kAwkward);
  EXPECT_EQ(launch.command.environment,
            (Environment{{"ANTHROPIC_API_KEY", "stand-in"},
                         {"ANTHROPIC_BASE_URL", "https://gateway.test"},
                         {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
                         {"CLAUDE_CONFIG_DIR", "/h"},
                         {"SANDBOXD_AGENT_HOME", "/h"}}));
  EXPECT_THAT(plan->hosts, ElementsAre("gateway.test:443", "mcp.test:443"));
  EXPECT_EQ(FileOf(launch, "CLAUDE.md"), "Be brief.\n");
  EXPECT_EQ(FileOf(launch, ".claude/skills/notes/SKILL.md"), "text");
  EXPECT_EQ(JsonOf(FileOf(launch, ".mcp.json")), JsonOf(R"({"mcpServers": {
      "db": {"command": "serve", "args": ["-v"], "env": {"A": "1"}},
      "web": {"type": "http", "url": "https://mcp.test/x", "headers": {"B": "2"}}}})"));
  const Tree rules = JsonOf(FileOf(launch, "~/run-settings.json"))["permissions"];
  EXPECT_EQ(JsonLine(rules["deny"]), R"j(["Bash(git push *)","WebFetch"])j");
  EXPECT_EQ(JsonLine(rules["ask"]), R"(["mcp__db__drop"])");
}

TEST(ClaudeCode, DoesNotSkipPermissionsAsRoot) {
  const AgentLaunch launch = LaunchOf(PlanOf("claude", {}), {.root = true});
  EXPECT_THAT(launch.command.argv, Contains("acceptEdits"));
  EXPECT_THAT(FileOf(launch, "~/run-settings.json"), HasSubstr("\"Bash\""));
}

TEST(ClaudeCode, HasItsDocumentedMessagesRead) {
  const Dialect claude = {.format = EventFormat::kClaude};
  const Transcript run =
      TranscriptOf(claude, R"({"type":"system","subtype":"init","session_id":"s1"}
{"type":"assistant","message":{"content":[{"type":"text","text":"Look."},{"type":"tool_use","id":"t1","name":"Bash","input":{"command":"git push"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t1","content":"no","is_error":true}]}}
{"type":"assistant","message":{"content":[{"type":"text","text":"Done."}]}}
{"type":"result","subtype":"success","is_error":false,"result":"Done.","total_cost_usd":0.5,"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":4},"permission_denials":[{"tool_name":"Bash","tool_use_id":"t1"}]})");
  const Tally tally = run.tally();
  EXPECT_FALSE(run.gave_up());
  EXPECT_EQ(tally.final_message, "Done.");
  EXPECT_EQ(tally.conversation_id, "s1");
  EXPECT_EQ(tally.usage.input_tokens, 321);
  EXPECT_EQ(tally.usage.cost_usd, 0.5);
  ASSERT_EQ(tally.refused.size(), 1);
  EXPECT_EQ(tally.refused[0].tool + tally.refused[0].input, R"(Bash{"command":"git push"})");

  const Transcript failed = TranscriptOf(
      claude, R"({"type":"result","subtype":"success","is_error":true,"result":"API Error: 401"})");
  EXPECT_TRUE(failed.gave_up());
  EXPECT_EQ(failed.Complaint(), "API Error: 401");
}

TEST(GeneratedFiles, KeepAnyTextAsText) {
  const AgentDescription description = {
      .model = "p/m",
      .mcp_servers = {{.name = "s", .command = {"x", kAwkward}, .environment = {{kAwkward, "v"}}}}};
  const AgentLaunch codex = LaunchOf(PlanOf("codex", description), {.directory = kAwkward});
  const Tree project = ParseToml(FileOf(codex, ".codex/config.toml")).value();
  EXPECT_EQ(project["mcp_servers"]["s"]["args"][0], kAwkward);
  EXPECT_EQ(Member(project, "mcp_servers", "s", "env", kAwkward), "v");
  EXPECT_FALSE(project.contains("injected"));
  EXPECT_TRUE(ParseToml(FileOf(codex, "~/config.toml")).value()["projects"].contains(kAwkward));

  const auto json = [&](const char* agent, const char* path) {
    return JsonOf(FileOf(LaunchOf(PlanOf(agent, description)), path));
  };
  EXPECT_EQ(json("opencode", "opencode.jsonc")["mcp"]["s"]["command"][1], kAwkward);
  EXPECT_EQ(json("gemini", ".gemini/settings.json")["mcpServers"]["s"]["args"][0], kAwkward);
  EXPECT_EQ(json("claude", ".mcp.json")["mcpServers"]["s"]["args"][0], kAwkward);
}

TEST(Strict, NamesWhatAnAgentCannotHonourOrWarns) {
  const auto server = [](const char* text) {
    return std::vector<McpServer>{{.name = "s", .command = {"x"}, .environment = {{"A", text}}}};
  };
  const std::vector<std::tuple<const char*, AgentDescription, const char*>> cases = {
      {"shell", {.instructions = "x"}, "instructions"},
      {"shell", {.mcp_servers = server("")}, "over stdio"},
      {"gemini", {.output_schema = "{}"}, "output_schema"},
      {"codex", {.permissions = {Rule("edit", Effect::kDeny)}}, "\"edit\"] = deny"},
      {"codex", {.native = {{"codex", R"({"sandbox_mode": "read-only"})"}}}, "read-only"},
      {"codex",
       {.native = {{"codex", R"({"extra_config": {"sandbox_mode": "workspace-write"}})"}}},
       "workspace-write"},
      {"opencode",
       {.model = "p/m", .native = {{"opencode", R"({"compaction": {"threshold": 0.8}})"}}},
       "compaction.threshold"},
      {"opencode", {.model = "p/m", .mcp_servers = server("{file:/x}")}, "expand"},
      {"gemini", {.mcp_servers = server("$HOME")}, "expand"},
      {"claude", {.mcp_servers = server("${HOME}")}, "expand"},
  };
  for (auto [agent, description, name] : cases) {
    EXPECT_THAT(PlanOf(agent, description), FailsWith(Reason::kAgentFeatureMissing, name));
    description.strict = false;
    const auto plan = PlanOf(agent, description);
    ASSERT_THAT(plan, IsOk());
    EXPECT_THAT(plan->warnings, Contains(HasSubstr(name)));
    for (const AgentFile& file : LaunchOf(plan).files) {
      EXPECT_THAT(file.content, testing::Not(HasSubstr(name)));
    }
  }
}

TEST(OpenCode, NeverChoosesAModelItself) {
  EXPECT_THAT(PlanOf("opencode", {.strict = false}), FailsSaying("PROVIDER/MODEL"));
  const AgentLaunch launch = LaunchOf(
      PlanOf("opencode", {.native = {{"opencode", R"({"model": "anthropic/m", "extra_config":
                                         {"enabled_providers": ["opencode"]}})"}}}));
  const Tree config = JsonOf(launch.command.environment.at("OPENCODE_CONFIG_CONTENT"));
  EXPECT_EQ(JsonLine(config["enabled_providers"]), R"(["anthropic"])");
  EXPECT_EQ(config["small_model"], "anthropic/m");
}

TEST(OpenCode, HasTheStrictestRuleLast) {
  const AgentLaunch launch = LaunchOf(PlanOf(
      "opencode", {.model = "p/m",
                   .permissions = {Rule("mcp:a", Effect::kDeny), Rule("mcp:a:b", Effect::kAllow),
                                   Rule("shell", Effect::kAsk), Rule("shell:ls", Effect::kAllow),
                                   Rule("shell:rm", Effect::kDeny)}}));
  EXPECT_EQ(JsonLine(JsonOf(FileOf(launch, "opencode.jsonc"))["permission"]),
            R"({"a_b":"allow","bash":{"*":"ask","rm *":"deny"},"a_*":"deny"})");
}

TEST(OpenCode, AddsARuleToTheRepositorysWordForAllCommands) {
  const AgentLaunch launch = LaunchOf(
      PlanOf("opencode", {.model = "p/m", .permissions = {Rule("shell:rm", Effect::kDeny)}}));
  EXPECT_EQ(JsonOf(FileOf(launch, "opencode.json"))["permission"],
            JsonOf(FileOf(launch, "opencode.jsonc"))["permission"]);
  const auto merged_with = [&](const std::string& own) {
    const auto merged = MergeFile(FileMerge::kJson, own, FileOf(launch, "opencode.json"));
    return JsonLine(JsonOf(merged.value())["permission"]);
  };
  EXPECT_EQ(merged_with(R"({"permission": {"bash": "deny"}})"),
            R"({"bash":{"*":"deny","rm *":"deny"}})");
  EXPECT_EQ(merged_with(R"({"permission": "deny"})"), R"({"*":"deny","bash":{"rm *":"deny"}})");
}

TEST(Plan, FindsTheSecretOfTheModelsHost) {
  const SecretBinding openai = {.name = "a", .hosts = {"*.openai.com"}, .placeholder = "p"};
  const SecretBinding other = {.name = "b", .hosts = {"github.com"}};
  const auto plan = PlanOf("codex", {}, {other, openai});
  EXPECT_EQ(plan->secret, "a");
  EXPECT_THAT(plan->hosts, ElementsAre("api.openai.com:443"));
  EXPECT_THAT(plan->warnings, IsEmpty());
  EXPECT_THAT(LaunchOf(plan).command.environment, Contains(Pair("OPENAI_API_KEY", "p")));

  EXPECT_THAT(PlanOf("codex", {}, {other})->warnings, ElementsAre(HasSubstr("no secret")));
  EXPECT_THAT(PlanOf("codex", {}, {openai, openai}), FailsSaying("are both for"));
  EXPECT_THAT(PlanOf("codex", {.secret = "c"}, {openai}), FailsWith(Reason::kSecretNotFound, "c"));
  EXPECT_THAT(PlanOf("codex", {.base_url = "http://api.openai.com", .secret = "a"}, {openai}),
              FailsSaying("only over HTTPS"));
  EXPECT_THAT(PlanOf("codex", {.base_url = "https://me:key@a.test"}), FailsSaying("password"));
}

TEST(Plan, NamesMistakes) {
  EXPECT_THAT(PlanOf("codecs", {}), FailsWith(Reason::kAgentNotFound, "codex, gemini"));
  EXPECT_THAT(PlanOf("codex", {}, {}, "agents.codex.tenants = ['other']"),
              FailsWith(Reason::kAgentNotFound, "codex"));
  EXPECT_THAT(PlanOf("codex", {.native = {{"codecs", "{}"}}}), FailsSaying("\"codecs\""));
  EXPECT_THAT(PlanOf("codex", {.native = {{"codex", R"({"lsp": 1})"}}}), FailsSaying("no field"));
  EXPECT_THAT(PlanOf("codex", {.native = {{"codex", R"({"model": 1})"}}}), FailsSaying("a string"));
  EXPECT_THAT(PlanOf("codex", {.output_schema = "{"}), FailsSaying("output_schema"));
  for (const char* const key :
       {"bash", "shell:", "shell:git *", "edit:x", "mcp", "mcp:a:", "native"}) {
    EXPECT_THAT(ParseToolPermission(key, Effect::kDeny), FailsSaying(key));
  }
}

TEST(CustomAgent, FillsEachHoleOnce) {
  const char* const config = R"(
    [agents.mine]
    command = ["run", "{{prompt}}", "{{ model | shell }}"]
    path = ["/opt/bin"]
    files."a.toml".content = "text = {{instructions|json}}"
    files."a.json".content = '{"a": {"text": {{instructions|json}}}}')";
  const AgentLaunch launch =
      LaunchOf(PlanOf("mine", {.instructions = kAwkward, .model = "it's"}, {}, config));
  EXPECT_THAT(launch.command.argv, ElementsAre("run", kAwkward, R"('it'\''s')"));
  EXPECT_EQ(launch.command.environment.at("PATH"), "/opt/bin:/bin");
  EXPECT_EQ(ParseToml(FileOf(launch, "a.toml")).value()["text"], kAwkward);
  EXPECT_EQ(JsonOf(FileOf(launch, "a.json"))["a"]["text"], kAwkward);
  EXPECT_THAT(PlanOf("mine", {.output_schema = "{}"}, {}, config), FailsSaying("output_schema"));
}

TEST(Config, NamesMistakes) {
  for (const auto& [toml, message] : std::vector<std::pair<const char*, const char*>>{
           {"[agents.codecs]", "must name a program"},
           {"agents.a.command = ['x']", "{{prompt}}"},
           {"agents.a.command = ['{{promt}}']", "\"promt\" is not one of"},
           {"agents.a.command = ['{{prompt|yaml}}']", "filter"},
           {"[agents.a]\ncommand = ['{{prompt}}']\n[agents.a.files.'../x']", "relative path"},
           {"agents.codex.command = ['x']", "command"},
           {"agents.shell.model = 'm'", "takes none"},
           {"agents.codex.base_url = 'a.test'", "https://"},
           {"agents.codex.mounts = ['/opt']", "mount_roots"}}) {
    EXPECT_THAT(SettingsFrom(toml), FailsSaying(message));
  }
}

TEST(Merge, AddsToAFileAsPeopleSaveItAndGivesItBack) {
  const std::string own =
      "\xEF\xBB\xBF// mine\r\n{\"list\": [\"a,]\",], /* , */ \"mcp\": {\"s\": {\"url\": 1}, \"t\": "
      "2},}";
  const std::string added = R"({"list": ["b"], "mcp": {"s": {"command": 3}}})";
  const std::string merged = MergeFile(FileMerge::kJson, own, added).value();
  EXPECT_EQ(JsonLine(JsonOf(merged)), R"({"list":["a,]","b"],"mcp":{"t":2,"s":{"command":3}}})");
  EXPECT_EQ(UnmergeFile(FileMerge::kJson, own, added, merged).value(), own);

  Tree changed = JsonOf(merged);
  changed["list"].push_back("c");
  changed["mcp"].erase("t");
  const MaybeFile kept = UnmergeFile(FileMerge::kJson, own, added, JsonLine(changed)).value();
  EXPECT_EQ(JsonLine(JsonOf(*kept)), R"({"list":["a,]","c"],"mcp":{"s":{"url":1}}})");

  const std::string toml = MergeFile(FileMerge::kToml, "a = 1\r\n[t]\r\nb = 2", "t.c = 3").value();
  EXPECT_EQ(JsonLine(ParseToml(toml).value()), R"({"a":1,"t":{"b":2,"c":3}})");
  EXPECT_EQ(UnmergeFile(FileMerge::kToml, std::nullopt, "a = 1", "a = 1\nb = 2").value(),
            "b = 2\n");
}

TEST(Merge, KeepsWhatTheAgentWroteAroundAddedText) {
  const auto unmerge = [](const MaybeFile& before, const std::string& now) {
    return UnmergeFile(FileMerge::kAppend, before, "one\n\ntwo\n", now).value();
  };
  EXPECT_EQ(MergeFile(FileMerge::kAppend, "own", "one\n").value(), "own\n\none\n");
  EXPECT_EQ(unmerge("own", "own\n\none\n\ntwo\n"), "own");
  EXPECT_EQ(unmerge("two\n", "top\ntwo\n\none\nnew\n\ntwo\nend\n"), "top\ntwo\nnew\nend\n");
  EXPECT_EQ(unmerge(std::nullopt, "one\n"), std::nullopt);
  EXPECT_EQ(unmerge(std::nullopt, "one\n\ntwo\nnew\n"), "new\n");
}

TEST(Documents, RefuseWhatWouldHoldUpTheDaemon) {
  std::string wide = "{";
  std::string dotted = "a";
  for (int i = 0; i < 5000; ++i) {
    absl::StrAppend(&wide, "\"", i, "\":0,");
    dotted += ".a";
  }
  EXPECT_THAT(ParseJsonObject(wide + "}"), FailsSaying("keys"));
  EXPECT_THAT(ParseJsonObject("{\"a\":" + std::string(100'000, '[')), FailsSaying("deep"));
  EXPECT_THAT(ParseToml(dotted + "=1"), FailsSaying("deep"));
  EXPECT_THAT(ParseToml(dotted.substr(0, 8001) + "=1"), FailsSaying("deep"));
  EXPECT_THAT(ParseToml("a = 1\nb"), FailsSaying("line 2"));
}

TEST(Events, OfTheWrongShapeAreCountedOrPassedOver) {
  for (const EventFormat format :
       {EventFormat::kSandboxd, EventFormat::kCodex, EventFormat::kOpenCode, EventFormat::kGemini,
        EventFormat::kClaude}) {
    std::string output = "not json\n[]\n{\"type\": 1}\n\n\xFF\n";
    output += R"({"type":")" + std::string(kMaxEventLineBytes, 'x') + "\"}\n";
    for (const char* const type : {"message", "item.completed", "turn.completed", "tool_use",
                                   "step_finish", "result", "assistant", "usage", "init"}) {
      absl::StrAppend(
          &output, R"({"type":")", type, R"(","item":[],"part":1,"usage":"x",)",
          R"("stats":{"input_tokens":-1},"message":{"content":7},"session_id":"--yolo"})", "\r\n");
    }
    const Tally tally = TranscriptOf({.format = format}, output).tally();
    EXPECT_EQ(tally.malformed, 5);
    EXPECT_EQ(tally.usage.input_tokens, 0);
    EXPECT_EQ(tally.conversation_id, "");
  }
}

TEST(Events, OfOneLineAreBoundedAndKeepTheFirstAndTheLast) {
  for (const int count : {64, 65}) {
    Tree blocks = Tree::array();
    for (int i = 1; i <= count; ++i)
      blocks.push_back({{"type", "text"}, {"text", absl::StrCat(i)}});
    const Tree message = {{"type", "assistant"}, {"message", {{"content", blocks}}}};
    LineReader lines({.format = EventFormat::kClaude}, {});
    lines.Add({.data = message.dump() + "\n"});
    const AgentEvents events = lines.Next().value_or(EventLine()).events;
    ASSERT_EQ(events.size(), 64);
    EXPECT_EQ(std::get<AgentMessage>(events.front()).text, "1");
    EXPECT_EQ(std::get<AgentMessage>(events.back()).text, absl::StrCat(count));
  }
}

TEST(Events, AreCutFromPiecesAndAfterALoss) {
  LineReader lines({}, {.stdout_offset = 10});
  std::vector<std::string> seen;
  const auto add = [&](Output output) {
    lines.Add(std::move(output));
    while (const std::optional<EventLine> line = lines.Next()) {
      if (line->events.empty()) continue;
      const auto* const error = std::get_if<AgentError>(&line->events.front());
      seen.push_back(
          absl::StrCat(error ? error->message : line->raw, "@", line->after.stdout_offset));
    }
  };
  add({.offset = 10, .data = "on"});
  add({.stream = OutputStream::kStderr, .data = "log\n"});
  add({.offset = 12, .data = "e\ntw"});
  add({.offset = 1040, .dropped_bytes = 1024, .data = "rest\nend\n"});
  EXPECT_THAT(seen,
              ElementsAre("log@10", "one@14", "1KiB of output are no longer kept@14", "end@1049"));
}

}  // namespace
}  // namespace sandboxd
