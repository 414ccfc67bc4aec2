#include "clients/cli/agent/transcript.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/cells.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kExcerptLines = 5;
constexpr size_t kExcerptLineBytes = 160;

std::string Clipped(std::string_view line) {
  if (line.size() <= kExcerptLineBytes) return Printable(line);
  return Printable(ToUtf8(line.substr(0, kExcerptLineBytes))) + "...";
}

// The first lines of a tool's output, indented.
std::string ToolExcerpt(std::string_view output) {
  const std::vector<std::string_view> lines = absl::StrSplit(output, '\n', absl::SkipWhitespace());
  std::string text;
  for (size_t i = 0; i < std::min(lines.size(), kExcerptLines); ++i) {
    absl::StrAppend(&text, "  ", Clipped(absl::StripTrailingAsciiWhitespace(lines[i])), "\n");
  }
  if (lines.size() > kExcerptLines) {
    absl::StrAppend(&text, "  [", lines.size() - kExcerptLines, " more lines]\n");
  }
  return text;
}

std::string DescribeVerdict(const v1::VerificationStep& step) {
  if (step.timed_out()) return "timed out";
  return step.exit_code() == 0 ? "passed" : absl::StrCat("exited with ", step.exit_code());
}

std::string DescribeUsage(const v1::AgentUsage& usage) {
  if (usage.input_tokens() == 0 && usage.output_tokens() == 0) return "";
  return absl::StrCat(", ", usage.input_tokens(), " tokens in, ", usage.output_tokens(), " out",
                      usage.cost_usd() > 0 ? absl::StrFormat(", $%.2f", usage.cost_usd()) : "");
}

std::string DescribeEnd(const v1::AgentRun& run) {
  const v1::AgentResult& result = run.result();
  std::string line = Word(result.outcome());
  std::ranges::replace(line, '_', ' ');
  if (result.outcome() == v1::AGENT_OUTCOME_SUCCEEDED) {
    line += result.verification().passed() ? " and verified" : ", not verified";
  }
  absl::StrAppend(&line, " (", Span(TimeOf(run.end_time()) - TimeOf(run.start_time())),
                  DescribeUsage(result.usage()),
                  result.has_diff() && result.diff().empty() ? ", no changes" : "", ")");
  if (!result.message().empty()) absl::StrAppend(&line, ": ", result.message());
  return line;
}

}  // namespace

std::string PrintableLines(std::string_view text) {
  std::string shown;
  for (size_t end = 0; (end = text.find_first_of("\t\n")) != std::string_view::npos;) {
    shown += Printable(text.substr(0, end)) + text[end];
    text.remove_prefix(end + 1);
  }
  return shown + Printable(text);
}

absl::Status Transcript::Show(const v1::AttachAgentRunResponse& step) {
  if (json_) return quiet_ ? absl::OkStatus() : PrintJson(step);
  if (step.has_progress()) ShowWarnings(step.progress());
  if (quiet_) return absl::OkStatus();
  if (step.has_event()) ShowEvent(step.event());
  if (!step.has_progress() || step.progress().state() == state_) return absl::OkStatus();
  const v1::AgentRun& run = step.progress();
  EndLine();
  if (state_ == v1::AGENT_RUN_STATE_UNSPECIFIED) {
    Warn(absl::StrCat(run.agent_id(), " in ", run.sandbox_id(), ", run ", run.id()));
  }
  state_ = run.state();
  if (state_ == v1::AGENT_RUN_STATE_VERIFYING) Warn("verifying");
  return absl::OkStatus();
}

absl::Status Transcript::ShowEnd(const v1::AgentRun& run) {
  if (json_) {
    v1::AttachAgentRunResponse last;
    *last.mutable_finished() = run;
    return PrintJson(last);
  }
  const v1::AgentResult& result = run.result();
  if (quiet_) Say(PrintableLines(result.final_message()));
  EndLine();
  const absl::Status printed =
      Print(isatty(STDOUT_FILENO) == 1 ? PrintableLines(result.diff()) : result.diff());
  ShowWarnings(run);
  for (const v1::RefusedToolCall& call : result.refused_tool_calls()) {
    Warn(absl::StrCat("refused: ", Clipped(call.tool()), " ", Clipped(call.input())));
  }
  if (result.malformed_events() > 0) {
    Warn(absl::StrCat("lines of output that were not events: ", result.malformed_events()));
  }
  for (const v1::VerificationStep& step : result.verification().steps()) {
    if (step.exit_code() != 0) Say(PrintableLines(step.output()));
    EndLine();
    Warn(absl::StrCat("verify ", Quoted(step.command()), ": ", DescribeVerdict(step)));
  }
  Warn(DescribeEnd(run));
  return printed;
}

void Transcript::ShowEvent(const v1::AgentEvent& event) {
  if (event.has_message() && event.message().partial()) {
    Say(PrintableLines(event.message().text()));
    return;
  }
  if (event.kind_case() == v1::AgentEvent::KIND_NOT_SET || event.has_usage()) return;
  EndLine();
  if (event.has_message()) {
    Say(PrintableLines(event.message().text()));
  } else if (event.has_tool_call()) {
    const v1::AgentToolCall& call = event.tool_call();
    Say(absl::StrCat("> ", Clipped(call.tool()), " ", Clipped(call.input())));
  } else if (event.has_tool_result()) {
    const v1::AgentToolResult& result = event.tool_result();
    Say(ToolExcerpt(result.output()));
    if (result.failed()) Say(result.refused() ? "  [refused]" : "  [failed]");
  } else if (event.has_error()) {
    Say((event.error().fatal() ? "error: " : "warning: ") + Printable(event.error().message()));
  } else {
    Say(PrintableLines(event.log()));
  }
  EndLine();
}

void Transcript::ShowWarnings(const v1::AgentRun& run) {
  for (const std::string& warning : run.warnings()) {
    if (!warned_.insert(warning).second) continue;
    EndLine();
    Warn("warning: " + warning);
  }
}

// As for Warn, a stderr that cannot be written ends nothing.
void Transcript::Say(std::string_view text) {
  if (text.empty()) return;
  WriteAll(STDERR_FILENO, text).IgnoreError();
  in_line_ = !text.ends_with('\n');
}

void Transcript::EndLine() {
  if (in_line_) Say("\n");
}

}  // namespace sandboxd::cli
