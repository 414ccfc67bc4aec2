#ifndef DAEMON_OPERATIONS_DRAIN_H_
#define DAEMON_OPERATIONS_DRAIN_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_log.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/store/store.h"

namespace sandboxd {

// Whether the daemon takes new sandboxes. That is stored, so a crash does not undo a drain.
class Drain {
 public:
  struct Progress {
    std::optional<Time> start_time;  // Set while it drains.
    size_t sandboxes = 0;
    size_t paused = 0;
  };

  // Takes up a stored drain. `on_change` is called after each later change.
  Drain(SandboxManager& sandboxes, Store& store, AuditLog& audit, std::function<void()> on_change);

  // Changes take turns, and go on if their caller is cancelled. Fails with kStateUnavailable.
  Task<absl::Status> Set(bool draining, std::string caller);

  Progress progress() const;

 private:
  Task<absl::Status> SetInTurn(bool draining, std::string caller);

  SandboxManager& sandboxes_;
  Store& store_;
  AuditLog& audit_;
  const std::function<void()> on_change_;
  std::optional<Time> start_time_;
  bool changing_ = false;
  Condition changed_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_OPERATIONS_DRAIN_H_
