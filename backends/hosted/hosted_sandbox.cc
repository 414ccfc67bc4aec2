#include "backends/hosted/hosted_sandbox.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/hosted/staged_files.h"
#include "backends/hosted/steady_processes.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

// A handle is "VERSION DEADLINE REST". The deadline counts seconds from 1970, and is 0 for none.
constexpr std::string_view kSandboxHandleVersion = "1";

class HostedSandbox : public Sandbox {
 public:
  explicit HostedSandbox(std::shared_ptr<HostedGuest> hosted)
      : hosted_(std::move(hosted)),
        guest_(hosted_->guest()),
        placement_(guest_.placement()),
        processes_(MakeSteadyProcesses(hosted_->site(), hosted_->link())),
        files_(MakeStagedFiles(hosted_->site(), hosted_->link())) {
    const auto& deadline = hosted_->site().deadline;
    placement_.handle = absl::StrCat(kSandboxHandleVersion, " ",
                                     deadline ? std::chrono::system_clock::to_time_t(*deadline) : 0,
                                     " ", placement_.handle);
  }

  const Placement& placement() const override { return placement_; }
  Processes& processes() override { return *processes_; }
  FileSystem& files() override { return *files_; }
  Network& network() override { return hosted_->network(); }
  Ports* ports() override { return guest_.ports(); }
  std::string_view InterpreterAdapter(std::string_view language) const override {
    const auto& adapters = hosted_->site().config.traits.interpreter_adapters;
    const auto found = adapters.find(language);
    return found == adapters.end() ? std::string_view() : found->second;
  }
  Task<absl::StatusOr<Usage>> MeasureUsage() override { return guest_.MeasureUsage(); }
  Task<absl::Status> AddEnvironment(Environment added) override {
    return guest_.AddEnvironment(std::move(added));
  }
  void SetBackstop(std::chrono::nanoseconds remaining) override { hosted_->SetBackstop(remaining); }
  Task<Ending> AwaitEnding() override { return guest_.AwaitEnding(); }
  std::optional<std::chrono::system_clock::time_point> life_limit() const override {
    return hosted_->site().life_limit();
  }

 private:
  const std::shared_ptr<HostedGuest> hosted_;
  Sandbox& guest_;
  Placement placement_;
  const std::unique_ptr<Processes> processes_;
  const std::unique_ptr<FileSystem> files_;
};

}  // namespace

std::unique_ptr<Sandbox> MakeHostedSandbox(std::shared_ptr<HostedGuest> guest) {
  return std::make_unique<HostedSandbox>(std::move(guest));
}

absl::StatusOr<std::optional<std::chrono::system_clock::time_point>> TakeDeadline(
    Placement& placement) {
  const std::vector<std::string> parts = absl::StrSplit(placement.handle, absl::MaxSplits(' ', 2));
  uint32_t seconds = 0;
  if (parts.size() != 3 || parts[0] != kSandboxHandleVersion ||
      !absl::SimpleAtoi(parts[1], &seconds)) {
    return Error(Reason::kBackendFailed, "its stored record is damaged");
  }
  placement.handle = parts[2];
  if (seconds == 0) return std::nullopt;
  return std::chrono::system_clock::from_time_t(seconds);
}

}  // namespace sandboxd::hosted
