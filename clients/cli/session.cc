#include "clients/cli/session.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cli/io.h"
#include "clients/cpp/address.h"
#include "clients/cpp/private_daemon.h"

namespace sandboxd::cli {

absl::StatusOr<int> WithAnyDaemon(
    const Arguments& arguments,
    const std::function<absl::StatusOr<int>(const client::Client&, bool is_private)>& work) {
  const bool named = !arguments.address.empty() || !client::AddressFromEnvironment().empty();
  if (arguments.config_file.empty()) {
    client::ClientOptions options = {arguments.address};
    if (!named) options.connect_time = absl::ZeroDuration();
    const absl::StatusOr<client::Client> shared = client::Client::Connect(options);
    if (shared.ok()) return work(*shared, /*is_private=*/false);
    if (named || !absl::IsUnavailable(shared.status())) return shared.status();
  } else if (named) {
    return absl::InvalidArgumentError(
        "--config is for a private daemon, but --address or SANDBOXD_ADDRESS names another; drop "
        "one of them");
  }

  ASSIGN_OR_RETURN(const std::unique_ptr<client::PrivateDaemon> daemon,
                   client::PrivateDaemon::Start({.config_file = arguments.config_file}));
  absl::StatusOr<int> code = [&]() -> absl::StatusOr<int> {
    // Nobody restarts a private daemon, so waiting long for it is of no use.
    ASSIGN_OR_RETURN(const auto own,
                     client::Client::Connect({daemon->address(), absl::Seconds(2)}));
    return work(own, /*is_private=*/true);
  }();
  if (const absl::Status stopped = daemon->Stop(); !stopped.ok()) Warn(stopped.message());
  return code;
}

absl::StatusOr<int> WithFreshSandbox(
    const client::Client& client, v1::CreateSandboxRequest request,
    const std::function<absl::StatusOr<int>(const client::Sandbox&)>& work) {
  // Never cancelled: without its answer there would be nothing to delete.
  ASSIGN_OR_RETURN(const client::Sandbox sandbox, client.Create(std::move(request)));
  absl::StatusOr<int> code = work(sandbox);
  if (const absl::Status deleted = sandbox.Delete().status(); !deleted.ok()) {
    Warn(absl::StrCat("could not delete ", sandbox.id(),
                      ", which stays until its lease ends: ", deleted.message()));
  }
  return code;
}

}  // namespace sandboxd::cli
