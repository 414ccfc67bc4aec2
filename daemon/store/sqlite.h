#ifndef DAEMON_STORE_SQLITE_H_
#define DAEMON_STORE_SQLITE_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace sandboxd {

// A connection to an SQLite database, for one thread at a time. It prepares each statement once.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Arguments = std::initializer_list<std::variant<int64_t, std::string_view, Blob>>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    int64_t Integer(int column) const;
    std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<Sqlite> Open(const std::filesystem::path& file);

  absl::Status Query(std::string_view sql, Arguments arguments,
                     absl::FunctionRef<absl::Status(const Row&)> visit);
  absl::Status Execute(std::string_view sql, Arguments arguments = {});
  // The first column of the last row.
  absl::StatusOr<int64_t> QueryInteger(std::string_view sql, Arguments arguments = {});
  absl::StatusOr<std::string> QueryText(std::string_view sql);

  // By the last statement.
  int64_t ChangedRows() const;

  // Several statements, which are not kept prepared.
  absl::Status ExecuteScript(const std::string& sql);

  // Commits what `work` did if it succeeds, and otherwise rolls it back.
  absl::Status InTransaction(absl::FunctionRef<absl::Status()> work);

  // Whether closing folds the write-ahead log into the database file. By default it does.
  void SetCheckpointOnClose(bool checkpoint);

  // Has closing leave the log and its index in place, so that opening needs no free space.
  void KeepLogFiles();

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  absl::StatusOr<sqlite3_stmt*> Prepare(std::string_view sql);
  absl::Status Check(int code) const;

  std::unique_ptr<sqlite3, Closer> connection_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_SQLITE_H_
