// From an agent's output to events, and from those to what a result says.

#ifndef DAEMON_AGENTS_TRANSCRIPT_H_
#define DAEMON_AGENTS_TRANSCRIPT_H_

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "daemon/agents/agent_values.h"

namespace sandboxd {

inline constexpr size_t kMaxEventLineBytes = size_t{1} << 20U;
inline constexpr size_t kMaxFinalMessageBytes = size_t{256} << 10U;

// The start of `text` as UTF-8, with "..." if it was cut.
std::string Abridged(std::string_view text, size_t max_bytes);

struct EventLine {
  OutputStream stream = OutputStream::kStdout;
  std::string raw;
  AgentEvents events;
  OutputOffsets before;  // Where to start again to get this line,
  OutputOffsets after;   // and to get only what follows it.
};

// How a run's output is read.
struct Dialect {
  EventFormat format = EventFormat::kText;
  AgentUsage counted_before;  // By earlier runs, if the program counts that again.
};

// Cuts output into lines, in bounded memory.
class LineReader {
 public:
  // `from` lies between lines.
  LineReader(const Dialect& dialect, OutputOffsets from) : dialect_(dialect), position_(from) {}

  // Call Next until it yields nothing, and only then either of these.
  void Add(Output output);
  void End() { ended_ = true; }

  std::optional<EventLine> Next();

  // The end of the last line.
  OutputOffsets position() const { return position_; }

 private:
  struct Unfinished {
    std::string text;
    bool cut = false;       // It is too long.
    bool headless = false;  // Its start was dropped.
    uint64_t end = 0;
  };

  Unfinished& LineOf(OutputStream stream) {
    return lines_[stream == OutputStream::kStdout ? 0 : 1];
  }
  EventLine Finish(OutputStream stream);

  const Dialect dialect_;
  OutputOffsets position_;
  std::array<Unfinished, 2> lines_;
  Output output_;
  size_t taken_ = 0;  // Of `output_`.
  bool ended_ = false;
};

struct RefusedToolCall {
  std::string tool;
  std::string input;
  std::string message;
};

// What the events of a run add up to. Each part is bounded.
struct Tally {
  std::string final_message;
  std::string conversation_id;
  AgentUsage usage;
  std::vector<RefusedToolCall> refused;
  uint64_t malformed = 0;
};

class Transcript {
 public:
  void Add(const AgentEvent& event);

  Tally tally() const;
  bool gave_up() const { return gave_up_; }
  // The agent's last word on what went wrong: an error, or else the end of its stderr.
  std::string Complaint() const;

 private:
  void Note(const std::monostate& /*other*/) {}
  void Note(const AgentMessage& message);
  void Note(const AgentToolCall& call);
  void Note(const AgentToolResult& result);
  void Note(const AgentUsage& usage);
  void Note(const AgentError& error);
  void Note(const AgentLog& log);
  void Note(const ConversationName& name);

  Tally tally_;
  bool message_is_open_ = false;
  bool gave_up_ = false;
  std::string last_error_;
  std::deque<std::string> last_logs_;
  std::deque<AgentToolCall> last_calls_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_TRANSCRIPT_H_
