#include "integration_tests/bench/daemon.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/daemon_command.h"
#include "clients/cpp/storage.h"
#include "integration_tests/bench/steps.h"

namespace sandboxd::bench {
namespace {

// The layers of images and snapshots, which the daemon removes in the background.
constexpr std::string_view kTrees = "state/backends/linux/store/trees";

}  // namespace

absl::StatusOr<Daemon> Daemon::Start(std::string program, std::string_view config) {
  ASSIGN_OR_RETURN(std::unique_ptr<Folder> folder, Folder::Make());
  RETURN_IF_ERROR(folder->Write("config.toml", config));
  Daemon daemon(std::move(program), std::move(folder));
  RETURN_IF_ERROR(daemon.Resume());
  return daemon;
}

absl::StatusOr<client::Client> Daemon::Connect() const {
  ASSIGN_OR_RETURN(client::Client client,
                   client::Client::Connect(
                       {.address = address(), .retry_time = absl::Seconds(2), .credentials = {}}));
  RETURN_IF_ERROR(client.ListBackends());
  return client;
}

void Daemon::Kill(int signal) {
  if (process_) kill(pid(), signal);
  process_.reset();
}

absl::Status Daemon::Resume() {
  const std::vector<std::string> scope = client::DelegatedScope();
  if (scope.empty() || !Launch(scope).ok()) RETURN_IF_ERROR(Launch({}));
  ASSIGN_OR_RETURN(client_, Connect());
  return absl::OkStatus();
}

absl::Status Daemon::Launch(std::vector<std::string> argv) {
  argv.insert(argv.end(), {program_, "--config", PathOf("config.toml"), "--state-dir",
                           PathOf("state"), "--listen", address(), "--ready-fd", "1"});
  ASSIGN_OR_RETURN(process_, Companion::Start(argv, log_file()));
  if (process_->ReadLine().ok()) return absl::OkStatus();
  Kill(SIGKILL);
  std::ifstream log(log_file());
  std::string last;
  for (std::string line; std::getline(log, line);) last = line;
  return absl::InternalError("the daemon did not start: " + last);
}

absl::Status Daemon::Stop() {
  if (!folder_) return absl::OkStatus();
  absl::Status status = client_ ? DeleteAll() : absl::OkStatus();
  Kill(SIGTERM);
  status.Update(std::exchange(folder_, nullptr)->Remove());
  return status;
}

absl::Status Daemon::DeleteAll() {
  // Sandboxes outlive a daemon that was killed or has died.
  if (!process_ || !Connect().ok()) {
    Kill(SIGKILL);
    RETURN_IF_ERROR(Resume());
  }
  const client::Client& client = *client_;
  ASSIGN_OR_RETURN(const v1::ListSandboxesResponse all, client.ListSandboxes());
  RETURN_IF_ERROR(InParallel(all.sandboxes_size(), [&](size_t index) {
    return client.sandbox(all.sandboxes(static_cast<int>(index)).id()).Delete().status();
  }));
  // Without root, only the daemon can remove files that a sandbox's user owns.
  const client::Storage storage(client);
  ASSIGN_OR_RETURN(const v1::ListSnapshotsResponse taken, storage.ListSnapshots());
  for (const v1::Snapshot& snapshot : taken.snapshots()) {
    RETURN_IF_ERROR(storage.DeleteSnapshot(snapshot.id()));
  }
  RETURN_IF_ERROR(storage.PruneImages());
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  std::error_code missing;
  while (!std::filesystem::is_empty(PathOf(kTrees), missing) && !missing) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("unused layers were kept");
    absl::SleepFor(absl::Milliseconds(20));
  }
  return absl::OkStatus();
}

}  // namespace sandboxd::bench
