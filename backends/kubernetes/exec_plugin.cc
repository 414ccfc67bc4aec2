#include "backends/kubernetes/exec_plugin.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backends/json/json.h"
#include "backends/local/helper_process.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "base/async/task_group.h"
#include "base/programs.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::kubernetes {
namespace {

template <typename... Parts>
absl::Status PluginFailure(const ExecPlugin& plugin, const Parts&... parts) {
  return Error(Reason::kBackendUnavailable, "the credential plug-in ", Quoted(plugin.argv.front()),
               " ", parts...);
}

absl::StatusOr<HelperProcess> StartPlugin(const ExecPlugin& plugin, UniqueFd output,
                                          UniqueFd errors) {
  HelperProcess::Options options = {
      .argv = plugin.argv,
      .descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, errors.get()}}};
  std::string& command = options.argv.front();
  if (!absl::StrContains(command, '/')) command = FindOnPath(command).value_or(command);
  options.environment = OwnEnvironment();
  std::erase_if(options.environment, [&](const std::string& each) {
    return plugin.environment.contains(each.substr(0, each.find('=')));
  });
  for (const auto& [name, value] : plugin.environment) {
    options.environment.push_back(absl::StrCat(name, "=", value));
  }
  Result<HelperProcess> process = HelperProcess::Start(options);
  if (process.ok()) return std::move(*process);
  return PluginFailure(plugin, "cannot be started: ", process.status().message,
                       plugin.install_hint.empty() ? "" : "; ", Printable(plugin.install_hint));
}

// Stops, and so closes the pipe, after 1 MiB.
Task<> DrainPipe(UniqueFd read_end, std::string* text) {
  const std::unique_ptr<Pollable> pipe = Pollable::Adopt(std::move(read_end));
  std::array<char, 4096> buffer{};
  while (pipe && text->size() < (size_t{1} << 20U)) {
    const ssize_t count = read(pipe->fd(), buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno != EAGAIN)) break;
    if (count > 0) {
      text->append(buffer.data(), count);
    } else {
      co_await pipe->Readable();
    }
  }
}

// Leaves it unreaped. Its stdout ends as it exits, so the second wait is a moment.
Task<> AwaitPlugin(pid_t pid, UniqueFd read_end, std::string* output) {
  co_await DrainPipe(std::move(read_end), output);
  siginfo_t exit = {};
  while (waitid(P_PID, pid, &exit, WEXITED | WNOHANG | WNOWAIT) == 0 && exit.si_pid == 0) {
    co_await Sleep(std::chrono::milliseconds(5));
  }
}

absl::StatusOr<Credential> ReadCredential(const ExecPlugin& plugin, const Json& printed) {
  if (TextAt(printed, "/kind") != "ExecCredential" ||
      TextAt(printed, "/apiVersion") != plugin.api_version) {
    return PluginFailure(plugin, "printed no ExecCredential of ", plugin.api_version);
  }
  const Json& status = At(printed, "/status");
  Credential credential = {.token = Secret(TextAt(status, "/token")),
                           .client_certificate = TextAt(status, "/clientCertificateData"),
                           .client_key = Secret(TextAt(status, "/clientKeyData"))};
  if (credential.token.empty() && credential.client_key.empty()) {
    return PluginFailure(plugin, "printed neither a token nor a certificate with its key");
  }
  const std::string expiry = TextAt(status, "/expirationTimestamp");
  if (!expiry.empty() &&
      !absl::ParseTime(absl::RFC3339_full, expiry, &credential.expiry, nullptr)) {
    return PluginFailure(plugin, "printed an expirationTimestamp that is not in RFC 3339");
  }
  return credential;
}

}  // namespace

Task<absl::StatusOr<Credential>> RunExecPlugin(const ExecPlugin& plugin) {
  CO_ASSIGN_OR_RETURN(Pipe out, BackendStatusOr(MakePipe()));
  CO_ASSIGN_OR_RETURN(Pipe err, BackendStatusOr(MakePipe()));
  CO_ASSIGN_OR_RETURN(HelperProcess process,
                      StartPlugin(plugin, std::move(out.write_end), std::move(err.write_end)));
  // One that is cut short takes its children with it.
  const absl::Cleanup kill_group = [&] {
    if (process.pid() != 0) kill(-process.pid(), SIGKILL);
  };
  std::string output;
  std::string errors;
  TaskGroup reader;
  reader.Spawn(DrainPipe(std::move(err.read_end), &errors));
  const auto ended = co_await WithTimeout(
      std::chrono::minutes(1), AwaitPlugin(process.pid(), std::move(out.read_end), &output));
  if (ended && process.Wait().ok()) co_return ReadCredential(plugin, ParseJson(output));
  co_await WithTimeout(std::chrono::seconds(1), reader.Join());
  Log(LogLevel::kError, "a credential plug-in failed",
      {{"command", plugin.argv.front()}, {"stderr", errors}});
  co_return PluginFailure(plugin, ended ? "failed" : "did not finish within a minute",
                          "; the daemon's log has its stderr");
}

}  // namespace sandboxd::kubernetes
