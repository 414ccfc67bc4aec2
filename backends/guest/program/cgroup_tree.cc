#include "backends/guest/program/cgroup_tree.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <utility>

#include "backends/system/borrowing_clone.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/linux_calls.h"
#include "backends/system/process_table.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

// Every process of the sandbox descends from the guest, which inherits the orphans.
bool IsAlone() {
  siginfo_t ignored = {};
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 && errno == ECHILD;
}

// Keeps the daemon from freezing commands, unless they may stall already. See kStartsMayStallMark.
class FreezeDelay {
 public:
  explicit FreezeDelay(int directory)
      : locked_(directory >= 0 && flock(directory, LOCK_SH | LOCK_NB) == 0 ? directory : -1) {}
  FreezeDelay(const FreezeDelay&) = delete;
  FreezeDelay& operator=(const FreezeDelay&) = delete;
  ~FreezeDelay() {
    const int saved = errno;
    if (locked_ >= 0) flock(locked_, LOCK_UN);
    errno = saved;
  }

  bool holds() const {
    struct stat status = {};
    return locked_ >= 0 && fstat(locked_, &status) == 0 &&
           (status.st_mode & kStartsMayStallMark) == 0;
  }

 private:
  int locked_;
};

}  // namespace

class CgroupTrees::Tree : public ProcessTree {
 public:
  Tree(CgroupTrees& owner, Cgroup cgroup) : owner_(owner), cgroup_(std::move(cgroup)) {}

  ~Tree() override {
    constexpr size_t kMaxSpare = 2;
    // Some kernels kill whatever is cloned into a cgroup once cgroup.kill has been written.
    if (killed_ || owner_.spare_.size() == kMaxSpare) {
      unlinkat(kGuestCgroupFd, cgroup_.name.c_str(), AT_REMOVEDIR);
      return;
    }
    cgroup_.oom_kills += Tree::CountOomKills();
    owner_.spare_.push_back(std::move(cgroup_));
  }

  Result<> Fork(const Child& child) override {
    const int cgroup = IsV2() ? cgroup_.directory.get() : -1;
    const auto run = [&] { child(IsV2() || JoinV1() ? 0 : errno); };
    // To lend its memory the guest must wait for the exec. So it does that only while no other
    // process is there to stop the child or to pry, and nobody can freeze it.
    if (const FreezeDelay delay(IsAlone() ? owner_.parent_.get() : -1); delay.holds()) {
      pid_ = CloneBorrowingMemory(cgroup, run);
    } else {
      pid_ = Clone(0, cgroup);
      if (pid_ == 0) run();
    }
    RETURN_IF_ERROR(Checked(pid_, "fork"));
    exit_ = owner_.reaper_.Watch(pid_);
    return Ok();
  }

  Task<int> AwaitExit(pid_t /*pid*/) override { return exit_->Await(); }

  // The last to go is nearly always an orphan. The pause bounds the work when many end at once.
  Task<> AwaitEmpty() override {
    while (!Members().empty()) {
      co_await WithTimeout(std::chrono::minutes(1),
                           NextNotification(owner_.reaper_.orphan_ended()));
      co_await Sleep(std::chrono::milliseconds(50));
    }
  }

  std::vector<pid_t> Members() override {
    std::vector<pid_t> members;
    // On v1 the first process joins only after the fork.
    if (!exit_->happened()) members.push_back(pid_);
    const std::string listed = Read("cgroup.procs");
    for (const std::string_view line : Tokens(listed, '\n')) {
      const auto pid = static_cast<pid_t>(ParseNumber(line).value_or(0));
      if (pid > 1 && (pid != pid_ || exit_->happened())) members.push_back(pid);
    }
    return members;
  }

  bool Kill() override {
    killed_ = true;
    if (IsV2() && WriteControlFile(cgroup_.directory.get(), "cgroup.kill", "1").ok()) {
      return !Members().empty();
    }
    // A signal to a group cannot be outrun by forking.
    if (!exit_->happened()) kill(-pid_, SIGKILL);
    return KillListed([this] { return Members(); });
  }

  uint64_t CountOomKills() override {
    const std::string events = Read(IsV2() ? "memory.events" : "memory.oom_control");
    return KeyedNumber(events, "oom_kill").value_or(cgroup_.oom_kills) - cgroup_.oom_kills;
  }

 private:
  bool IsV2() const { return owner_.version_ == CgroupVersion::kV2; }

  std::string Read(const std::string& file) const {
    Result<std::string> text = ReadSmallFile(cgroup_.directory.get(), file);
    return text.ok() ? *std::move(text) : std::string();
  }

  // A thread that moves itself avoids the global lock, and its wait of milliseconds.
  bool JoinV1() const {
    for (uint32_t i = 0; i < owner_.tasks_files_; ++i) {
      if (write(kGuestFirstTasksFd + static_cast<int>(i), "0", 1) != 1) return false;
    }
    const UniqueFd tasks(openat(cgroup_.directory.get(), "tasks", O_WRONLY | O_CLOEXEC));
    return tasks.valid() && write(tasks.get(), "0", 1) == 1;
  }

  CgroupTrees& owner_;
  Cgroup cgroup_;
  pid_t pid_ = 0;
  std::shared_ptr<Reaper::Exit> exit_;
  bool killed_ = false;
};

CgroupTrees::CgroupTrees(const GuestConfig& config, Reaper& reaper)
    : version_(config.cgroups), tasks_files_(config.tasks_files), reaper_(reaper) {
  if (version_ == CgroupVersion::kNone) return;
  parent_.Reset(openat(kGuestCgroupFd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

Result<std::unique_ptr<ProcessTree>> CgroupTrees::Make() {
  Cgroup cgroup;
  if (spare_.empty()) {
    cgroup.name = std::to_string(++made_);
    RETURN_IF_ERROR(Checked(mkdirat(kGuestCgroupFd, cgroup.name.c_str(), 0755), "make a cgroup"));
    ASSIGN_OR_RETURN(cgroup.directory, OpenAt(kGuestCgroupFd, cgroup.name, O_RDONLY | O_DIRECTORY));
  } else {
    cgroup = std::move(spare_.back());
    spare_.pop_back();
  }
  return std::make_unique<Tree>(*this, std::move(cgroup));
}

}  // namespace sandboxd
