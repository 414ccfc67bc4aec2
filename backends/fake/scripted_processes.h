#ifndef BACKENDS_FAKE_SCRIPTED_PROCESSES_H_
#define BACKENDS_FAKE_SCRIPTED_PROCESSES_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backends/fake/control.h"
#include "backends/fake/scripted_command.h"
#include "base/async/task_group.h"
#include "daemon/core/file_system.h"
#include "daemon/core/processes.h"

namespace sandboxd::fake {

// What scripts are matched against: a shell's script, or else the arguments joined by spaces.
std::string CommandLine(const Command& command);

// The commands of one sandbox, which act out the scripts of `control`.
class ScriptedProcesses final : public Processes {
 public:
  ScriptedProcesses(Control& control, std::string sandbox_id, uint32_t max_running,
                    FileSystem& files)
      : control_(control),
        sandbox_id_(std::move(sandbox_id)),
        max_running_(max_running),
        files_(files) {}

  uint32_t running() const { return static_cast<uint32_t>(by_serial_.size() - finished_.size()); }

  Task<absl::StatusOr<ExecInfo>> Start(Command command) override;
  Task<absl::StatusOr<ExecInfo>> StartAttached(Command command, Sink<ExecEvent> reader) override;
  Task<absl::StatusOr<ExecInfo>> Attach(std::string id, OutputOffsets from,
                                        Sink<ExecEvent> reader) override;
  Task<absl::StatusOr<uint64_t>> WriteInput(std::string id, Input input) override;
  Task<absl::Status> Resize(std::string id, TerminalSize size) override;
  Task<absl::Status> Signal(std::string id, SignalOptions options) override;
  Task<absl::StatusOr<ExecInfo>> Wait(std::string id,
                                      std::optional<std::chrono::nanoseconds> timeout) override;
  Task<absl::StatusOr<ExecPage>> List(ExecQuery query) override;

 private:
  struct Finished {
    uint64_t serial;
    std::chrono::steady_clock::time_point expiry;
  };

  absl::StatusOr<std::shared_ptr<ScriptedCommand>> Find(const std::string& id) const;
  ScriptedCommand& Add(const Command& command, Charge charge);
  void NoteFinished(uint64_t serial);
  void ForgetOldest();
  Task<> ForgetExpired();

  Control& control_;
  std::string sandbox_id_;
  uint32_t max_running_;
  FileSystem& files_;
  uint64_t started_ = 0;
  std::map<uint64_t, std::shared_ptr<ScriptedCommand>> by_serial_;
  std::map<std::string, std::shared_ptr<ScriptedCommand>> by_id_;
  std::list<Finished> finished_;  // Oldest first.
  TaskGroup forgetting_;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_SCRIPTED_PROCESSES_H_
