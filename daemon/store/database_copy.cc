#include "daemon/store/database_copy.h"

#include "base/status_macros.h"
#include "daemon/store/schema.h"
#include "daemon/store/sqlite.h"

namespace sandboxd {

absl::StatusOr<std::vector<Document>> CopyDatabase(const std::filesystem::path& database,
                                                   const std::filesystem::path& copy,
                                                   const std::vector<std::string>& kept) {
  {
    ASSIGN_OR_RETURN(Sqlite live, Sqlite::Open(database));
    live.SetCheckpointOnClose(false);
    RETURN_IF_ERROR(live.Execute("VACUUM INTO ?", {copy.native()}));
  }
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(copy));
  RETURN_IF_ERROR(sqlite.ExecuteScript(R"sql(
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA temp_store = MEMORY;
    PRAGMA secure_delete = ON;
    DELETE FROM sandboxes;
    DELETE FROM requests;
  )sql"));
  RETURN_IF_ERROR(sqlite.ExecuteScript("CREATE TEMP TABLE kept (kind)"));
  for (const std::string& kind : kept) {
    RETURN_IF_ERROR(sqlite.Execute("INSERT INTO kept VALUES (?)", {kind}));
  }
  RETURN_IF_ERROR(sqlite.ExecuteScript("DELETE FROM documents WHERE kind NOT IN kept"));
  RETURN_IF_ERROR(sqlite.ExecuteScript("VACUUM"));
  std::vector<Document> documents;
  RETURN_IF_ERROR(
      sqlite.Query("SELECT kind, key, record FROM documents", {}, [&](const Sqlite::Row& row) {
        documents.push_back(
            {std::string(row.Bytes(0)), std::string(row.Bytes(1)), std::string(row.Bytes(2))});
        return absl::OkStatus();
      }));
  return documents;
}

absl::Status AdoptDatabaseCopy(const std::filesystem::path& copy, bool keep_identity) {
  ASSIGN_OR_RETURN(Sqlite sqlite, Sqlite::Open(copy));
  RETURN_IF_ERROR(CheckSchema(sqlite, AllMigrations()));
  RETURN_IF_ERROR(Migrate(sqlite, AllMigrations()));
  if (keep_identity) return absl::OkStatus();
  return sqlite.Execute("UPDATE daemon SET instance_id = lower(hex(randomblob(6)))");
}

}  // namespace sandboxd
