#ifndef BACKENDS_GUEST_PROGRAM_GUEST_H_
#define BACKENDS_GUEST_PROGRAM_GUEST_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "backends/guest/program/command_calls.h"
#include "backends/guest/program/defaults.h"
#include "backends/guest/program/file_calls.h"
#include "backends/guest/program/hold_calls.h"
#include "backends/guest/program/network_calls.h"
#include "backends/guest/program/port_calls.h"
#include "backends/guest/program/reaper.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// What differs in a gVisor sandbox that sandboxd itself has started.
struct GvisorOptions {
  bool dials_are_passed = false;  // The listener gets each connection in a datagram.
  uint64_t memory_bytes = 0;      // As for MarkedTrees.
};

// Answers the daemon's dials, and hands each call to what serves it.
class Guest {
 public:
  Guest(GuestConfig config, Reaper& reaper, std::unique_ptr<Pollable> listener,
        const Result<>& furnished, GvisorOptions options = {});

  // Returns once the backstop has passed. `first_dial` may be null.
  Task<> Run(std::unique_ptr<Channel> first_dial);

  Task<Result<GuestDescription>> Serve(DescribeCall call);
  Task<Result<>> Serve(SetBackstopCall call);
  Task<Result<>> Serve(AddEnvironmentCall call);
  Task<Result<Environment>> Serve(ReadEnvironmentCall call) const;
  Task<Result<Usage>> Serve(MeasureUsageCall call) const;

 private:
  Task<> Accept();
  Task<> Admit(std::unique_ptr<Channel> channel);
  Task<> Answer(std::unique_ptr<CallStream> stream, Frame open);
  Task<Frame> Dispatch(CallStream& stream, Frame open);

  GuestConfig config_;
  std::string boot_id_;
  std::unique_ptr<Pollable> listener_;
  bool dials_are_passed_;
  std::chrono::steady_clock::time_point backstop_;
  Condition backstop_moved_;

  // If the sandbox cannot be set up, every call reports why.
  Result<Defaults> defaults_;
  std::optional<CommandCalls> commands_;
  std::optional<FileCalls> files_;
  HoldCalls holds_;
  std::optional<NetworkCalls> network_;  // Only in a sandbox that has a network of its own.
  std::optional<PortCalls> ports_;       // Likewise.

  uint64_t dials_seen_ = 0;
  Condition dialled_;
  TaskGroup calls_;
  TaskGroup connection_;
  TaskGroup dials_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_GUEST_H_
