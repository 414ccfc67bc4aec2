#include "backends/hosted/launch.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/guest/protocol/link_marks.h"
#include "backends/guest/protocol/text_channel.h"
#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/link_mark.h"
#include "backends/hosted/pipe_channel.h"
#include "backends/hosted/pipes.h"
#include "backends/local/sealed_program.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

enum class Step : uint8_t { kLink, kInstall, kStart };

// The script says this in place of the program, if that is not there.
constexpr std::string_view kProgramIsMissing = "missing";

// A terminal echoes it, so it never has the mark in one piece. Only what was just uploaded is
// installed: the workload could have put a file of its own there.
std::string ScriptFor(Step step, const Traits& traits) {
  std::string script = absl::StrCat("exec 2>&1; g=", kGuestFolder, "/guest; ");
  if (step != Step::kLink) {
    absl::SubstituteAndAppend(
        &script, R"(u=$0; chmod 755 "$$u" && "$$u" install $$g $1 && rm -f "$$u" || exit; )",
        ShellQuoted(traits.upload_path), kGuestFolder);
  }
  if (step == Step::kStart) {
    absl::SubstituteAndAppend(
        &script,
        R"sh(w=$0; mkdir -p "$$w" 2>/dev/null; [ -w "$$w" ] || )sh"
        R"sh(sudo -n install -d -o "$$(id -u)" -g "$$(id -g)" "$$w" || )sh"
        R"sh({ echo "cannot write to $$w; change the key workspace"; exit; }; )sh",
        ShellQuoted(traits.workspace));
  }
  absl::SubstituteAndAppend(&script, R"([ -x $$g ] || { echo $0"$1;"; exit; }; exec $$g link)",
                            kLinkMark, kProgramIsMissing);
  if (step == Step::kStart) script += " --start";
  if (traits.text_only) script += " --text";
  return script;
}

// It has no channel if the program is missing.
Task<absl::StatusOr<Linked>> RunLink(std::shared_ptr<Site> site, Step step) {
  const Config& config = site->config;
  CO_ASSIGN_OR_RETURN(std::unique_ptr<Pipe> pipe,
                      co_await site->machine->Run(ScriptFor(step, config.traits)));
  std::string output;
  CO_ASSIGN_OR_RETURN(const std::string word, co_await AwaitMark(config, *pipe, output));
  if (word == kLinkFoundNoGuest) co_return Error(Reason::kSandboxEnded, "its guest does not run");
  Linked linked;
  if (word != kLinkedAsRoot && word != kLinkedAsUser) co_return linked;
  linked.is_root = word == kLinkedAsRoot;
  linked.channel = MakePipeChannel(std::move(site), std::move(pipe), std::move(output));
  if (config.traits.text_only) linked.channel = MakeTextChannel(std::move(linked.channel));
  co_return linked;
}

Task<absl::StatusOr<Linked>> TakeStep(std::shared_ptr<Site> site, Step step) {
  const Config& config = site->config;
  if (step != Step::kLink) {
    CO_RETURN_IF_ERROR(co_await site->machine->Upload(config.traits.upload_path, GuestProgram()));
  }
  auto linked = co_await WithTimeout(config.timeout, RunLink(site, step));
  if (!linked) {
    co_return Error(Reason::kBackendUnavailable, "a command on ", config.traits.title,
                    " gave no sign within ", FormatDuration(config.timeout));
  }
  if (step != Step::kLink && linked->ok() && !(*linked)->channel) {
    co_return Error(Reason::kBackendFailed, "the guest cannot be run from ", kGuestFolder);
  }
  co_return *std::move(linked);
}

Task<absl::Status> AwaitRunning(Site& site) {
  std::chrono::milliseconds pause{100};
  for (;; pause = std::min(pause * 3 / 2, std::chrono::milliseconds(2000))) {
    CO_ASSIGN_OR_RETURN(const Inspection found, co_await site.machine->Inspect());
    if (found.state == State::kRunning) co_return absl::OkStatus();
    if (found.state != State::kStarting) {
      co_return Error(Reason::kBackendFailed, "the sandbox did not start on ",
                      site.config.traits.title, found.detail.empty() ? "" : ": ",
                      site.config.Scrub(found.detail));
    }
    co_await Sleep(pause);
  }
}

}  // namespace

Task<absl::StatusOr<Linked>> Launch(std::shared_ptr<Site> site) {
  if (!site->machine->started()) CO_RETURN_IF_ERROR(co_await AwaitRunning(*site));
  // Each start ends the guest of the one before, which has run nothing.
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Linked> linked = co_await TakeStep(site, Step::kStart);
    if (ReasonOf(linked.status()) == Reason::kSandboxEnded) {
      co_return Error(Reason::kBackendFailed,
                      "the guest did not start: ", linked.status().message());
    }
    if (!IsInDoubt(linked.status()) || attempt == kAttempts - 1) co_return linked;
    co_await Sleep(Backoff(attempt));
  }
}

GuestConfig GuestConfigFor(const SandboxSpec& spec, const Traits& traits, const Linked& linked,
                           std::chrono::nanoseconds backstop) {
  GuestConfig config = NewGuestConfig(spec, backstop);
  config.workspace = traits.workspace;
  config.trust_directory = absl::StrCat(kGuestFolder, "/trust");
  if (linked.is_root) config.default_user = traits.user;
  config.multiple_users =
      linked.is_root && traits.capabilities.contains(Capability::kMultipleUsers);
  return config;
}

Task<absl::StatusOr<Linked>> Relink(std::shared_ptr<Site> site) {
  CO_ASSIGN_OR_RETURN(Linked linked, co_await TakeStep(site, Step::kLink));
  if (linked.channel) co_return linked;
  co_return co_await TakeStep(site, Step::kInstall);
}

}  // namespace sandboxd::hosted
