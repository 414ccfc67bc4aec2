#ifndef CLIENTS_CLI_COPY_COPY_H_
#define CLIENTS_CLI_COPY_COPY_H_

#include <stop_token>

#include "absl/status/status.h"
#include "clients/cli/arguments.h"

namespace sandboxd::cli {

// `sandboxctl cp`. docs/cli.md says where each kind of source lands.
absl::Status Copy(const Arguments& arguments, const std::stop_token& stop);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COPY_COPY_H_
