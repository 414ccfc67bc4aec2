#include "clients/cli/operations/operations_commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "base/units.h"
#include "clients/cli/copy/replacement.h"
#include "clients/cli/interrupts.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "sandboxd/v1/operations.pb.h"

namespace sandboxd::cli {
namespace {

using client::Connection;

std::string Counted(uint32_t count, std::string_view noun, std::string_view ending = "s") {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : ending);
}

absl::Status Reload(const Connection& connection, bool json) {
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::ReloadConfigResponse>(v1::ReloadConfigRequest()));
  if (json) return PrintJson(response);
  if (response.changed_keys().empty()) return Print("reloaded; no key has changed\n");
  return Print(
      absl::StrCat("reloaded: ", Printable(absl::StrJoin(response.changed_keys(), ", ")), "\n"));
}

std::string SandboxesLeft(const v1::DrainState& state) {
  const uint32_t paused = state.paused_sandboxes();
  return Counted(state.sandboxes(), "sandbox", "es") +
         (paused == 0 ? "" : absl::StrCat(" (", paused, " paused)"));
}

absl::Status ShowDrain(const v1::DrainState& state, bool json) {
  if (json) return PrintJson(state);
  if (state.draining() && state.sandboxes() == 0) return Print("drained\n");
  return Print(absl::StrCat(state.draining() ? "draining" : "not draining", ", with ",
                            SandboxesLeft(state), "\n"));
}

absl::StatusOr<v1::DrainState> GetDrain(const Connection& connection) {
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::GetDrainResponse>(v1::GetDrainRequest()));
  return response.state();
}

// It asks again and again, and so outlasts a restart of the daemon.
absl::Status AwaitDrained(const Connection& connection, absl::Time deadline,
                          v1::DrainState& state) {
  absl::Time next_notice = absl::InfinitePast();
  std::string told;
  while (state.draining() && state.sandboxes() > 0) {
    if (absl::Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrCat("the time is up, with ", SandboxesLeft(state),
                                                      " left; the daemon is still draining"));
    }
    if (absl::Now() >= next_notice && told != SandboxesLeft(state)) {
      told = SandboxesLeft(state);
      next_notice = absl::Now() + absl::Seconds(5);
      Warn("waiting for " + told);
    }
    if (AwaitStop(connection.stop, absl::Milliseconds(250))) return absl::CancelledError();
    ASSIGN_OR_RETURN(state, GetDrain(connection));
  }
  return state.draining() ? absl::OkStatus() : absl::AbortedError("somebody has undone the drain");
}

absl::Status Drain(const Connection& connection, const Arguments& arguments) {
  if (arguments.operations.status_only) {
    ASSIGN_OR_RETURN(const v1::DrainState state, GetDrain(connection));
    return ShowDrain(state, arguments.json);
  }
  ASSIGN_OR_RETURN(auto response, connection.Call<v1::DrainResponse>(v1::DrainRequest()));
  if (!arguments.operations.no_wait) {
    const absl::Time deadline = arguments.timeout
                                    ? absl::Now() + absl::FromChrono(*arguments.timeout)
                                    : absl::InfiniteFuture();
    RETURN_IF_ERROR(AwaitDrained(connection, deadline, *response.mutable_state()));
  }
  return ShowDrain(response.state(), arguments.json);
}

absl::Status Undrain(const Connection& connection, bool json) {
  ASSIGN_OR_RETURN(const auto response, connection.Call<v1::UndrainResponse>(v1::UndrainRequest()));
  return ShowDrain(response.state(), json);
}

absl::Status ReceiveBackup(const Connection& connection, const OperationsArguments& options, int fd,
                           v1::BackupSummary& summary) {
  v1::CreateBackupRequest request;
  request.set_with_secrets(options.with_secrets);
  request.set_allow_partial(options.allow_partial);
  ASSIGN_OR_RETURN(const std::unique_ptr<client::Stream> stream, connection.Open(request));
  v1::CreateBackupResponse response;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, stream->Receive(response));
    if (!more) break;
    RETURN_IF_ERROR(WriteAll(fd, response.data(), connection.stop));
    if (response.has_summary()) summary = response.summary();
  }
  for (const std::string& warning : summary.warnings()) Warn(warning);
  return absl::OkStatus();
}

// An earlier backup of that name stays until this one is whole and on the disk.
absl::Status SaveBackup(const Connection& connection, const Arguments& arguments,
                        v1::BackupSummary& summary) {
  const std::string& shown = arguments.destination;
  const std::filesystem::path path = shown;
  struct stat old = {};
  if (!path.has_filename() || (lstat(path.c_str(), &old) == 0 && !S_ISREG(old.st_mode))) {
    return absl::InvalidArgumentError(Quoted(shown) +
                                      " is not a regular file; name one, or - for stdout");
  }
  const UniqueFd folder(open(path.has_parent_path() ? path.parent_path().c_str() : ".",
                             O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return FileError("open the folder of", shown);
  Replacement file(folder, path.filename(), shown);
  RETURN_IF_ERROR(file.WriteFile(0600, [&](int fd) {
    fchmod(fd, 0600);  // It would have the mode of the file that it replaces.
    RETURN_IF_ERROR(ReceiveBackup(connection, arguments.operations, fd, summary));
    return fsync(fd) == 0 ? absl::OkStatus() : FileError("sync", shown);
  }));
  RETURN_IF_ERROR(file.Commit({.tv_nsec = UTIME_NOW}));
  if (fsync(folder.get()) == 0 || errno == EINVAL) return absl::OkStatus();
  return FileError("sync the folder of", shown);
}

absl::Status BackUp(const Connection& connection, const Arguments& arguments) {
  v1::BackupSummary summary;
  if (arguments.destination == "-") {
    if (arguments.json || isatty(STDOUT_FILENO) != 0) {
      return absl::InvalidArgumentError(
          "the archive would go to stdout, which must then be no terminal, and take no --json");
    }
    return ReceiveBackup(connection, arguments.operations, STDOUT_FILENO, summary);
  }
  RETURN_IF_ERROR(SaveBackup(connection, arguments, summary));
  if (arguments.json) return PrintJson(summary);
  return Print(absl::StrCat(FormatSize(summary.size_bytes()), ", with ",
                            Counted(summary.images(), "image"), ", ",
                            Counted(summary.snapshots(), "snapshot"), " and ",
                            Counted(summary.volumes(), "volume"), "\n"));
}

}  // namespace

absl::Status PerformOperationsCommand(const client::Client& client, const Arguments& arguments,
                                      const std::stop_token& stop) {
  const Connection connection = client.connection().WithStop(stop);
  if (arguments.action == Action::kReload) return Reload(connection, arguments.json);
  if (arguments.action == Action::kDrain) return Drain(connection, arguments);
  if (arguments.action == Action::kUndrain) return Undrain(connection, arguments.json);
  return BackUp(connection, arguments);
}

}  // namespace sandboxd::cli
