#ifndef CLIENTS_CLI_TEXT_ARGUMENT_H_
#define CLIENTS_CLI_TEXT_ARGUMENT_H_

#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd::cli {

// Up to 1 MiB of UTF-8: `given` itself, or all of stdin if that is "-". `what` names it in errors.
absl::StatusOr<std::string> ReadTextArgument(const std::string& given, std::string_view what,
                                             const std::stop_token& stop);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_TEXT_ARGUMENT_H_
