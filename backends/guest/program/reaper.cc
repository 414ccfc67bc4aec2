#include "backends/guest/program/reaper.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace sandboxd {

void StopTracing(pid_t child, int signal) {
  // A traced exec raises SIGTRAP, which is meant for the tracer alone.
  ptrace(PTRACE_DETACH, child, 0, signal == SIGTRAP ? 0 : signal);
}

Task<int> Reaper::Exit::Await() {
  while (!status_) co_await happened_.Wait();
  co_return *status_;
}

Result<std::unique_ptr<Reaper>> Reaper::Start() {
  // Matters where the guest is not PID 1.
  RETURN_IF_ERROR(Checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper"));
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  RETURN_IF_ERROR(Checked(sigprocmask(SIG_SETMASK, &child_ended, nullptr), "block SIGCHLD"));
  auto signals = Pollable::Adopt(UniqueFd(signalfd(-1, &child_ended, SFD_CLOEXEC)));
  if (!signals) return SystemFailure("open a signalfd");
  return std::unique_ptr<Reaper>(new Reaper(std::move(signals)));
}

Reaper::Reaper(std::unique_ptr<Pollable> signals) : signals_(std::move(signals)) {
  tasks_.Spawn(Run());
}

std::shared_ptr<Reaper::Exit> Reaper::Watch(pid_t child, bool must_run) {
  const auto exit = std::make_shared<Exit>();
  exit->must_run_ = must_run;
  return watched_[child] = exit;
}

std::optional<int> Reaper::TakeOrphanStatus(pid_t pid) {
  const auto found =
      std::ranges::find(orphans_.rbegin(), orphans_.rend(), pid, &std::pair<pid_t, int>::first);
  if (found == orphans_.rend()) return std::nullopt;
  found->first = 0;
  return found->second;
}

Task<> Reaper::Run() {
  while (true) {
    co_await signals_->Readable();
    signalfd_siginfo signal = {};
    if (read(signals_->fd(), &signal, sizeof(signal)) < 0) continue;
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
      if (!WIFSTOPPED(status)) {
        Record(pid, status);
      } else if (const auto watched = watched_.find(pid);
                 watched != watched_.end() && watched->second->must_run_) {
        kill(pid, SIGCONT);
      } else {
        StopTracing(pid, WSTOPSIG(status));
      }
    }
  }
}

void Reaper::Record(pid_t pid, int status) {
  if (const auto watched = watched_.extract(pid)) {
    watched.mapped()->status_ = status;
    watched.mapped()->happened_.NotifyAll();
    return;
  }
  constexpr ptrdiff_t kKeptOrphans = 1024;
  if (std::ssize(orphans_) == 2 * kKeptOrphans) {
    orphans_.erase(orphans_.begin(), orphans_.begin() + kKeptOrphans);
  }
  orphans_.emplace_back(pid, status);
  orphan_ended_.NotifyAll();
}

}  // namespace sandboxd
