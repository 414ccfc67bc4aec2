#include "clients/cli/session.h"

#include <memory>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/hold_notices.h"
#include "clients/cli/interrupts.h"
#include "clients/cli/io.h"
#include "clients/cli/policy.h"
#include "clients/cli/storage_commands.h"
#include "clients/cli/views.h"
#include "clients/cpp/address.h"
#include "clients/cpp/private_daemon.h"

namespace sandboxd::cli {
namespace {

// How long an interrupted create may take to answer.
constexpr absl::Duration kCreateGrace = absl::Seconds(3);

bool HasTlsFlags(const Arguments& arguments) {
  return !arguments.tls_ca_file.empty() || !arguments.tls_cert_file.empty() ||
         !arguments.tls_key_file.empty();
}

std::string NamedAddress(const Arguments& arguments) {
  return arguments.address.empty() ? client::AddressFromEnvironment() : arguments.address;
}

absl::StatusOr<client::Client> ConnectWith(const Arguments& arguments,
                                           client::ClientOptions options) {
  options.address = NamedAddress(arguments);
  if (HasTlsFlags(arguments) && (options.address.empty() || options.address.starts_with("unix:"))) {
    return absl::InvalidArgumentError(
        "--tls-ca, --tls-cert and --tls-key need an address of the form HOST:PORT");
  }
  client::Credentials& credentials = options.credentials;
  credentials.token_file = arguments.token_file;
  if (!arguments.tls_ca_file.empty()) credentials.tls_ca_file = arguments.tls_ca_file;
  if (!arguments.tls_cert_file.empty()) credentials.tls_cert_file = arguments.tls_cert_file;
  if (!arguments.tls_key_file.empty()) credentials.tls_key_file = arguments.tls_key_file;
  return client::Client::Connect(options);
}

}  // namespace

absl::StatusOr<client::Client> Connect(const Arguments& arguments) {
  return ConnectWith(arguments, {});
}

absl::StatusOr<client::Client> ConnectBriefly(const Arguments& arguments) {
  return ConnectWith(arguments, {.retry_time = absl::ZeroDuration(),
                                 .call_timeout = absl::Seconds(2),
                                 .connect_time = absl::ZeroDuration()});
}

absl::StatusOr<client::Sandbox> CreateWithNotices(
    const client::Client& client, const v1::CreateSandboxRequest& request,
    const std::vector<client::UploadSource>& uploads) {
  RETURN_IF_ERROR(PullInView(client, request));
  const HoldNotices notices(client, "", request.has_manifest());
  absl::StatusOr<client::Sandbox> sandbox = client.Create(request, uploads);
  RETURN_IF_ERROR(WithPresetHint(sandbox.status()));
  return sandbox;
}

// Without the answer there is nothing to delete, so an interrupt does not cancel it at once. But a
// create that waits for an approver must be withdrawn. One with a manifest cleans up by itself.
absl::StatusOr<client::Sandbox> CreateUnlessInterrupted(
    const client::Client& client, const v1::CreateSandboxRequest& request,
    const std::vector<client::UploadSource>& uploads, const std::stop_token& interrupted) {
  std::stop_source cancel;
  const std::jthread timer([&](const std::stop_token& answered) {
    AwaitEither(interrupted, answered);
    const absl::Duration grace = request.has_manifest() ? absl::ZeroDuration() : kCreateGrace;
    if (!AwaitStop(answered, grace)) cancel.request_stop();
  });
  ASSIGN_OR_RETURN(const client::Sandbox sandbox,
                   CreateWithNotices(client.WithStop(cancel.get_token()), request, uploads));
  return sandbox.WithStop({});
}

void DeleteOrWarn(const client::Sandbox& sandbox) {
  if (const absl::Status deleted = sandbox.Delete().status(); !deleted.ok()) {
    Warn(absl::StrCat("could not delete ", sandbox.id(),
                      ", which stays until its lease ends: ", deleted.message()));
  }
}

void WarnOfUnenforcedDefaults(const client::Sandbox& sandbox) {
  if (sandbox.granted().unenforced_defaults().empty()) return;
  Warn(absl::StrCat("not enforced here: the default ", UnenforcedDefaults(sandbox.granted()),
                    "; `sandboxctl doctor` says why"));
}

absl::StatusOr<std::string> ResolveSandbox(const client::Client& client,
                                           const std::string& id_or_name) {
  if (id_or_name.empty() || id_or_name.starts_with("sb-")) return id_or_name;
  const absl::StatusOr<v1::Sandbox> sandbox = client.sandbox(id_or_name).Get();
  if (sandbox.ok()) return sandbox->id();
  return absl::Status(sandbox.status().code(),
                      absl::StrCat("cannot look up the name ", Quoted(id_or_name),
                                   ", so give the sandbox's id: ", sandbox.status().message()));
}

absl::StatusOr<int> WithAnyDaemon(
    const Arguments& arguments,
    const std::function<absl::StatusOr<int>(const client::Client&, bool is_private)>& work) {
  const bool named = !NamedAddress(arguments).empty();
  const bool has_credentials = !arguments.token_file.empty() || HasTlsFlags(arguments);
  if (arguments.config_file.empty()) {
    client::ClientOptions options;
    if (!named) options.connect_time = absl::ZeroDuration();
    const absl::StatusOr<client::Client> shared = ConnectWith(arguments, options);
    if (shared.ok()) return work(*shared, /*is_private=*/false);
    if (named || has_credentials || !absl::IsUnavailable(shared.status())) return shared.status();
  } else if (named) {
    return absl::InvalidArgumentError(
        "--config is for a private daemon, but --address or SANDBOXD_ADDRESS names another; drop "
        "one of them");
  } else if (has_credentials) {
    return absl::InvalidArgumentError(
        "--config is for a private daemon, which takes no --token-file and no TLS flags");
  }

  ASSIGN_OR_RETURN(const std::unique_ptr<client::PrivateDaemon> daemon,
                   client::PrivateDaemon::Start({.config_file = arguments.config_file}));
  absl::StatusOr<int> code = [&]() -> absl::StatusOr<int> {
    // Nobody restarts a private daemon, so waiting long for it is of no use.
    ASSIGN_OR_RETURN(const auto own, client::Client::Connect({.address = daemon->address(),
                                                              .retry_time = absl::Seconds(2),
                                                              .credentials = {}}));
    return work(own, /*is_private=*/true);
  }();
  if (const absl::Status stopped = daemon->Stop(); !stopped.ok()) Warn(stopped.message());
  return code;
}

absl::StatusOr<int> WithFreshSandbox(
    const client::Client& client, const v1::CreateSandboxRequest& request,
    const std::stop_token& interrupted,
    const std::function<absl::StatusOr<int>(const client::Sandbox&)>& work,
    const std::vector<client::UploadSource>& uploads) {
  ASSIGN_OR_RETURN(const client::Sandbox sandbox,
                   CreateUnlessInterrupted(client, request, uploads, interrupted));
  absl::StatusOr<int> code = work(sandbox);
  DeleteOrWarn(sandbox);
  return code;
}

}  // namespace sandboxd::cli
