#include "backends/gvisor/gvisor_backend.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/guest/protocol/gvisor_gaps.h"
#include "backends/gvisor/runsc_plan.h"
#include "backends/linux/inner_kernel.h"
#include "backends/linux/linux_backend.h"
#include "backends/local/helper_process.h"
#include "backends/local/sealed_program.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "base/text.h"

// NOLINTNEXTLINE(readability-identifier-naming,modernize-avoid-c-arrays): made by embed.bzl.
extern "C" const char sandboxd_statx_begin[], sandboxd_statx_end[];

namespace sandboxd {
namespace {

namespace fs = std::filesystem;

class Runsc : public InnerKernel {
 public:
  // It is looked for if `program` is empty.
  explicit Runsc(fs::path program) : setup_{.program = std::move(program)} {}

  IsolationTier tier() const override { return IsolationTier::kGvisor; }

  BackendCheck Find() override {
    const Result<std::string> version = AskVersion();
    if (version.ok()) return {"runsc", CheckStatus::kOk, *version};
    return {
        "runsc", CheckStatus::kFailed, version.status().message,
        "install gVisor (on Debian, the package runsc), or give the path of runsc as `runsc` in "
        "this backend's table; then restart the daemon"};
  }

  Result<> Furnish(const fs::path& root_template) override {
    root_template_ = root_template;
    const auto place = [&](const char* path) { return root_template.native() + path; };
    RETURN_IF_ERROR(Checked(mkdir(place(kOwnPrograms).c_str(), 0755), "make", place(kOwnPrograms)));
    RETURN_IF_ERROR(WriteProgram(place(kGuestPath), GuestProgram()));
    return WriteProgram(place(kStatxLibrary), {sandboxd_statx_begin, sandboxd_statx_end});
  }

  Result<Resources> HostLimits(const Resources& limits) const override {
    return LimitsWithGvisor(limits);
  }

  void Plan(const std::string& id, const Resources& limits, const FileSources& sources,
            SandboxPlan& plan) const override {
    PlanRunsc(setup_, id, limits, sources, plan);
  }

  Result<> JudgeTrial(const std::string& said) override {
    if (!said.starts_with(kGapsReport)) {
      return Failure{.message = said.empty() ? "runsc ended without a word" : said};
    }
    terminal_gaps_.clear();
    for (const std::string_view gap :
         Tokens(std::string_view(said).substr(kGapsReport.size()), ';')) {
      if (gap == kStatxGap) {
        setup_.mend_statx = true;
      } else {
        terminal_gaps_.emplace_back(gap);
      }
    }
    if (!setup_.mend_statx) return Ok();
    return WriteSmallFile(AT_FDCWD, root_template_ / kPreloadList,
                          absl::StrCat(kStatxLibrary, "\n"));
  }

  void Amend(BackendOffer& offer) const override {
    // gVisor keeps FIFOs to itself, so the host cannot copy them.
    for (const Capability each :
         {Capability::kSnapshots, Capability::kLiveSnapshots, Capability::kFullSnapshots}) {
      offer.capabilities.erase(each);
    }
    // It lets the sandbox's root kill PID 1.
    offer.capabilities.erase(Capability::kProtectedGuest);
    const auto add_gap = [&](std::string name, std::string detail) {
      offer.checks.push_back({std::move(name), CheckStatus::kDegraded, std::move(detail),
                              "install a newer runsc, from gvisor.dev"});
    };
    if (setup_.mend_statx) {
      add_gap("statx", absl::StrCat(kStatxGap, ", so a preloaded library drops that flag"));
    }
    if (terminal_gaps_.empty()) return;
    offer.capabilities.erase(Capability::kTerminalControl);
    add_gap("terminals", absl::StrJoin(terminal_gaps_, "; "));
  }

  std::string ExplainEnd(Shortage shortage) const override {
    switch (shortage) {
      case Shortage::kMemory:
        return "it ran out of memory as a whole, and the host killed its gVisor";
      case Shortage::kThreads:
        return "its gVisor ran out of the host's threads; run fewer processes at once, or raise "
               "resources.max_processes";
      case Shortage::kNone:
        break;
    }
    return "its gVisor has stopped: runsc was killed, or its guest died";
  }

 private:
  Result<std::string> AskVersion() {
    fs::path& program = setup_.program;
    if (program.empty()) {
      ASSIGN_OR_RETURN(program, FindSystemProgram("runsc"));
    }
    std::error_code error;
    const fs::path real = fs::canonical(program, error);
    if (error) return SystemFailure(error.value(), "find", program.native());
    program = real;
    ASSIGN_OR_RETURN(const std::string printed,
                     HelperProcess::Run({.argv = {program, "--version"}}));
    if (!printed.starts_with("runsc version")) {
      return Failure{.message = Quoted(program.native()) + " is not runsc"};
    }
    return absl::StrCat(Printable(printed.substr(0, std::min<size_t>(printed.find('\n'), 100))),
                        ", at ", Quoted(program.native()));
  }

  RunscSetup setup_;
  fs::path root_template_;
  std::vector<std::string> terminal_gaps_;
};

absl::StatusOr<BackendMaker> ConfigureGvisor(Settings& settings) {
  ASSIGN_OR_RETURN(const fs::path program, settings.GetPath("runsc", "", fs::path()));
  return ConfigureOnInnerKernel(settings, [program] { return std::make_unique<Runsc>(program); });
}

}  // namespace

BackendFactory GvisorBackendFactory() {
  return {.name = "gvisor", .enablement = Enablement::kOptIn, .configure = ConfigureGvisor};
}

}  // namespace sandboxd
