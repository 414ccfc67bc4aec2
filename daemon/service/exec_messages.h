// The messages of exec.proto, to and from core's values. Readers validate, and writers trust
// nothing that came from a sandbox.

#ifndef DAEMON_SERVICE_EXEC_MESSAGES_H_
#define DAEMON_SERVICE_EXEC_MESSAGES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/core/exec_values.h"
#include "daemon/core/processes.h"
#include "sandboxd/v1/exec.pb.h"

namespace sandboxd {

// Moves from `command`.
absl::StatusOr<Command> ReadCommand(const std::string& request_id, v1::Command& command);
absl::StatusOr<TerminalSize> ReadTerminalSize(std::string_view field, const v1::TerminalSize& size);

void WriteExec(const ExecInfo& info, v1::Exec& message);
void WriteExecEvent(ExecEvent event, v1::ExecEvent& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_EXEC_MESSAGES_H_
