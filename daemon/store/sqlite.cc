#include "daemon/store/sqlite.h"

#include <sqlite3.h>

#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"

namespace sandboxd {
namespace {

// How long to wait for a lock that someone's sqlite3 shell holds.
constexpr int kBusyTimeoutMs = 1000;

// To SQLite a null pointer is NULL, not an empty string.
const char* NonNull(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

struct Binder {
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, NonNull(text), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Sqlite::Blob blob) const {
    return sqlite3_bind_blob64(statement, index, NonNull(blob.bytes), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t Sqlite::Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Sqlite::Row::Bytes(int column) const {
  const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Sqlite::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Sqlite::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Sqlite> Sqlite::Open(const std::filesystem::path& file) {
  sqlite3* connection = nullptr;
  const int code =
      sqlite3_open_v2(file.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  Sqlite sqlite;
  sqlite.connection_.reset(connection);
  RETURN_IF_ERROR(sqlite.Check(code));
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  return sqlite;
}

absl::Status Sqlite::Query(std::string_view sql, Arguments arguments,
                           absl::FunctionRef<absl::Status(const Row&)> visit) {
  ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
  const absl::Cleanup reset = [statement] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int index = 0;
  for (const auto& argument : arguments) {
    RETURN_IF_ERROR(Check(std::visit(Binder{statement, ++index}, argument)));
  }
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return Check(code);
    RETURN_IF_ERROR(visit(Row(statement)));
  }
}

absl::Status Sqlite::Execute(std::string_view sql, Arguments arguments) {
  return Query(sql, arguments, [](const Row& /*row*/) { return absl::OkStatus(); });
}

absl::StatusOr<int64_t> Sqlite::QueryInteger(std::string_view sql, Arguments arguments) {
  absl::StatusOr<int64_t> value = absl::DataLossError("a row is missing");
  RETURN_IF_ERROR(Query(sql, arguments, [&](const Row& row) {
    value = row.Integer(0);
    return absl::OkStatus();
  }));
  return value;
}

absl::StatusOr<std::string> Sqlite::QueryText(std::string_view sql) {
  absl::StatusOr<std::string> value = absl::DataLossError("a row is missing");
  RETURN_IF_ERROR(Query(sql, {}, [&](const Row& row) {
    value = std::string(row.Bytes(0));
    return absl::OkStatus();
  }));
  return value;
}

int64_t Sqlite::ChangedRows() const { return sqlite3_changes64(connection_.get()); }

absl::Status Sqlite::ExecuteScript(const std::string& sql) {
  return Check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Sqlite::InTransaction(absl::FunctionRef<absl::Status()> work) {
  RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = work();
  if (status.ok()) status = Execute("COMMIT");
  // After some errors, such as a full disk, SQLite has rolled back by itself.
  if (sqlite3_get_autocommit(connection_.get()) == 0) status.Update(Execute("ROLLBACK"));
  return status;
}

void Sqlite::SetCheckpointOnClose(bool checkpoint) {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, checkpoint ? 0 : 1,
                    nullptr);
}

void Sqlite::KeepLogFiles() {
  int keep = 1;
  sqlite3_file_control(connection_.get(), nullptr, SQLITE_FCNTL_PERSIST_WAL, &keep);
}

absl::StatusOr<sqlite3_stmt*> Sqlite::Prepare(std::string_view sql) {
  auto& kept = statements_[sql];
  if (!kept) {
    sqlite3_stmt* statement = nullptr;
    RETURN_IF_ERROR(
        Check(sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                                 SQLITE_PREPARE_PERSISTENT, &statement, nullptr)));
    kept.reset(statement);
  }
  return kept.get();
}

absl::Status Sqlite::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  std::string message = sqlite3_errmsg(connection_.get());
  if (const int cause = sqlite3_system_errno(connection_.get());
      cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
    message += ": " + std::generic_category().message(cause);
  }
  return code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? absl::DataLossError(message)
                                                         : absl::UnavailableError(message);
}

}  // namespace sandboxd
