#ifndef BACKENDS_FAKE_SCRIPTED_COMMAND_H_
#define BACKENDS_FAKE_SCRIPTED_COMMAND_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "backends/fake/quota.h"
#include "backends/fake/rules.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/exec_values.h"
#include "daemon/core/file_system.h"
#include "daemon/core/processes.h"

namespace sandboxd::fake {

// One command that acts out a script. It must outlive the calls on it.
class ScriptedCommand {
 public:
  // `on_finish` is called once, when it has its result, and must not destroy it.
  ScriptedCommand(const Command& command, Charge charge, FileSystem& files,
                  std::function<void()> on_finish);

  // Call one of these two, once.
  void Start(const Command& command, std::shared_ptr<const Script> script);
  void Finish(ExecResult result);

  const ExecInfo& info() const { return info_; }
  uint64_t fingerprint() const { return fingerprint_; }

  Task<absl::StatusOr<ExecInfo>> Attach(OutputOffsets from, Sink<ExecEvent> reader);
  Task<absl::StatusOr<uint64_t>> WriteInput(Input input);
  absl::Status CheckResizable() const;
  void Signal(int32_t signal);
  Task<> AwaitResult();

 private:
  class Reader;

  Task<> Run(std::chrono::nanoseconds timeout);
  Task<ExecResult> Perform();
  Task<absl::Status> WriteFiles();
  void Print(OutputStream stream, const absl::Cord& text);
  absl::Status Consume(std::string_view input);
  std::optional<Output> NextOutput(OutputOffsets& offsets) const;
  Task<> AwaitReaders();
  Task<> AwaitChange();

  ExecInfo info_;
  uint64_t fingerprint_;
  Charge charge_;
  FileSystem& files_;
  std::function<void()> on_finish_;
  std::shared_ptr<const Script> script_;
  std::string directory_;
  bool input_ended_ = false;

  // The ends of the two streams.
  absl::Cord stdout_;
  absl::Cord stderr_;
  std::list<OutputOffsets> readers_;
  // Where a reader was cut off, and until when it may come back.
  uint64_t lost_reader_offset_ = 0;
  std::chrono::steady_clock::time_point lost_reader_deadline_;

  Condition changed_;
  TaskGroup running_;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_SCRIPTED_COMMAND_H_
