// Records as the JSON documents that the database holds.

#ifndef DAEMON_STORE_RECORD_JSON_H_
#define DAEMON_STORE_RECORD_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/store/records.h"

namespace sandboxd {

// Leaves out what has a column of its own: sequence, id, expire time and the placement's handle.
std::string SandboxToJson(const SandboxRecord& record);
absl::StatusOr<SandboxRecord> SandboxFromJson(std::string_view text);

// Leaves out the sequence.
std::string EventToJson(const Event& event);
absl::StatusOr<Event> EventFromJson(std::string_view text);

}  // namespace sandboxd

#endif  // DAEMON_STORE_RECORD_JSON_H_
