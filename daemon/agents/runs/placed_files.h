// Putting an agent's files in the working directory, and taking them back. What that needs of
// their contents is kept in the run's folder, so that it outlasts the daemon.

#ifndef DAEMON_AGENTS_RUNS_PLACED_FILES_H_
#define DAEMON_AGENTS_RUNS_PLACED_FILES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/agents/runs/run_record.h"
#include "daemon/agents/runs/workbench.h"

namespace sandboxd {

// Changes nothing in the working directory, but notes in `record` how to undo the change. Yields
// the files to write, merged and with absolute paths. `home` is the agent's folder.
Task<absl::StatusOr<std::vector<AgentFile>>> StageFiles(Workbench& bench, RunRecord& record,
                                                        std::string home,
                                                        std::vector<AgentFile> files);

// Takes back all that it can, and yields the first error. It may be repeated, and be called when
// only some of the files were written.
Task<absl::Status> TakeBackFiles(Workbench& bench, RunRecord& record);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_PLACED_FILES_H_
