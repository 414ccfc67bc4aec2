// What a coding agent prints, which anything in its sandbox can forge.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/agents/transcript.h"
#include "integration_tests/fuzz/tape.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

constexpr unsigned kFormats = static_cast<unsigned>(EventFormat::kClaude);

// The bars keep two broken halves of a character from passing for one.
struct TextsOfEvent {
  std::string operator()(const std::monostate& /*other*/) const { return ""; }
  std::string operator()(const AgentMessage& message) const { return message.text; }
  std::string operator()(const AgentError& error) const { return error.message; }
  std::string operator()(const AgentLog& log) const { return log.text; }
  std::string operator()(const ConversationName& name) const { return name.id; }
  std::string operator()(const AgentToolCall& call) const {
    return absl::StrCat(call.id, "|", call.tool, "|", call.input);
  }
  std::string operator()(const AgentToolResult& result) const {
    return absl::StrCat(result.id, "|", result.output);
  }
  std::string operator()(const AgentUsage& usage) const {
    CHECK(std::isfinite(usage.cost_usd) && usage.cost_usd >= 0);
    return absl::StrCat(usage.input_tokens, "|", usage.output_tokens);
  }
};

struct Reading {
  std::string texts;
  Tally tally;
};

Reading ReadEvents(EventFormat format, std::string_view output, size_t pace) {
  LineReader lines({.format = format}, {});
  Transcript transcript;
  std::string texts;
  const auto take_lines = [&] {
    while (const std::optional<EventLine> line = lines.Next()) {
      for (const AgentEvent& event : line->events) {
        transcript.Add(event);
        absl::StrAppend(&texts, event.index(), std::visit(TextsOfEvent(), event), "\n");
      }
    }
  };
  for (Tape tape(output); !tape.empty(); take_lines()) {
    lines.Add({.offset = output.size() - tape.rest().size(), .data = std::string(tape.Take(pace))});
  }
  lines.End();
  take_lines();
  CHECK(lines.position().stdout_offset == output.size());
  CHECK(Printable(transcript.Complaint()) == transcript.Complaint());
  return {texts, transcript.tally()};
}

// A pace, a format and the output.
bool RunAgentEvents(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  const auto format = static_cast<EventFormat>(tape.Number() % kFormats + 1);
  const auto [texts, tally] = ReadEvents(format, tape.rest(), pace);
  CHECK(texts == ReadEvents(format, tape.rest(), SIZE_MAX).texts);
  CHECK(IsUtf8(texts) && IsUtf8(tally.final_message));
  CHECK(std::ranges::all_of(tally.refused, [](const RefusedToolCall& call) {
    return IsUtf8(call.tool) && IsUtf8(call.input) && IsUtf8(call.message);
  }));
  CHECK(std::isfinite(tally.usage.cost_usd));
  // It becomes an argument of the next run.
  const std::string& id = tally.conversation_id;
  CHECK(!id.starts_with('-') && Printable(id) == id);
  return tally.malformed == 0;
}

std::string Printed(EventFormat format, std::string_view output) {
  return Paced(7, BigEndian(static_cast<unsigned>(format) - 1).append(output));
}

}  // namespace

Targets AgentTargets() {
  using enum EventFormat;
  return {
      {"agent_events",
       RunAgentEvents,
       {Printed(kText, "one\r\n\xFF\ntwo"), Printed(kSandboxd, R"({"type":"conversation","id":"c1"}
{"type":"tool_call","id":"t","tool":"é","input":{"a":1}}
{"type":"tool_result","id":"t","output":"no","refused":true}
{"type":"usage","input_tokens":1,"cost_usd":1e308}
{"type":"usage","output_tokens":2,"cost_usd":1e308}
{"type":"message","text":"\u00e9","partial":true})"),
        Printed(kCodex, R"({"type":"thread.started","thread_id":"t1"}
{"type":"item.completed","item":{"id":"i","type":"command_execution","status":"declined"}}
{"type":"turn.failed","error":{"message":"\u001b[2J"}})"),
        Printed(kOpenCode, R"({"type":"step_start","sessionID":"s1"}
{"type":"tool_use","part":{"tool":"bash","state":{"status":"error","input":{}}}}
{"type":"step_finish","part":{"cost":0.5,"tokens":{"input":1,"cache":{"read":2}}}})"),
        Printed(kGemini, R"({"type":"init","session_id":"s1"}
{"type":"message","role":"assistant","content":"a","delta":true}
{"type":"tool_result","status":"error","error":{"type":"policy_violation"}})"),
        Printed(kClaude, R"({"type":"assistant","message":{"content":[{"type":"text","text":"a"}]}}
{"type":"result","result":"a","total_cost_usd":0.5,"permission_denials":[{"tool_use_id":"t"}]})")},
       {Printed(kCodex, "not JSON\n"), Printed(kClaude, R"({"type":"result")")}}};
}

}  // namespace sandboxd::fuzz
