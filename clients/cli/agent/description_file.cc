#include "clients/cli/agent/description_file.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "clients/cli/agent/skill_folder.h"
#include "clients/cli/cells.h"
#include "clients/cli/flag_values.h"
#include "clients/cli/json.h"
#include "clients/cli/manifest/toml_fields.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMaxDescriptionBytes = size_t{2} << 20U;
constexpr uint32_t kDescriptionVersion = 1;

// The text of `key`, or that of the file which `key`_file names.
absl::StatusOr<std::string> ReadTextOrFile(const TomlFields& top, const std::string& key,
                                           const std::filesystem::path& folder) {
  const std::string file_key = key + "_file";
  if (!top.Has(file_key)) return top.Text(key);
  if (top.Has(key)) return top.Invalid(file_key, "cannot stand with " + key);
  ASSIGN_OR_RETURN(const std::string path, top.Text(file_key));
  absl::StatusOr<std::string> text = ReadTextFile(folder / path, "the file", kMaxDescriptionBytes);
  if (!text.ok()) return top.Invalid(file_key, text.status().message());
  if (text->empty()) return top.Invalid(file_key, Quoted(path) + " is empty");
  if (!IsUtf8(*text)) return top.Invalid(file_key, Quoted(path) + " is not UTF-8; save it as that");
  return text;
}

absl::Status ReadPairs(const TomlFields& fields, std::string_view key,
                       google::protobuf::Map<std::string, std::string>& pairs) {
  ASSIGN_OR_RETURN(const auto read, fields.Variables(key));
  pairs.insert(read.begin(), read.end());
  return absl::OkStatus();
}

absl::Status ReadMcpServer(const TomlFields& fields, v1::McpServer& server) {
  RETURN_IF_ERROR(fields.AllowOnly("an MCP server", {"command", "environment", "url", "headers"}));
  if (fields.Has("command") == fields.Has("url")) {
    return fields.Invalid("", "an MCP server must have exactly one of command and url");
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> command, fields.Texts("command"));
  server.mutable_command()->Assign(command.begin(), command.end());
  ASSIGN_OR_RETURN(*server.mutable_url(), fields.Text("url"));
  RETURN_IF_ERROR(ReadPairs(fields, "environment", *server.mutable_environment()));
  return ReadPairs(fields, "headers", *server.mutable_headers());
}

absl::Status ReadPermissions(const TomlFields& top, v1::AgentDescription& description) {
  ASSIGN_OR_RETURN(const TomlFields tools, top.Table("permissions"));
  for (const std::string& tool : tools.Keys()) {
    ASSIGN_OR_RETURN(const std::string word, tools.Text(tool));
    const absl::StatusOr<std::string> effect = ParseChoice(word, {"allow", "ask", "deny"});
    if (!effect.ok()) return tools.Invalid(tool, effect.status().message());
    (*description.mutable_permissions())[tool] = FromWord<v1::RuleEffect>(*effect);
  }
  return absl::OkStatus();
}

absl::Status ReadTables(const TomlFields& top, v1::AgentDescription& description) {
  RETURN_IF_ERROR(ReadPairs(top, "environment", *description.mutable_environment()));
  RETURN_IF_ERROR(ReadPermissions(top, description));
  ASSIGN_OR_RETURN(const TomlFields servers, top.Table("mcp_servers"));
  for (const std::string& name : servers.Keys()) {
    ASSIGN_OR_RETURN(const TomlFields fields, servers.Table(name));
    v1::McpServer& server = *description.add_mcp_servers();
    server.set_name(name);
    RETURN_IF_ERROR(ReadMcpServer(fields, server));
  }
  ASSIGN_OR_RETURN(const TomlFields kinds, top.Table("native"));
  for (const std::string& kind : kinds.Keys()) {
    ASSIGN_OR_RETURN(const TomlFields fields, kinds.Table(kind));
    std::ostringstream json;
    json << toml::json_formatter(fields.table(), toml::format_flags::quote_dates_and_times);
    const absl::Status parsed = ParseJson(json.str(), "it", (*description.mutable_native())[kind]);
    if (!parsed.ok())
      return kinds.Invalid(kind, "nests too deep, or holds a value that JSON cannot, such as inf");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::AgentDescription> ReadDescriptionFile(const std::string& file) {
  ASSIGN_OR_RETURN(const toml::table document,
                   ReadTomlFile(file, "the description", kMaxDescriptionBytes));
  const TomlFields top(file, document);
  RETURN_IF_ERROR(top.CheckVersion(kDescriptionVersion));
  RETURN_IF_ERROR(top.AllowOnly(
      "a description", {"version", "name", "instructions", "instructions_file", "model", "base_url",
                        "secret", "skills", "mcp_servers", "permissions", "environment",
                        "output_schema", "output_schema_file", "strict", "native"}));

  v1::AgentDescription description;
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  ASSIGN_OR_RETURN(*description.mutable_name(), top.Text("name"));
  ASSIGN_OR_RETURN(*description.mutable_model(), top.Text("model"));
  ASSIGN_OR_RETURN(*description.mutable_base_url(), top.Text("base_url"));
  ASSIGN_OR_RETURN(*description.mutable_secret(), top.Text("secret"));
  ASSIGN_OR_RETURN(*description.mutable_instructions(),
                   ReadTextOrFile(top, "instructions", folder));
  ASSIGN_OR_RETURN(*description.mutable_output_schema(),
                   ReadTextOrFile(top, "output_schema", folder));
  ASSIGN_OR_RETURN(const bool strict, top.Flag("strict"));
  if (top.Has("strict")) description.set_strict(strict);
  ASSIGN_OR_RETURN(const std::vector<std::string> skills, top.Texts("skills"));
  for (const std::string& path : skills) {
    absl::StatusOr<v1::Skill> skill = ReadSkillFolder(folder / path);
    if (!skill.ok()) return top.Invalid("skills", skill.status().message());
    *description.add_skills() = *std::move(skill);
  }
  RETURN_IF_ERROR(ReadTables(top, description));
  return description;
}

}  // namespace sandboxd::cli
