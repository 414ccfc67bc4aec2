#include "backends/fake/scripted_processes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::fake {
namespace {

// About the memory that the record of a command takes.
constexpr uint64_t kCommandBytes = 2048;

}  // namespace

std::string CommandLine(const Command& command) {
  const std::vector<std::string>& argv = command.argv;
  const bool is_script = argv.size() == 3 && argv[0] == "/bin/sh" && argv[1] == "-c";
  return is_script ? argv[2] : absl::StrJoin(argv, " ");
}

Task<absl::StatusOr<ExecInfo>> ScriptedProcesses::Start(Command command) {
  const std::string& directory = command.working_directory;
  FileRef inside = {.path = directory.empty() ? "." : directory + "/."};
  const absl::Status entered = (co_await files_.Stat(std::move(inside), true)).status();

  if (const auto known = by_id_.find(command.id); known != by_id_.end()) {
    if (known->second->fingerprint() == command.fingerprint) co_return known->second->info();
    co_return Error(Reason::kRequestIdReused, "the request id ", Quoted(command.id),
                    " was used for a different command");
  }
  if (running() >= max_running_) {
    co_return Error(Reason::kLimitReached, "the sandbox already runs ", max_running_,
                    " commands; wait for one to finish");
  }
  Charge charge(control_.memory());
  CO_RETURN_IF_ERROR(charge.Add(kCommandBytes + directory.size()));
  if (!entered.ok()) {
    ScriptedCommand& failed = Add(command, std::move(charge));
    failed.Finish({.outcome = Outcome::kFailedToStart,
                   .start_failure = StartFailure::kBadDirectory,
                   .message = absl::StrCat("cannot enter the directory ", entered.message())});
    co_return failed.info();
  }
  const std::string line = CommandLine(command);
  std::shared_ptr<const Script> script = control_.scripts().Use(sandbox_id_, line);
  if (script == nullptr) {
    co_return Error(Reason::kCapabilityMissing,
                    "the fake backend lacks REAL_PROCESSES, and no script matches ", Quoted(line),
                    "; add one with FakeService.AddScript");
  }
  ScriptedCommand& started = Add(command, std::move(charge));
  started.Start(command, std::move(script));
  co_return started.info();
}

Task<absl::StatusOr<ExecInfo>> ScriptedProcesses::StartAttached(Command command,
                                                                Sink<ExecEvent> reader) {
  CO_ASSIGN_OR_RETURN(const ExecInfo started, co_await Start(std::move(command)));
  co_return co_await Attach(started.id, OutputOffsets(), std::move(reader));
}

Task<absl::StatusOr<ExecInfo>> ScriptedProcesses::Attach(std::string id, OutputOffsets from,
                                                         Sink<ExecEvent> reader) {
  CO_ASSIGN_OR_RETURN(const auto command, Find(id));
  co_return co_await command->Attach(from, std::move(reader));
}

Task<absl::StatusOr<uint64_t>> ScriptedProcesses::WriteInput(std::string id, Input input) {
  CO_ASSIGN_OR_RETURN(const auto command, Find(id));
  co_return co_await command->WriteInput(std::move(input));
}

Task<absl::Status> ScriptedProcesses::Resize(std::string id, TerminalSize /*size*/) {
  CO_ASSIGN_OR_RETURN(const auto command, Find(id));
  co_return command->CheckResizable();
}

Task<absl::Status> ScriptedProcesses::Signal(std::string id, SignalOptions options) {
  CO_ASSIGN_OR_RETURN(const auto command, Find(id));
  command->Signal(options.signal);
  co_return absl::OkStatus();
}

Task<absl::StatusOr<ExecInfo>> ScriptedProcesses::Wait(
    std::string id, std::optional<std::chrono::nanoseconds> timeout) {
  CO_ASSIGN_OR_RETURN(const auto command, Find(id));
  if (timeout) {
    co_await WithTimeout(*timeout, command->AwaitResult());
  } else {
    co_await command->AwaitResult();
  }
  co_return command->info();
}

Task<absl::StatusOr<ExecPage>> ScriptedProcesses::List(ExecQuery query) {
  ExecPage page;
  uint64_t last_listed = 0;
  for (auto next = by_serial_.upper_bound(query.after); next != by_serial_.end(); ++next) {
    const ExecInfo& info = next->second->info();
    if (query.running_only && info.result) continue;
    if (page.execs.size() == query.limit) {
      page.next = last_listed;
      break;
    }
    page.execs.push_back(info);
    last_listed = next->first;
  }
  co_return page;
}

absl::StatusOr<std::shared_ptr<ScriptedCommand>> ScriptedProcesses::Find(
    const std::string& id) const {
  const auto found = by_id_.find(id);
  if (found != by_id_.end()) return found->second;
  return Error(Reason::kExecNotFound, "the sandbox has no command ", Quoted(id),
               ", or it finished too long ago");
}

ScriptedCommand& ScriptedProcesses::Add(const Command& command, Charge charge) {
  const uint64_t serial = ++started_;
  const auto added = std::make_shared<ScriptedCommand>(command, std::move(charge), files_,
                                                       [this, serial] { NoteFinished(serial); });
  by_serial_[serial] = added;
  by_id_[command.id] = added;
  return *added;
}

void ScriptedProcesses::NoteFinished(uint64_t serial) {
  if (finished_.size() == kMaxFinishedCommands) ForgetOldest();
  finished_.push_back(
      {.serial = serial, .expiry = std::chrono::steady_clock::now() + kFinishedCommandLifetime});
  if (forgetting_.empty()) forgetting_.Spawn(ForgetExpired());
}

void ScriptedProcesses::ForgetOldest() {
  by_id_.erase(by_serial_.extract(finished_.front().serial).mapped()->info().id);
  finished_.pop_front();
}

Task<> ScriptedProcesses::ForgetExpired() {
  while (!finished_.empty()) {
    const auto remaining = finished_.front().expiry - std::chrono::steady_clock::now();
    if (remaining.count() > 0) {
      co_await Sleep(remaining);
    } else {
      ForgetOldest();
    }
  }
}

}  // namespace sandboxd::fake
