// The order of core's fields on the wire. Running guests outlive upgrades: only ever append.

#ifndef BACKENDS_GUEST_PROTOCOL_WIRE_VALUES_H_
#define BACKENDS_GUEST_PROTOCOL_WIRE_VALUES_H_

#include <tuple>

#include "backends/system/result.h"
#include "daemon/core/exec_values.h"
#include "daemon/core/file_values.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

inline auto WireFields(Nothing& /*v*/) { return std::tie(); }
inline auto WireFields(Failure& v) { return std::tie(v.reason, v.message, v.error_number); }
inline auto WireFields(TerminalSize& v) { return std::tie(v.rows, v.columns); }
inline auto WireFields(Command& v) {
  return std::tie(v.id, v.fingerprint, v.argv, v.user, v.working_directory, v.environment,
                  v.timeout, v.input, v.keep_input_open, v.terminal);
}
inline auto WireFields(ExecResult& v) {
  return std::tie(v.outcome, v.exit_code, v.signal, v.start_failure, v.message);
}
inline auto WireFields(ExecInfo& v) {
  return std::tie(v.id, v.argv, v.pid, v.terminal, v.start_time, v.end_time, v.result,
                  v.stdout_bytes, v.stderr_bytes, v.stdin_bytes);
}
// Its data travels as the body of the frame.
inline auto WireFields(Output& v) { return std::tie(v.stream, v.offset, v.dropped_bytes); }
inline auto WireFields(OutputOffsets& v) { return std::tie(v.stdout_offset, v.stderr_offset); }
inline auto WireFields(Input& v) { return std::tie(v.data, v.close, v.offset); }
inline auto WireFields(SignalOptions& v) { return std::tie(v.signal, v.whole_tree); }
inline auto WireFields(ExecQuery& v) { return std::tie(v.running_only, v.limit, v.after); }
inline auto WireFields(ExecPage& v) { return std::tie(v.execs, v.next); }
inline auto WireFields(FileRef& v) { return std::tie(v.path, v.user); }
inline auto WireFields(FileInfo& v) {
  return std::tie(v.name, v.type, v.size, v.mode, v.uid, v.gid, v.modify_time, v.link_target);
}
inline auto WireFields(ByteRange& v) { return std::tie(v.offset, v.length); }
inline auto WireFields(DirectoryQuery& v) { return std::tie(v.limit, v.after); }
inline auto WireFields(DirectoryPage& v) { return std::tie(v.entries, v.next); }
inline auto WireFields(MakeDirectoryOptions& v) { return std::tie(v.parents, v.mode); }
inline auto WireFields(MoveOptions& v) { return std::tie(v.destination, v.overwrite); }
inline auto WireFields(RemoveOptions& v) { return std::tie(v.recursive, v.allow_missing); }
inline auto WireFields(TreeEntry& v) { return std::tie(v.info, v.hard_link); }
inline auto WireFields(TreeSummary& v) { return std::tie(v.entries, v.content_bytes); }
inline auto WireFields(FileChange& v) { return std::tie(v.type, v.path, v.is_directory); }
inline auto WireFields(Usage& v) {
  return std::tie(v.cpu_time, v.memory_bytes, v.peak_memory_bytes, v.processes, v.disk_bytes);
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_WIRE_VALUES_H_
