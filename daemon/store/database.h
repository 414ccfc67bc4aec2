#ifndef DAEMON_STORE_DATABASE_H_
#define DAEMON_STORE_DATABASE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/store/disk_reserve.h"
#include "daemon/store/records.h"
#include "daemon/store/sqlite.h"

namespace sandboxd {

enum class Durability : uint8_t {
  kDurable,
  kThrowaway,  // Never synced, for a state folder that goes when the daemon does.
};

// The records in SQLite. Every call blocks; Store keeps them off the event loop.
class Database {
 public:
  // Makes or upgrades the file. One that is newer, foreign or corrupt is refused and left as it is.
  static absl::StatusOr<Database> Open(const std::filesystem::path& file, Durability durability);

  absl::StatusOr<StoredState> Load();

  // Stores all of `changes` or none, and returns their events, numbered. Does not sync. On a full
  // disk, changes that only erase documents draw on a reserve, since they may be what makes room.
  absl::StatusOr<std::vector<Event>> Apply(std::span<const Change> changes);

  absl::StatusOr<std::optional<RequestRecord>> FindRequest(std::string_view tenant,
                                                           std::string_view id);

  // Calls `visit` with the tenant and the id of each stored request.
  absl::Status ListRequests(absl::FunctionRef<void(std::string_view, std::string_view)> visit);

  // Folds the write-ahead log into the database file, which takes several syncs.
  absl::Status Checkpoint();

 private:
  Database(Sqlite sqlite, DiskReserve reserve)
      : sqlite_(std::move(sqlite)), reserve_(std::move(reserve)) {}

  absl::StatusOr<std::vector<Event>> ApplyAll(std::span<const Change> changes);
  absl::Status ApplyOne(const Change& change, std::vector<Event>& events);
  absl::Status Put(const SandboxRecord& record);
  absl::Status Remember(const RequestRecord& request);
  absl::Status Append(Event& event);

  Sqlite sqlite_;
  DiskReserve reserve_;
  std::optional<int64_t> requests_;  // How many are stored, if that is known.
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_DATABASE_H_
