#include "daemon/store/database.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/store/record_json.h"
#include "daemon/store/schema.h"

namespace sandboxd {
namespace {

// Store checkpoints when the daemon is quiet. The automatic checkpoint, which makes a commit wait,
// is for one that never is.
constexpr std::string_view kPragmas = R"sql(
  PRAGMA journal_mode = WAL;
  PRAGMA wal_autocheckpoint = 16384;
  PRAGMA journal_size_limit = 8388608;
  PRAGMA temp_store = MEMORY;
)sql";

constexpr uint64_t kReserveBytes = uint64_t{8} << 20U;
// For the backends' probes, without which nothing of theirs could be deleted.
constexpr uint64_t kRoomToStart = uint64_t{4} << 20U;

int64_t Nanoseconds(Time time) { return std::chrono::nanoseconds(time.time_since_epoch()).count(); }
Time TimeAt(int64_t nanoseconds) { return Time(std::chrono::nanoseconds(nanoseconds)); }

std::string RowKey(std::string_view tenant, std::string_view request_id) {
  return absl::StrCat(tenant, "/", request_id);
}

bool OnlyErasesDocuments(const Change& change) {
  return !change.erase_documents.empty() && change.put_documents.empty() && !change.put;
}

}  // namespace

absl::StatusOr<Database> Database::Open(const std::filesystem::path& file, Durability durability) {
  // SQLite would make it readable by all. Its companion files get the same mode.
  if (mknod(file.c_str(), S_IFREG | 0600, 0) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "create it");
  }
  const bool had_log = access((file.native() + "-wal").c_str(), F_OK) == 0;
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(file));
  sqlite.SetCheckpointOnClose(!had_log);
  RETURN_IF_ERROR(CheckSchema(sqlite, AllMigrations()));
  RETURN_IF_ERROR(sqlite.ExecuteScript(absl::StrCat(
      "PRAGMA synchronous = ", durability == Durability::kDurable ? "NORMAL;" : "OFF;", kPragmas)));
  RETURN_IF_ERROR(Migrate(sqlite, AllMigrations()));
  DiskReserve reserve(file.native() + "-reserve",
                      durability == Durability::kDurable ? kReserveBytes : 0);
  while (reserve.ReleaseSome(kRoomToStart)) continue;
  return Database(std::move(sqlite), std::move(reserve));
}

absl::StatusOr<StoredState> Database::Load() {
  StoredState state;
  ASSIGN_OR_RETURN(state.instance_id, sqlite_.QueryText("SELECT instance_id FROM daemon"));
  ASSIGN_OR_RETURN(state.stopped_cleanly,
                   sqlite_.QueryInteger("SELECT stopped_cleanly FROM daemon"));
  RETURN_IF_ERROR(sqlite_.Query(
      "SELECT record, sequence, id, expire_time, handle FROM sandboxes ORDER BY sequence", {},
      [&](const Sqlite::Row& row) {
        ASSIGN_OR_RETURN(SandboxRecord record, SandboxFromJson(row.Bytes(0)));
        record.sequence = row.Integer(1);
        record.id = row.Bytes(2);
        record.expire_time = TimeAt(row.Integer(3));
        record.placement.handle = row.Bytes(4);
        state.sandboxes.push_back(std::move(record));
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(sqlite_.Query("SELECT record, sequence FROM events ORDER BY sequence", {},
                                [&](const Sqlite::Row& row) {
                                  ASSIGN_OR_RETURN(Event event, EventFromJson(row.Bytes(0)));
                                  event.sequence = row.Integer(1);
                                  state.events.push_back(std::move(event));
                                  return absl::OkStatus();
                                }));
  RETURN_IF_ERROR(sqlite_.Query(
      "SELECT kind, key, record FROM documents ORDER BY kind, key", {},
      [&](const Sqlite::Row& row) {
        const std::string kind(row.Bytes(0));
        state.documents[kind].push_back(
            {.kind = kind, .key = std::string(row.Bytes(1)), .record = std::string(row.Bytes(2))});
        return absl::OkStatus();
      }));
  sqlite_.SetCheckpointOnClose(true);
  sqlite_.KeepLogFiles();
  return state;
}

absl::StatusOr<std::vector<Event>> Database::Apply(std::span<const Change> changes) {
  absl::StatusOr<std::vector<Event>> events = ApplyAll(changes);
  while (!events.ok() && !changes.empty() && OnlyErasesDocuments(changes.back()) &&
         reserve_.ReleaseSome(kReserveBytes)) {
    events = ApplyAll(changes);
  }
  if (events.ok()) reserve_.Replenish();
  return events;
}

absl::StatusOr<std::vector<Event>> Database::ApplyAll(std::span<const Change> changes) {
  std::vector<Event> events;
  absl::Status stored = sqlite_.InTransaction([&] {
    for (const Change& change : changes) RETURN_IF_ERROR(ApplyOne(change, events));
    return absl::OkStatus();
  });
  if (stored.ok()) return events;
  requests_.reset();
  return stored;
}

absl::StatusOr<std::optional<RequestRecord>> Database::FindRequest(std::string_view tenant,
                                                                   std::string_view id) {
  std::optional<RequestRecord> found;
  RETURN_IF_ERROR(sqlite_.Query("SELECT fingerprint, sandbox_id, time FROM requests WHERE id = ?",
                                {RowKey(tenant, id)}, [&](const Sqlite::Row& row) {
                                  found = {
                                      .tenant = std::string(tenant),
                                      .key = {.id = std::string(id),
                                              .fingerprint = static_cast<uint64_t>(row.Integer(0))},
                                      .sandbox_id = std::string(row.Bytes(1)),
                                      .time = TimeAt(row.Integer(2))};
                                  return absl::OkStatus();
                                }));
  return found;
}

absl::Status Database::ListRequests(
    absl::FunctionRef<void(std::string_view, std::string_view)> visit) {
  return sqlite_.Query("SELECT id FROM requests", {}, [&](const Sqlite::Row& row) {
    const std::string_view key = row.Bytes(0);
    const size_t slash = key.find('/');
    visit(key.substr(0, slash), key.substr(slash + 1));
    return absl::OkStatus();
  });
}

absl::Status Database::Checkpoint() {
  RETURN_IF_ERROR(sqlite_.Execute("PRAGMA wal_checkpoint(PASSIVE)"));
  // The first write after a checkpoint syncs the log's new header. Let it be one that nobody
  // awaits.
  return sqlite_.ExecuteScript(absl::StrCat("PRAGMA user_version = ", AllMigrations().size()));
}

absl::Status Database::ApplyOne(const Change& change, std::vector<Event>& events) {
  if (change.put) RETURN_IF_ERROR(Put(*change.put));
  for (const std::string& id : change.erase) {
    RETURN_IF_ERROR(sqlite_.Execute("DELETE FROM sandboxes WHERE id = ?", {id}));
  }
  for (const auto& [id, time] : change.expire_times) {
    RETURN_IF_ERROR(sqlite_.Execute("UPDATE sandboxes SET expire_time = ? WHERE id = ?",
                                    {Nanoseconds(time), id}));
  }
  for (const Document& document : change.put_documents) {
    RETURN_IF_ERROR(
        sqlite_.Execute("INSERT OR REPLACE INTO documents (kind, key, record) VALUES (?, ?, ?)",
                        {document.kind, document.key, document.record}));
  }
  for (const Document& document : change.erase_documents) {
    RETURN_IF_ERROR(sqlite_.Execute("DELETE FROM documents WHERE kind = ? AND key = ?",
                                    {document.kind, document.key}));
  }
  if (change.request) RETURN_IF_ERROR(Remember(*change.request));
  if (change.event) RETURN_IF_ERROR(Append(events.emplace_back(*change.event)));
  if (!change.stopped_cleanly) return absl::OkStatus();
  return sqlite_.Execute("UPDATE daemon SET stopped_cleanly = ?",
                         {*change.stopped_cleanly ? 1 : 0});
}

absl::Status Database::Put(const SandboxRecord& record) {
  return sqlite_.Execute(
      "INSERT INTO sandboxes (sequence, id, expire_time, handle, record) VALUES (?, ?, ?, ?, ?) "
      "ON CONFLICT (sequence) DO UPDATE SET expire_time = ?3, handle = ?4, record = ?5",
      {static_cast<int64_t>(record.sequence), record.id, Nanoseconds(record.expire_time),
       Sqlite::Blob{record.placement.handle}, SandboxToJson(record)});
}

absl::Status Database::Remember(const RequestRecord& request) {
  if (!requests_) {
    ASSIGN_OR_RETURN(requests_, sqlite_.QueryInteger("SELECT count(*) FROM requests"));
  }
  int64_t count = *requests_;
  const auto forget = [&](std::string_view sql, Sqlite::Arguments arguments) {
    RETURN_IF_ERROR(sqlite_.Execute(sql, arguments));
    count -= sqlite_.ChangedRows();
    return absl::OkStatus();
  };
  const std::string key = RowKey(request.tenant, request.key.id);
  RETURN_IF_ERROR(forget("DELETE FROM requests WHERE id = ?", {key}));
  // A few at a time keeps pace with the inserts, and makes no single create pay for a backlog.
  RETURN_IF_ERROR(
      forget("DELETE FROM requests WHERE id IN (SELECT id FROM requests WHERE time < ? LIMIT 8)",
             {Nanoseconds(request.time - kRequestLifetime)}));
  if (const int64_t surplus = count - int64_t{kMaxRequests}; surplus > 0) {
    RETURN_IF_ERROR(
        forget("DELETE FROM requests WHERE id IN (SELECT id FROM requests ORDER BY time LIMIT ?)",
               {surplus}));
  }
  requests_ = count + 1;
  return sqlite_.Execute(
      "INSERT INTO requests (id, fingerprint, sandbox_id, time) VALUES (?, ?, ?, ?)",
      {key, static_cast<int64_t>(request.key.fingerprint), request.sandbox_id,
       Nanoseconds(request.time)});
}

absl::Status Database::Append(Event& event) {
  ASSIGN_OR_RETURN(const int64_t sequence,
                   sqlite_.QueryInteger("INSERT INTO events (record) VALUES (?) RETURNING sequence",
                                        {EventToJson(event)}));
  event.sequence = sequence;
  return sqlite_.Execute("DELETE FROM events WHERE sequence <= ?",
                         {sequence - int64_t{kMaxEvents}});
}

}  // namespace sandboxd
