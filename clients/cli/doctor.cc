#include "clients/cli/doctor.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/session.h"
#include "clients/cli/views.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {
namespace {

class Examination {
 public:
  Examination(const Arguments& arguments, std::stop_token stop)
      : arguments_(arguments), stop_(std::move(stop)) {}

  v1::Backend Run() {
    const absl::StatusOr<int> trial =
        WithAnyDaemon(arguments_, [&](const client::Client& client, bool is_private) {
          return ExamineDaemon(client, is_private);
        });
    if (!trial.ok()) {
      Record(v1::CHECK_STATUS_FAILED, step_,
             absl::StrReplaceAll(trial.status().message(), {{"\n", " "}}));
    }
    report_.set_available(trial.ok());
    return report_;
  }

 private:
  absl::StatusOr<int> ExamineDaemon(const client::Client& client, bool is_private) {
    ASSIGN_OR_RETURN(const v1::ListBackendsResponse list, client.WithStop(stop_).ListBackends());
    Record(v1::CHECK_STATUS_OK, "daemon",
           absl::StrCat("sandboxd ", list.daemon_version(),
                        is_private ? ", started for this check" : ", running"));
    const auto backend = std::ranges::find_if(list.backends(), [&](const v1::Backend& candidate) {
      return arguments_.backend.empty() ? candidate.is_default()
                                        : candidate.name() == arguments_.backend;
    });
    // If there is none, creating a sandbox says which there are.
    if (backend != list.backends().end()) report_.MergeFrom(*backend);

    const auto is_billing = [](const v1::BackendCheck& check) { return check.name() == "billing"; };
    if (report_.available() && std::ranges::any_of(report_.checks(), is_billing)) return 0;

    step_ = "sandbox";
    v1::CreateSandboxRequest request;
    request.set_backend(arguments_.backend);
    return WithFreshSandbox(client, request, stop_, [&](const client::Sandbox& sandbox) {
      return ExamineSandbox(sandbox);
    });
  }

  absl::StatusOr<int> ExamineSandbox(const client::Sandbox& sandbox) {
    const v1::Sandbox& granted = sandbox.granted();
    Record(v1::CHECK_STATUS_OK, "sandbox", absl::StrCat("made one on ", granted.backend()));
    if (granted.tier() == v1::ISOLATION_TIER_NONE) {
      Record(v1::CHECK_STATUS_DEGRADED, "isolation", "none", "use `linux` for untrusted code");
    }
    if (!granted.unenforced_defaults().empty()) {
      Record(v1::CHECK_STATUS_DEGRADED, "limits",
             "not enforced: the default " + UnenforcedDefaults(granted),
             "follow the remedies above, or use a backend that has these limits");
    }

    step_ = "command";
    v1::Command command = client::Shell("echo $((6 * 7))");
    command.mutable_timeout()->set_seconds(60);
    ASSIGN_OR_RETURN(const v1::RunResponse run, sandbox.WithStop(stop_).Run(command));
    const v1::ExecResult& result = run.exec().result();
    if (result.exit_code() != 0 || run.stdout() != "42\n") {
      return absl::InternalError(
          absl::StrCat("/bin/sh gave exit code ", result.exit_code(), " and the output ",
                       Quoted(run.stdout() + run.stderr()), " ", result.message()));
    }
    Record(v1::CHECK_STATUS_OK, "command", "ran /bin/sh in it");
    return 0;
  }

  void Record(v1::CheckStatus status, std::string_view name, std::string_view detail,
              std::string_view remedy = "") {
    v1::BackendCheck& check = *report_.add_checks();
    check.set_status(status);
    check.set_name(name);
    check.set_detail(ToUtf8(detail));
    check.set_remedy(remedy);
  }

  const Arguments& arguments_;
  const std::stop_token stop_;
  std::string step_ = "daemon";
  v1::Backend report_;
};

}  // namespace

v1::Backend Examine(const Arguments& arguments, const std::stop_token& stop) {
  return Examination(arguments, stop).Run();
}

}  // namespace sandboxd::cli
