#include "backends/host/host_backend.h"

#include <sys/stat.h>

#include <memory>
#include <utility>

#include "backends/guest/client/guest_sandbox.h"
#include "backends/local/guest_start.h"
#include "backends/local/helper_process.h"
#include "backends/local/sandbox_folder.h"
#include "backends/local/sealed_program.h"
#include "backends/system/files.h"
#include "backends/system/process_table.h"
#include "backends/system/status.h"
#include "backends/system/tree_walker.h"
#include "base/async/worker_pool.h"

namespace sandboxd {
namespace {

constexpr const char* kWorkspace = "workspace";

Result<pid_t> StartGuest(const SandboxFolder& folder, const GuestConfig& config, int program) {
  ASSIGN_OR_RETURN(const UniqueFd directory, folder.Make({}));
  RETURN_IF_ERROR(Checked(mkdirat(directory.get(), kWorkspace, 0755), "make", config.workspace));
  ASSIGN_OR_RETURN(GuestStart start, GuestStart::Prepare(folder));
  ASSIGN_OR_RETURN(HelperProcess guest, HelperProcess::Start({.argv = {"sandboxd-guest"},
                                                              .program = program,
                                                              .descriptors = start.descriptors()}));
  const pid_t pid = guest.pid();
  guest.Release();
  RETURN_IF_ERROR(start.Complete(pid, config, guest));
  RETURN_IF_ERROR(guest.ExpectNoComplaint());
  return pid;
}

Result<> DestroySandbox(const SandboxFolder& folder) {
  constexpr int kMaxRounds = 10'000;
  ASSIGN_OR_RETURN(const FolderRecord record, folder.ReadRecord());
  ASSIGN_OR_RETURN(const std::optional<GuestProcess> guest, SandboxFolder::FindGuest(record));
  if (guest) {
    // Only while the guest lives do its descendants stay beneath it.
    const auto descendants = [&] { return PidsOf(ListDescendants(guest->pid)); };
    for (int round = 0; KillListed(descendants); ++round) {
      if (round == kMaxRounds) return Failure{.message = "cannot kill the sandbox's processes"};
    }
    RETURN_IF_ERROR(KillGuest(*guest));
  }
  return folder.Remove();
}

class HostBox : public Box {
 public:
  HostBox(SandboxFolder folder, WorkerPool& workers)
      : folder_(std::move(folder)), workers_(workers) {}

  Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() override { co_return folder_.Dial(); }

  Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) override {
    const auto measure = [path = folder_.path() / kWorkspace] {
      return MeasureTree(AT_FDCWD, path);
    };
    CO_ASSIGN_OR_RETURN(reported.disk_bytes, BackendStatusOr(co_await workers_.Run(measure)));
    co_return reported;
  }

 private:
  SandboxFolder folder_;
  WorkerPool& workers_;
};

class HostBackend : public Backend {
 public:
  explicit HostBackend(const BackendContext& context) : directory_(context.state_directory) {}

  Task<BackendOffer> Probe() override {
    BackendCheck check = {"isolation", CheckStatus::kDegraded,
                          "none: commands can read and change all that the daemon's user can",
                          "use the linux backend for code that you do not trust"};
    if (Result<UniqueFd> program = SealGuestProgram(); program.ok()) {
      guest_program_ = *std::move(program);
    } else {
      check = {"guest", CheckStatus::kFailed, program.status().message,
               "set the sysctl vm.memfd_noexec to 0 or 1"};
    }
    co_return BackendOffer{
        IsolationTier::kNone,
        {Capability::kRealProcesses, Capability::kSurvivesRestart, Capability::kTerminalControl,
         Capability::kDiskUsage, Capability::kCleanEnvironment},
        {std::move(check)}};
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    const SandboxFolder folder(directory_, id);
    GuestConfig config = NewGuestConfig(spec, backstop);
    config.workspace = folder.path() / kWorkspace;
    const auto start = [folder, config, program = guest_program_.get()] {
      return StartGuest(folder, config, program);
    };
    CO_ASSIGN_OR_RETURN(const pid_t pid, BackendStatusOr(co_await workers_.Run(start)));
    co_return co_await MeetGuest(std::make_unique<HostBox>(folder, workers_), config.key,
                                 std::to_string(pid));
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec /*spec*/,
                                                        Placement placement) override {
    co_return RejoinGuest(std::make_unique<HostBox>(SandboxFolder(directory_, id), workers_),
                          std::move(placement));
  }

  Task<absl::Status> Destroy(std::string id) override {
    return workers_.Run(
        [folder = SandboxFolder(directory_, id)] { return BackendStatus(DestroySandbox(folder)); });
  }

  Task<absl::StatusOr<std::vector<std::string>>> List() override {
    return workers_.Run([path = directory_] { return BackendStatusOr(SandboxFolder::List(path)); });
  }

 private:
  std::filesystem::path directory_;
  UniqueFd guest_program_;
  WorkerPool workers_{2};
};

}  // namespace

BackendFactory HostBackendFactory() {
  return {.name = "host",
          .enablement = Enablement::kOptInForDevelopment,
          .configure = [](Settings& /*settings*/) -> absl::StatusOr<BackendMaker> {
            return [](const BackendContext& context) {
              return std::make_unique<HostBackend>(context);
            };
          }};
}

}  // namespace sandboxd
