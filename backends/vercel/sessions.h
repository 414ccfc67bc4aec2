#ifndef BACKENDS_VERCEL_SESSIONS_H_
#define BACKENDS_VERCEL_SESSIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/json/json.h"
#include "backends/vercel/project.h"
#include "base/async/task.h"

namespace sandboxd::vercel {

// A sandbox has a name, and each boot of it is a session. A snapshot ends the session, and the
// next starts from it. In between a tag names that session, which tells it from one that expired.
class Sessions {
 public:
  enum class Purpose : uint8_t {
    kPause,  // The snapshot serves only the next session.
    kCopy,   // It is kept.
  };

  // `created` is the reply to its create, or null. `project` must outlive this.
  Sessions(const Project& project, std::string name, Json created);

  // Reads the sandbox anew.
  Task<absl::Status> Refresh();

  // These tell what was last read.
  const Json& session() const { return At(reply_, "/session"); }
  std::string status() const { return TextAt(session(), "/status"); }
  bool is_resumable() const;

  // Of a call on the current session.
  Task<absl::StatusOr<std::string>> Target(std::string_view verb);

  // Returns the snapshot's id.
  Task<absl::StatusOr<std::string>> Stop(Purpose purpose);

  // Succeeds if it runs already.
  Task<absl::Status> Resume();

  // Deletes the sandbox, and the snapshot of its pause.
  Task<absl::Status> Delete();

 private:
  std::string ReadTarget(bool resume) const;
  // The session that was stopped for `purpose`, if any.
  std::string Tagged(Purpose purpose) const;
  Task<absl::Status> Take(Task<absl::StatusOr<Json>> reading);
  Task<absl::Status> Settle();
  Task<absl::Status> StartFromSnapshot();
  Task<absl::Status> Update(const Json& change);
  Task<absl::Status> Tag(std::optional<Purpose> purpose);
  // Empty if that session has none.
  Task<absl::StatusOr<std::string>> SnapshotOf(std::string session_id);
  Task<absl::Status> DeleteSnapshotOfPause();

  const Project& project_;
  const std::string name_;
  Json reply_;
  Json last_snapshot_;
};

}  // namespace sandboxd::vercel

#endif  // BACKENDS_VERCEL_SESSIONS_H_
