#include "daemon/agents/transcript.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/agents/custom_agents.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxRefusals = 32;
constexpr size_t kMaxRememberedCalls = 512;
constexpr size_t kMaxRememberedLogs = 5;
constexpr size_t kMaxDetailBytes = 2048;
constexpr size_t kMaxLabelBytes = 256;
// Each is sent with a copy of its line.
constexpr size_t kMaxEventsOfLine = 64;

bool StartsCharacter(char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U; }

// It becomes an argument of the next run.
bool IsConversationId(std::string_view id) {
  return IsMadeOf(id, "._:-", kMaxLabelBytes) && absl::ascii_isalnum(id[0]);
}

}  // namespace

std::string Abridged(std::string_view text, size_t max_bytes) {
  std::string start = ToUtf8(text.substr(0, max_bytes + 4));
  if (start.size() <= max_bytes) return start;
  while (max_bytes > 0 && !StartsCharacter(start[max_bytes])) --max_bytes;
  return start.substr(0, max_bytes) + "...";
}

void LineReader::Add(Output output) {
  output_ = std::move(output);
  taken_ = 0;
}

std::optional<EventLine> LineReader::Next() {
  Unfinished& line = LineOf(output_.stream);
  if (const uint64_t dropped = std::exchange(output_.dropped_bytes, 0); dropped > 0) {
    line = {.headless = true};
    return EventLine{
        .stream = output_.stream,
        .events = {AgentError{absl::StrCat(FormatSize(dropped), " of output are no longer kept")}},
        .before = position_,
        .after = position_};
  }
  if (taken_ < output_.data.size()) {
    const std::string_view rest = std::string_view(output_.data).substr(taken_);
    const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    line.cut |= piece.size() > kMaxEventLineBytes - line.text.size();
    line.text += piece.substr(0, kMaxEventLineBytes - line.text.size());
    taken_ += piece.size();
    line.end = output_.offset + taken_;
    if (piece.ends_with('\n')) return Finish(output_.stream);
  }
  for (const OutputStream stream : {OutputStream::kStdout, OutputStream::kStderr}) {
    if (ended_ && !LineOf(stream).text.empty()) return Finish(stream);
  }
  return std::nullopt;
}

EventLine LineReader::Finish(OutputStream stream) {
  Unfinished line = std::exchange(LineOf(stream), {});
  EventLine finished = {.stream = stream, .before = position_};
  const bool out = stream == OutputStream::kStdout;
  (out ? position_.stdout_offset : position_.stderr_offset) = line.end;
  finished.after = position_;
  if (line.headless) return finished;
  if (line.cut && out && dialect_.format != EventFormat::kText) {
    finished.events = {AgentError{.message = absl::StrCat("a malformed event: it is longer than ",
                                                          FormatSize(kMaxEventLineBytes)),
                                  .malformed = true}};
  } else {
    finished.events = ParseEventsAs(dialect_.format, stream, line.text);
  }
  if (AgentEvents& events = finished.events; events.size() > kMaxEventsOfLine) {
    // The last say how the run ended.
    events.erase(events.begin() + kMaxEventsOfLine / 2, events.end() - kMaxEventsOfLine / 2);
  }
  for (AgentEvent& event : finished.events) {
    if (auto* const usage = std::get_if<AgentUsage>(&event)) {
      for (const auto count : kTokenCounts) {
        usage->*count -= std::min(usage->*count, dialect_.counted_before.*count);
      }
    }
  }
  if (line.text.ends_with('\n')) line.text.pop_back();
  finished.raw = std::move(line.text);
  return finished;
}

void Transcript::Add(const AgentEvent& event) {
  std::visit([this](const auto& each) { Note(each); }, event);
}

Tally Transcript::tally() const {
  Tally tally = tally_;
  std::string& text = tally.final_message;
  size_t start = text.size() - std::min(text.size(), kMaxFinalMessageBytes);
  while (start < text.size() && !StartsCharacter(text[start])) ++start;
  text.erase(0, start);
  return tally;
}

std::string Transcript::Complaint() const {
  return Printable(last_error_.empty() ? absl::StrJoin(last_logs_, " | ") : last_error_);
}

void Transcript::Note(const AgentMessage& message) {
  std::string& text = tally_.final_message;
  if (!message.partial || !message_is_open_) text.clear();
  message_is_open_ = message.partial;
  text += message.text;
  if (text.size() > 2 * kMaxFinalMessageBytes) text.erase(0, text.size() - kMaxFinalMessageBytes);
}

void Transcript::Note(const AgentToolCall& call) {
  message_is_open_ = false;
  if (last_calls_.size() == kMaxRememberedCalls) last_calls_.pop_front();
  last_calls_.push_back({.id = call.id.substr(0, kMaxLabelBytes),
                         .tool = Abridged(call.tool, kMaxLabelBytes),
                         .input = Abridged(call.input, kMaxDetailBytes)});
}

void Transcript::Note(const AgentToolResult& result) {
  if (!result.refused || tally_.refused.size() == kMaxRefusals) return;
  RefusedToolCall& refused = tally_.refused.emplace_back();
  refused.message = Abridged(result.output, kMaxDetailBytes);
  const auto newest_first = last_calls_ | std::views::reverse;
  const auto call = std::ranges::find(newest_first, result.id, &AgentToolCall::id);
  if (call == newest_first.end()) return;
  refused.tool = call->tool;
  refused.input = call->input;
}

void Transcript::Note(const AgentUsage& usage) {
  for (const auto count : kTokenCounts) tally_.usage.*count += usage.*count;
  tally_.usage.cost_usd += usage.cost_usd;
}

void Transcript::Note(const AgentError& error) {
  if (error.malformed) {
    ++tally_.malformed;
  } else if (error.fatal || !gave_up_) {
    last_error_ = Abridged(error.message, kMaxDetailBytes);
    gave_up_ |= error.fatal;
  }
}

void Transcript::Note(const AgentLog& log) {
  if (log.text.empty()) return;
  if (last_logs_.size() == kMaxRememberedLogs) last_logs_.pop_front();
  last_logs_.push_back(Abridged(log.text, kMaxDetailBytes / kMaxRememberedLogs));
}

void Transcript::Note(const ConversationName& name) {
  if (IsConversationId(name.id)) tally_.conversation_id = name.id;
}

}  // namespace sandboxd
