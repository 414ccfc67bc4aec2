#ifndef DAEMON_STORE_SCHEMA_H_
#define DAEMON_STORE_SCHEMA_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "daemon/store/sqlite.h"

namespace sandboxd {

// Script N takes the schema from version N to N + 1. A released script never changes, and a
// new one also raises kStateFormat.
using Migrations = std::span<const std::string_view>;

Migrations AllMigrations();

// Fails unless the database is empty, or is sandboxd's, whole, and no newer than `migrations`.
// Writes nothing.
absl::Status CheckSchema(Sqlite& sqlite, Migrations migrations);

// Runs the scripts that the database has not had, all in one transaction.
absl::Status Migrate(Sqlite& sqlite, Migrations migrations);

}  // namespace sandboxd

#endif  // DAEMON_STORE_SCHEMA_H_
