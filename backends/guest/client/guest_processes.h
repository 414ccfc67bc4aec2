#ifndef BACKENDS_GUEST_CLIENT_GUEST_PROCESSES_H_
#define BACKENDS_GUEST_CLIENT_GUEST_PROCESSES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "backends/guest/client/guest_link.h"
#include "daemon/core/processes.h"

namespace sandboxd {

class GuestProcesses : public Processes {
 public:
  explicit GuestProcesses(GuestLink& link) : link_(link) {}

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
  GuestLink& link_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_PROCESSES_H_
