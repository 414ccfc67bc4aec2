#include "backends/kubernetes/exec_plugin.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "backends/json/json.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "base/async/task_group.h"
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

std::vector<char*> PointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// In a session of its own, so that it finds no terminal and can be killed with its children.
absl::StatusOr<pid_t> SpawnPlugin(const ExecPlugin& plugin, UniqueFd output, UniqueFd errors) {
  std::vector<std::string> argv = plugin.argv;
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) {
    if (!plugin.environment.contains({*each, std::strcspn(*each, "=")})) {
      variables.emplace_back(*each);
    }
  }
  for (const auto& [name, value] : plugin.environment) {
    variables.push_back(absl::StrCat(name, "=", value));
  }
  posix_spawn_file_actions_t actions = {};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes = {};
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv.front().c_str(), &actions, &attributes,
                                 PointersTo(argv).data(), PointersTo(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  return PluginFailure(plugin, "cannot be started: ", std::strerror(error),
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

// Its stdout ends as it exits, so the second wait is a moment.
Task<int> AwaitPlugin(pid_t pid, UniqueFd read_end, std::string* output) {
  co_await DrainPipe(std::move(read_end), output);
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) co_await Sleep(std::chrono::milliseconds(5));
  co_return status;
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
  CO_ASSIGN_OR_RETURN(const pid_t pid,
                      SpawnPlugin(plugin, std::move(out.write_end), std::move(err.write_end)));
  std::optional<int> status;
  const absl::Cleanup reap = [&] {
    if (status) return;
    kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  };
  std::string output;
  std::string errors;
  TaskGroup reader;
  reader.Spawn(DrainPipe(std::move(err.read_end), &errors));
  status = co_await WithTimeout(std::chrono::minutes(1),
                                AwaitPlugin(pid, std::move(out.read_end), &output));
  if (status == 0) co_return ReadCredential(plugin, ParseJson(output));
  co_await WithTimeout(std::chrono::seconds(1), reader.Join());
  Log(LogLevel::kError, "a credential plug-in failed",
      {{"command", plugin.argv.front()}, {"stderr", errors}});
  co_return PluginFailure(plugin, status ? "failed" : "did not finish within a minute",
                          "; the daemon's log has its stderr");
}

}  // namespace sandboxd::kubernetes
