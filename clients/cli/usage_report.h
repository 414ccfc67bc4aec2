#ifndef CLIENTS_CLI_USAGE_REPORT_H_
#define CLIENTS_CLI_USAGE_REPORT_H_

#include "absl/status/status.h"
#include "clients/cli/arguments.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

// `sandboxctl tenant usage`.
absl::Status PrintUsageReport(const client::Client& client, const Arguments& arguments);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_USAGE_REPORT_H_
