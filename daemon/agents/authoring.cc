#include "daemon/agents/authoring.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {

std::string_view EffectWord(Effect effect) {
  return effect == Effect::kAllow ? "allow" : effect == Effect::kAsk ? "ask" : "deny";
}

Tree NativeOf(const AgentDescription& description, const std::string& kind) {
  const auto found = description.native.find(kind);
  if (found == description.native.end()) return Tree::object();
  return ParseJsonObject(found->second).value_or(Tree::object());
}

absl::StatusOr<Tree> CheckNative(const AgentDescription& description, const std::string& kind,
                                 std::vector<NativeField> more) {
  more.push_back({"model", {Tree::value_t::string}, "a string"});
  more.push_back({"extra_config", {Tree::value_t::object}, "a table"});
  Tree native = NativeOf(description, kind);
  for (const auto& [name, value] : native.items()) {
    const auto field = std::ranges::find(more, name, &NativeField::name);
    if (field == more.end()) {
      const auto add_name = [](std::string* list, const NativeField& each) { *list += each.name; };
      return Error(Reason::kInvalidArgument, "native.", kind, " has no field ", Quoted(name),
                   "; its fields are ", absl::StrJoin(more, ", ", add_name));
    }
    if (std::ranges::count(field->types, value.type()) == 0) {
      return Error(Reason::kInvalidArgument, "native.", kind, ".", name, " must be ",
                   field->types_in_words);
    }
  }
  return native;
}

void OmitPermissions(AgentDescription& description, Omissions& omissions,
                     absl::FunctionRef<std::string_view(const ToolPermission&)> obstacle) {
  std::erase_if(description.permissions, [&](const ToolPermission& permission) {
    const std::string_view why = obstacle(permission);
    if (why.empty()) return false;
    omissions.push_back(absl::StrCat("permissions[", Quoted(permission.key),
                                     "] = ", EffectWord(permission.effect), " (", why, ")"));
    return true;
  });
}

void OmitServersWith(std::string_view mark, AgentDescription& description, Omissions& omissions) {
  std::erase_if(description.mcp_servers, [&](const McpServer& server) {
    if (!absl::StrContains(JsonLine(UsualMcpServers({server})), mark)) return false;
    omissions.push_back(absl::StrCat("mcp_servers[", Quoted(server.name), "] (it would expand the ",
                                     Quoted(mark), " in its text)"));
    return true;
  });
}

std::vector<AgentFile> GuidanceFiles(const AgentDescription& description, std::string file,
                                     std::vector<std::string> rather,
                                     std::string_view skills_directory) {
  std::vector<AgentFile> files;
  if (const std::string& text = description.instructions; !text.empty() && !file.empty()) {
    files.push_back({.path = std::move(file),
                     .content = text.ends_with('\n') ? text : text + "\n",
                     .merge = FileMerge::kAppend,
                     .rather = std::move(rather)});
  }
  for (const Skill& skill : description.skills) {
    for (const AgentFile& part : skill.files) {
      files.push_back(part);
      files.back().path = absl::StrCat(skills_directory, "/", skill.name, "/", part.path);
    }
  }
  return files;
}

Tree UsualMcpServers(const std::vector<McpServer>& servers) {
  Tree all = Tree::object();
  for (const McpServer& server : servers) {
    Tree& entry = all[server.name];
    if (server.command.empty()) {
      entry["type"] = "http";
      entry["url"] = server.url;
      if (!server.headers.empty()) entry["headers"] = server.headers;
    } else {
      entry["command"] = server.command.front();
      entry["args"] = std::vector(server.command.begin() + 1, server.command.end());
      if (!server.environment.empty()) entry["env"] = server.environment;
    }
  }
  return all;
}

AgentEvents ReadJsonLine(
    OutputStream stream, std::string_view line,
    absl::FunctionRef<AgentEvents(const std::string& type, const Tree&)> read) {
  if (stream == OutputStream::kStderr) return {LogOf(line)};
  if (absl::StripAsciiWhitespace(line).empty()) return {};
  const absl::StatusOr<Tree> event = ParseJsonObject(line);
  const std::string type = event.ok() ? TextOf(Member(*event, "type")) : "";
  if (type.empty()) {
    return {AgentError{
        .message = absl::StrCat("a malformed event: ",
                                event.ok() ? "it has no type" : event.status().message()),
        .malformed = true}};
  }
  AgentEvents events = read(type, *event);
  if (events.empty()) events.emplace_back();
  return events;
}

std::string TextOfContent(const Tree& content) {
  std::string text = TextOf(content);
  for (const Tree& block : ItemsOf(content)) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", TextOf(Member(block, "text")));
  }
  return text;
}

AgentLog LogOf(std::string_view line) { return {ToUtf8(absl::StripTrailingAsciiWhitespace(line))}; }

}  // namespace sandboxd
