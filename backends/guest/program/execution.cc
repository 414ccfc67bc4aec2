#include "backends/guest/program/execution.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "backends/guest/program/items.h"
#include "backends/guest/protocol/calls.h"
#include "backends/system/kernel_gaps.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

using std::chrono::milliseconds;

// How long the end of the output may lag behind the exit, as with `cmd > >(tee log)`.
constexpr milliseconds kOutputGrace{100};
// A process that is stuck in the kernel cannot be killed.
constexpr std::chrono::seconds kKillPatience{30};
constexpr std::chrono::seconds kResultPatience{5};
constexpr size_t kDefaultPipeBytes = size_t{64} << 10U;

// Empty if there is nothing to read now; an empty view at the end. Valid until the next call.
std::optional<std::string_view> ReadSome(const Pollable& source, std::span<char> place = {}) {
  static std::array<char, kDefaultPipeBytes> scratch;
  if (place.empty()) place = scratch;
  const ssize_t count = read(source.fd(), place.data(), place.size());
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  return std::string_view(place.data(), std::max<ssize_t>(count, 0));
}

std::string NameOfSignal(int signal) {
  const char* const name = sigabbrev_np(signal);
  return "signal " + std::to_string(signal) + (name ? " (SIG" + std::string(name) + ')' : "");
}

}  // namespace

Execution::Execution(Command& command, Shared& shared)
    : shared_(shared),
      fingerprint_(command.fingerprint),
      timeout_(command.timeout),
      info_{.id = command.id,
            .argv = AbridgeArgv(command.argv),
            .terminal = command.terminal.has_value(),
            .start_time = std::chrono::system_clock::now()},
      input_(std::move(command.input), command.keep_input_open, info_.terminal),
      stdout_(OutputStream::kStdout, shared.kept_output_bytes),
      stderr_(OutputStream::kStderr, shared.kept_output_bytes) {}

Task<> Execution::Run(SpawnPlan plan, Result<std::unique_ptr<ProcessTree>> tree) {
  Result<Spawned> spawned = tree.ok() ? Spawn(plan, **tree) : tree.status();
  if (!spawned.ok()) {
    Finish(FailedToStart(StartFailure::kNoResources,
                         spawned.FailedWith(EAGAIN) ? "the sandbox is at its limit of processes"
                                                    : spawned.status().message));
    co_return;
  }
  tree_ = *std::move(tree);
  co_await Supervise(std::move(plan), *std::move(spawned));
}

Task<> Execution::Supervise(SpawnPlan plan, Spawned spawned) {
  TaskGroup collectors;
  TaskGroup feeder;
  TaskGroup deadline;
  collectors.Spawn(Collect(*spawned.output, stdout_));
  if (spawned.errors) collectors.Spawn(Collect(*spawned.errors, stderr_));
  input_end_ = std::move(spawned.input);
  if (input_end_) feeder.Spawn(Feed());
  if (timeout_.count() > 0) deadline.Spawn(KillAfterTimeout());

  const Launch launch = co_await AwaitLaunch(plan, std::move(spawned.report));
  plan = {};
  if (!launch.failure) {
    info_.pid = launch.pid;
    launched_ = true;
    changed_.NotifyAll();
  }
  const int wait_status = co_await tree_->AwaitExit(launch.pid);
  exited_ = true;
  if (timed_out_) co_await deadline.Join();
  deadline.Cancel();

  if (!co_await WithTimeout(kOutputGrace, collectors.Join())) {
    CollectRest(*spawned.output, stdout_);
    if (spawned.errors) CollectRest(*spawned.errors, stderr_);
  }
  feeder.Cancel();
  input_end_.reset();
  Finish(launch.failure ? *launch.failure : Classify(wait_status));

  // The result takes a few turns to reach the channel, and should not wait for the tidying.
  for (int turn = 0; turn < 4; ++turn) co_await Yield();
  co_await tree_->AwaitEmpty();
  tree_.reset();
}

Task<> Execution::Feed() {
  co_await input_.Feed(*input_end_);
  if (!info_.terminal) input_end_.reset();
}

Task<> Execution::Collect(Pollable& source, OutputLog& log) {
  bool enlarged = false;
  while (true) {
    co_await source.Readable();
    if (!finished() && !log.HasRoom()) co_await Until(AwaitFinished(), log.AwaitRoom());
    const std::optional<std::string_view> data =
        ReadSome(source, finished() ? std::span<char>() : log.NextPlace());
    if (!data) continue;
    if (data->empty()) co_return;
    if (finished()) {
      // A background child must not get SIGPIPE, nor keep the guest busy.
      co_await Sleep(milliseconds(2));
      continue;
    }
    Keep(log, *data);
    // Large pipes are scarce, so only a stream that fills its pipe gets one.
    if (data->size() >= kDefaultPipeBytes / 2 && !std::exchange(enlarged, true)) {
      fcntl(source.fd(), F_SETPIPE_SZ, 2 * kMaxOutputChunkBytes);
    }
  }
}

// All that the command wrote is in the pipe by now, although a slow reader has held it up, or a
// background child keeps writing behind it.
void Execution::CollectRest(Pollable& source, OutputLog& log) {
  int queued = 0;  // A terminal of gVisor holds any amount.
  ioctl(source.fd(), FIONREAD, &queued);
  const size_t capacity =
      std::max<ssize_t>({fcntl(source.fd(), F_GETPIPE_SZ), queued, kMaxOutputChunkBytes});
  for (size_t collected = 0; collected < capacity;) {
    const std::string_view data = ReadSome(source).value_or("");
    if (data.empty()) return;
    Keep(log, data);
    collected += data.size();
  }
}

void Execution::Keep(OutputLog& log, std::string_view data) {
  log.Append(data);
  shared_.on_output();
  changed_.NotifyAll();
}

Task<> Execution::KillAfterTimeout() {
  co_await Sleep(timeout_);
  timed_out_ = true;
  co_await WithTimeout(kKillPatience, KillTree());
}

Task<> Execution::KillTree() {
  killed_ = true;
  for (milliseconds pause{1}; tree_ && tree_->Kill();
       pause = std::min(2 * pause, milliseconds(64))) {
    co_await Sleep(pause);
  }
}

ExecResult Execution::Classify(int wait_status) {
  if (timed_out_) {
    return {.outcome = Outcome::kTimedOut,
            .message = "timed out after " +
                       std::to_string(std::chrono::ceil<milliseconds>(timeout_).count()) + " ms"};
  }
  ExecResult result = {.exit_code = WEXITSTATUS(wait_status)};
  if (WIFSIGNALED(wait_status)) {
    result = {.outcome = Outcome::kSignaled,
              .signal = WTERMSIG(wait_status),
              .message = "killed by " + NameOfSignal(WTERMSIG(wait_status))};
  }
  if (killed_ || tree_->CountOomKills() == 0) return result;
  // A shell passes on the death of its last command as 137.
  if (ShellStatus(result) == 128 + SIGKILL) {
    return {.outcome = Outcome::kOutOfMemory,
            .message = "out of memory: killed at the sandbox's memory limit"};
  }
  result.message = "a process that it started ran out of memory and was killed";
  return result;
}

void Execution::Finish(ExecResult result) {
  info_.result = std::move(result);
  info_.end_time = std::chrono::system_clock::now();
  launched_ = true;
  input_.Abandon();
  changed_.NotifyAll();
  shared_.on_finished(*this);
}

ExecInfo Execution::Describe() const {
  ExecInfo info = info_;
  info.stdout_bytes = stdout_.size();
  info.stderr_bytes = stderr_.size();
  info.stdin_bytes = input_.accepted_bytes();
  return info;
}

Task<> Execution::AwaitLaunched() {
  while (!launched_) co_await changed_.Wait();
}

Task<> Execution::AwaitFinished() {
  while (!finished()) co_await changed_.Wait();
}

Task<Result<ExecInfo>> Execution::Stream(OutputOffsets from, CallStream& stream) {
  if (from.stdout_offset > stdout_.size() || from.stderr_offset > stderr_.size()) {
    co_return Failure{Reason::kOffsetOutOfRange, "an offset lies beyond the output: stdout has " +
                                                     std::to_string(stdout_.size()) +
                                                     " bytes and stderr " +
                                                     std::to_string(stderr_.size())};
  }
  std::array<OutputLog::Reader, 2> readers = {
      {{stdout_, from.stdout_offset}, {stderr_, from.stderr_offset}}};
  co_await AwaitLaunched();
  CO_RETURN_IF_ERROR(co_await SendItem(stream, {.head = Encode(Describe())}));
  while (true) {
    bool sent = false;
    for (OutputLog::Reader& reader : readers) {
      if (reader.AtEnd()) continue;
      auto [output, bytes] = reader.Take();
      Frame item = {.head = Encode(output), .lent = std::move(bytes)};
      CO_RETURN_IF_ERROR(co_await SendItem(stream, std::move(item)));
      sent = true;
    }
    if (sent) continue;
    if (finished()) co_return Describe();
    co_await changed_.Wait();
  }
}

Result<> Execution::Resize(TerminalSize size) {
  if (!info_.terminal) return Failure{Reason::kNoTerminal, "the command has no terminal"};
  if (!input_end_) return Failure{Reason::kExecFinished, "the command has finished"};
  RETURN_IF_ERROR(SetTerminalSize(input_end_->fd(), size));
  // Most of its releases tell nobody.
  if (RunsOnGvisor()) {
    for (const pid_t member : tree_->Members()) kill(member, SIGWINCH);
  }
  return Ok();
}

Task<Result<>> Execution::Signal(SignalOptions options) {
  if (options.signal == SIGKILL) {
    if (!co_await WithTimeout(kKillPatience, KillTree())) {
      co_return Failure{Reason::kBackendFailed, "some processes outlived SIGKILL by 30 s"};
    }
    // So that the caller's next look does not find it running.
    co_await WithTimeout(kResultPatience, AwaitFinished());
    co_return Ok();
  }
  co_await AwaitLaunched();
  // Once the command has exited, its pid may be another's.
  const bool running = tree_ && !exited_ && info_.pid != 0;
  if (running) kill(-info_.pid, options.signal);
  if (!tree_ || (running && !options.whole_tree)) co_return Ok();
  for (const pid_t member : tree_->Members()) {
    const bool in_group = getpgid(member) == info_.pid;
    if (in_group ? !running : options.whole_tree) kill(member, options.signal);
  }
  co_return Ok();
}

void Execution::TrimOutput() {
  stdout_.Trim();
  stderr_.Trim();
}

void Execution::ShedOutput(uint64_t history_bytes) {
  stdout_.Shed(history_bytes);
  stderr_.Shed(history_bytes);
}

}  // namespace sandboxd
