#include "backends/fake/scripted_command.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

constexpr uint64_t kKeptOutputBytes = uint64_t{8} << 20U;
// Input waits while a reader is this far behind. With one more piece of input, all that the reader
// has not taken is still within kKeptOutputBytes.
constexpr uint64_t kMaxReaderLag = uint64_t{4} << 20U;
constexpr std::chrono::minutes kLostReaderGrace{1};

// Those that do not end a process by default.
constexpr std::array kHarmlessSignals = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                                         SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};

// Shares the script's memory, however many commands print it.
absl::Cord Borrow(const std::shared_ptr<const Script>& script, const std::string& text) {
  return absl::MakeCordFromExternal(text, [script] {});
}

Task<absl::StatusOr<std::optional<std::string>>> TakeOnce(std::optional<std::string>* contents) {
  co_return std::exchange(*contents, std::nullopt);
}

// The next piece after `offset` of a stream of `total` bytes that ends with `kept`.
Output ReadPiece(OutputStream stream, const absl::Cord& kept, uint64_t total, uint64_t& offset) {
  const uint64_t first_kept = total - kept.size();
  const uint64_t start = std::max(offset, first_kept);
  Output output = {.stream = stream,
                   .offset = start,
                   .dropped_bytes = start - offset,
                   .data = std::string(kept.Subcord(start - first_kept, kMaxOutputChunkBytes))};
  offset = start + output.data.size();
  return output;
}

}  // namespace

// Makes a reader's position known for as long as it is attached.
class ScriptedCommand::Reader {
 public:
  Reader(ScriptedCommand& command, OutputOffsets from)
      : command_(command), position_(command.readers_.insert(command.readers_.end(), from)) {
    command_.lost_reader_deadline_ = {};
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    command_.lost_reader_offset_ = position_->stdout_offset;
    command_.lost_reader_deadline_ = std::chrono::steady_clock::now() + kLostReaderGrace;
    command_.readers_.erase(position_);
    command_.changed_.NotifyAll();
  }

  OutputOffsets& position() { return *position_; }

 private:
  ScriptedCommand& command_;
  std::list<OutputOffsets>::iterator position_;
};

ScriptedCommand::ScriptedCommand(const Command& command, Charge charge, FileSystem& files,
                                 std::function<void()> on_finish)
    : info_{.id = command.id,
            .argv = AbridgeArgv(command.argv),
            .terminal = command.terminal.has_value(),
            .start_time = std::chrono::system_clock::now()},
      fingerprint_(command.fingerprint),
      charge_(std::move(charge)),
      files_(files),
      on_finish_(std::move(on_finish)),
      directory_(command.working_directory) {}

void ScriptedCommand::Start(const Command& command, std::shared_ptr<const Script> script) {
  script_ = std::move(script);
  if (script_->result.outcome == Outcome::kFailedToStart) {
    Finish(script_->result);
    return;
  }
  Print(OutputStream::kStdout, Borrow(script_, script_->stdout_text));
  Print(OutputStream::kStderr, Borrow(script_, script_->stderr_text));
  if (const absl::Status consumed = Consume(command.input); !consumed.ok()) {
    Finish({.outcome = Outcome::kFailedToStart,
            .start_failure = StartFailure::kNoResources,
            .message = std::string(consumed.message())});
    return;
  }
  input_ended_ = !command.keep_input_open && !info_.terminal;
  running_.Spawn(Run(command.timeout));
}

Task<> ScriptedCommand::Run(std::chrono::nanoseconds timeout) {
  // Whoever starts a command first sees it running, however short it is.
  co_await Yield();
  if (timeout.count() == 0) {
    Finish(co_await Perform());
    co_return;
  }
  const std::optional<ExecResult> result = co_await WithTimeout(timeout, Perform());
  Finish(result.value_or(
      ExecResult{.outcome = Outcome::kTimedOut, .message = "the command's timeout passed"}));
}

Task<ExecResult> ScriptedCommand::Perform() {
  while (script_->echo_stdin && !input_ended_) co_await changed_.Wait();
  if (script_->duration.count() > 0) co_await Sleep(script_->duration);
  const absl::Status written = co_await WriteFiles();
  if (written.ok()) co_return script_->result;
  Print(OutputStream::kStderr, absl::Cord(absl::StrCat("fake: ", written.message(), "\n")));
  co_return ExecResult{.exit_code = 1};
}

Task<absl::Status> ScriptedCommand::WriteFiles() {
  for (const auto& [path, text] : script_->files) {
    FileRef file = {.path = path};
    if (!directory_.empty() && !path.starts_with('/')) file.path = directory_ + "/" + path;
    std::optional<std::string> contents = text;
    Source<std::string> source = std::bind_front(&TakeOnce, &contents);
    CO_RETURN_IF_ERROR(co_await files_.Write(std::move(file), std::nullopt, std::move(source)));
  }
  co_return absl::OkStatus();
}

void ScriptedCommand::Finish(ExecResult result) {
  info_.result = std::move(result);
  info_.end_time = std::chrono::system_clock::now();
  changed_.NotifyAll();
  on_finish_();
}

void ScriptedCommand::Print(OutputStream stream, const absl::Cord& text) {
  const bool to_stdout = stream == OutputStream::kStdout || info_.terminal;
  absl::Cord& kept = to_stdout ? stdout_ : stderr_;
  (to_stdout ? info_.stdout_bytes : info_.stderr_bytes) += text.size();
  kept.Append(text);
  if (kept.size() > kKeptOutputBytes) kept.RemovePrefix(kept.size() - kKeptOutputBytes);
  changed_.NotifyAll();
}

absl::Status ScriptedCommand::Consume(std::string_view input) {
  if (script_->echo_stdin) {
    // What is echoed beyond kKeptOutputBytes takes the place of older output.
    const uint64_t room = kKeptOutputBytes - std::min(kKeptOutputBytes, info_.stdin_bytes);
    RETURN_IF_ERROR(charge_.Add(std::min<uint64_t>(input.size(), room)));
    Print(OutputStream::kStdout, absl::Cord(input));
  }
  info_.stdin_bytes += input.size();
  return absl::OkStatus();
}

std::optional<Output> ScriptedCommand::NextOutput(OutputOffsets& offsets) const {
  if (offsets.stdout_offset < info_.stdout_bytes) {
    return ReadPiece(OutputStream::kStdout, stdout_, info_.stdout_bytes, offsets.stdout_offset);
  }
  if (offsets.stderr_offset < info_.stderr_bytes) {
    return ReadPiece(OutputStream::kStderr, stderr_, info_.stderr_bytes, offsets.stderr_offset);
  }
  return std::nullopt;
}

Task<absl::StatusOr<ExecInfo>> ScriptedCommand::Attach(OutputOffsets from, Sink<ExecEvent> reader) {
  if (from.stdout_offset > info_.stdout_bytes || from.stderr_offset > info_.stderr_bytes) {
    co_return Error(Reason::kOffsetOutOfRange, "command ", Quoted(info_.id), " has printed only ",
                    info_.stdout_bytes, " bytes to stdout and ", info_.stderr_bytes, " to stderr");
  }
  Reader attached(*this, from);
  CO_RETURN_IF_ERROR(co_await reader(info_));
  while (true) {
    if (std::optional<Output> output = NextOutput(attached.position())) {
      changed_.NotifyAll();
      CO_RETURN_IF_ERROR(co_await reader(*std::move(output)));
    } else if (info_.result) {
      co_return info_;
    } else {
      co_await changed_.Wait();
    }
  }
}

Task<> ScriptedCommand::AwaitChange() { co_await changed_.Wait(); }

Task<> ScriptedCommand::AwaitReaders() {
  const auto lags = [&](uint64_t offset) { return info_.stdout_bytes - offset >= kMaxReaderLag; };
  while (script_->echo_stdin && !info_.result) {
    const auto grace = lost_reader_deadline_ - std::chrono::steady_clock::now();
    if (std::ranges::any_of(readers_, lags, &OutputOffsets::stdout_offset)) {
      co_await changed_.Wait();
    } else if (readers_.empty() && grace.count() > 0 && lags(lost_reader_offset_)) {
      co_await WithTimeout(grace, AwaitChange());
    } else {
      break;
    }
  }
}

Task<absl::StatusOr<uint64_t>> ScriptedCommand::WriteInput(Input input) {
  if (!info_.result && !input.data.empty()) co_await AwaitReaders();
  const uint64_t offset = input.offset.value_or(info_.stdin_bytes);
  if (offset > info_.stdin_bytes) {
    co_return Error(Reason::kOffsetOutOfRange, "command ", Quoted(info_.id), " has been given ",
                    info_.stdin_bytes, " bytes of input, so the next cannot be at ", offset);
  }
  std::string_view fresh = input.data;
  fresh.remove_prefix(std::min<uint64_t>(fresh.size(), info_.stdin_bytes - offset));
  const bool is_retry = input.offset && fresh.empty() && (!input.close || input_ended_);
  if (is_retry) co_return info_.stdin_bytes;
  if (info_.result) {
    co_return Error(Reason::kExecFinished, "command ", Quoted(info_.id), " has finished");
  }
  if (input_ended_ && !info_.terminal && !fresh.empty()) {
    co_return Error(Reason::kStdinClosed, "the input of command ", Quoted(info_.id),
                    " is closed; open_stdin keeps it open");
  }
  CO_RETURN_IF_ERROR(Consume(fresh));
  input_ended_ = input_ended_ || input.close;
  changed_.NotifyAll();
  co_return info_.stdin_bytes;
}

absl::Status ScriptedCommand::CheckResizable() const {
  if (info_.result) {
    return Error(Reason::kExecFinished, "command ", Quoted(info_.id), " has finished");
  }
  if (!info_.terminal) {
    return Error(Reason::kNoTerminal, "command ", Quoted(info_.id), " has no terminal");
  }
  return absl::OkStatus();
}

void ScriptedCommand::Signal(int32_t signal) {
  if (info_.result || std::ranges::count(kHarmlessSignals, signal) > 0) return;
  running_.Cancel();
  Finish({.outcome = Outcome::kSignaled,
          .signal = signal,
          .message = absl::StrCat("killed by signal ", signal)});
}

Task<> ScriptedCommand::AwaitResult() {
  while (!info_.result) co_await changed_.Wait();
}

}  // namespace sandboxd::fake
