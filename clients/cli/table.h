#ifndef CLIENTS_CLI_TABLE_H_
#define CLIENTS_CLI_TABLE_H_

#include <string>
#include <vector>

namespace sandboxd::cli {

using Table = std::vector<std::vector<std::string>>;

// Aligns the columns and makes each cell printable. An empty cell shows as `-`, so that a row
// always splits into the same fields.
std::string FormatTable(Table rows);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_TABLE_H_
