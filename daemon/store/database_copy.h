// The database in a backup. Every call blocks.

#ifndef DAEMON_STORE_DATABASE_COPY_H_
#define DAEMON_STORE_DATABASE_COPY_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/store/records.h"

namespace sandboxd {

// Makes the file `copy`, which has the database as it was at one moment, but no trace of its
// sandboxes, their requests, or documents of other kinds than `kept`. Returns its documents.
// It holds up no commit.
absl::StatusOr<std::vector<Document>> CopyDatabase(const std::filesystem::path& database,
                                                   const std::filesystem::path& copy,
                                                   const std::vector<std::string>& kept);

// Checks and upgrades a copy. Unless `keep_identity`, it gets an instance id of its own.
absl::Status AdoptDatabaseCopy(const std::filesystem::path& copy, bool keep_identity);

}  // namespace sandboxd

#endif  // DAEMON_STORE_DATABASE_COPY_H_
