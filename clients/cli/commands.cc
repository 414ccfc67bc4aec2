#include "clients/cli/commands.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/admin_commands.h"
#include "clients/cli/agent/agent_commands.h"
#include "clients/cli/agent/agent_flags.h"
#include "clients/cli/approval_commands.h"
#include "clients/cli/audit_commands.h"
#include "clients/cli/code_commands.h"
#include "clients/cli/conformance.h"
#include "clients/cli/copy/copy.h"
#include "clients/cli/doctor.h"
#include "clients/cli/foreground.h"
#include "clients/cli/hold_notices.h"
#include "clients/cli/interrupts.h"
#include "clients/cli/io.h"
#include "clients/cli/manifest/manifest_flags.h"
#include "clients/cli/mcp/serve.h"
#include "clients/cli/operations/operations_commands.h"
#include "clients/cli/policy.h"
#include "clients/cli/port_commands.h"
#include "clients/cli/refusals.h"
#include "clients/cli/requests.h"
#include "clients/cli/secret_command.h"
#include "clients/cli/session.h"
#include "clients/cli/storage_commands.h"
#include "clients/cli/top.h"
#include "clients/cli/usage_report.h"
#include "clients/cli/views.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {
namespace {

using client::Client;
using client::Sandbox;

absl::StatusOr<int> ExitCodeOf(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return 0;
}

template <typename Message>
absl::StatusOr<int> Answer(const absl::StatusOr<Message>& message, const Arguments& arguments) {
  return ExitCodeOf(message.ok() ? Show(*message, arguments.json) : message.status());
}

template <typename Message>
absl::Status PrintId(const Message& message, const Arguments& arguments) {
  return arguments.json ? PrintJson(message) : Print(Printable(message.id()) + "\n");
}

struct Creation {
  v1::CreateSandboxRequest request;
  std::vector<client::UploadSource> uploads;
};

absl::StatusOr<Creation> CreationFrom(const Arguments& arguments) {
  ASSIGN_OR_RETURN(v1::CreateSandboxRequest request, CreateRequestFrom(arguments));
  ASSIGN_OR_RETURN(Workspace workspace, WorkspaceFrom(arguments.manifest));
  if (arguments.manifest.given()) *request.mutable_manifest() = std::move(workspace.manifest);
  return Creation{.request = std::move(request), .uploads = std::move(workspace.uploads)};
}

absl::StatusOr<int> Run(const Arguments& arguments, const Interrupts& interrupts) {
  ASSIGN_OR_RETURN(const Creation creation, CreationFrom(arguments));
  return WithAnyDaemon(arguments, [&](const Client& client, bool /*is_private*/) {
    Refusals refusals;
    const auto work = [&](const Sandbox& sandbox) {
      WarnOfUnenforcedDefaults(sandbox);
      refusals.Watch(client, sandbox.granted(), interrupts.token());
      return RunInForeground(client, sandbox, BareCommandFrom(arguments), interrupts);
    };
    absl::StatusOr<int> code =
        WithFreshSandbox(client, creation.request, interrupts.token(), work, creation.uploads);
    refusals.Report();
    return code;
  });
}

absl::Status ServeMcp(const Arguments& arguments, const Interrupts& interrupts) {
  ASSIGN_OR_RETURN(const Creation creation, CreationFrom(arguments));
  return mcp::Serve(arguments, creation.request, creation.uploads, interrupts.token());
}

absl::Status Create(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Creation creation, CreationFrom(arguments));
  ASSIGN_OR_RETURN(const Sandbox sandbox,
                   CreateWithNotices(client, creation.request, creation.uploads));
  WarnOfUnenforcedDefaults(sandbox);
  return PrintId(sandbox.granted(), arguments);
}

absl::StatusOr<int> StartDetached(const Client& client, const Arguments& arguments) {
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  const HoldNotices notices(client, sandbox.id());
  ASSIGN_OR_RETURN(const v1::Exec exec, sandbox.StartDetached(CommandFrom(arguments)));
  if (exec.result().outcome() == v1::OUTCOME_FAILED_TO_START) return ReportResult(exec.result());
  return ExitCodeOf(PrintId(exec, arguments));
}

absl::StatusOr<v1::ListSandboxesResponse> List(const Client& client, const Arguments& arguments) {
  v1::ListSandboxesRequest request;
  request.mutable_labels()->insert(arguments.labels.begin(), arguments.labels.end());
  request.set_include_ended(arguments.all);
  return client.ListSandboxes(request);
}

absl::StatusOr<v1::ListExecsResponse> ListExecs(const Sandbox& sandbox, bool all) {
  v1::ListExecsRequest request;
  request.set_running_only(!all);
  return sandbox.ListExecs(request);
}

// For a change that prints nothing, unless JSON is asked for.
absl::StatusOr<int> Acknowledge(const absl::StatusOr<v1::Sandbox>& changed,
                                const Arguments& arguments) {
  return ExitCodeOf(changed.ok() && arguments.json ? PrintJson(*changed) : changed.status());
}

absl::StatusOr<v1::NetworkPolicy> Network(const Client& client, const Arguments& arguments) {
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  if (!arguments.policy.given()) {
    ASSIGN_OR_RETURN(const v1::Sandbox found, sandbox.Get());
    return found.network();
  }
  ASSIGN_OR_RETURN(const v1::CreateSandboxRequest rules, ReadPolicy(arguments.policy));
  if (rules.policy().ByteSizeLong() > 0) {
    return absl::InvalidArgumentError(
        "rules on commands and files are fixed for a sandbox's life; drop \"policy\" from the "
        "file");
  }
  const HoldNotices notices(client, sandbox.id());
  const absl::StatusOr<v1::Sandbox> changed = sandbox.SetNetwork(rules.network());
  RETURN_IF_ERROR(WithPresetHint(changed.status()));
  return changed->network();
}

// One failure does not keep the other sandboxes alive.
absl::StatusOr<int> Remove(const Client& client, const Arguments& arguments) {
  int code = 0;
  for (const std::string& id : arguments.sandbox_ids) {
    const absl::StatusOr<bool> existed = client.sandbox(id).Delete();
    if (absl::IsUnavailable(existed.status())) return existed.status();
    if (!existed.ok()) {
      Warn(existed.status().message());
      code = kOwnFailure;
    } else if (!*existed) {
      Warn(absl::StrCat("there was no sandbox ", Quoted(id), " to delete"));
    }
  }
  return code;
}

absl::Status WatchEvents(const Client& client, const Arguments& arguments) {
  v1::WatchEventsRequest request;
  request.set_sandbox_id(arguments.sandbox_id);
  request.set_cursor(arguments.cursor);
  request.mutable_labels()->insert(arguments.labels.begin(), arguments.labels.end());
  return client.WatchEvents(request, [&](const auto& step) { return Show(step, arguments.json); });
}

// For actions that leave nothing to clean up, so that a signal may simply end the program.
absl::StatusOr<int> PerformPlainly(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  if (IsStorageAction(arguments.action))
    return ExitCodeOf(PerformStorageCommand(client, arguments));
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  switch (arguments.action) {
    case Action::kCreate:
      return ExitCodeOf(Create(client, arguments));
    case Action::kExec:
      return StartDetached(client, arguments);
    case Action::kList:
      return Answer(List(client, arguments), arguments);
    case Action::kGet:
      return Answer(sandbox.Get(), arguments);
    case Action::kRenew:
      return Acknowledge(sandbox.Renew(LeaseFrom(arguments)), arguments);
    case Action::kPause:
      return Acknowledge(sandbox.Pause(), arguments);
    case Action::kResume:
      return Acknowledge(sandbox.Resume(), arguments);
    case Action::kRemove:
      return Remove(client, arguments);
    case Action::kUsage:
      return Answer(sandbox.GetUsage(), arguments);
    case Action::kTop:
      return ExitCodeOf(ShowTop(client, arguments));
    case Action::kReportUsage:
      return ExitCodeOf(PrintUsageReport(client, arguments));
    case Action::kEvents:
      return ExitCodeOf(WatchEvents(client, arguments));
    case Action::kListExecs:
      return Answer(ListExecs(sandbox, arguments.all), arguments);
    case Action::kKill:
      return ExitCodeOf(
          sandbox.execution(arguments.exec_id).Signal(arguments.signal, arguments.whole_tree));
    case Action::kCreateContext:
    case Action::kListContexts:
    case Action::kInterruptContext:
    case Action::kRemoveContext:
      return ExitCodeOf(PerformContextCommand(client, arguments));
    case Action::kBackends:
      return Answer(client.ListBackends(), arguments);
    case Action::kNetwork:
      return Answer(Network(client, arguments), arguments);
    case Action::kForward:
    case Action::kWaitForPort:
    case Action::kExposePort:
    case Action::kListPorts:
    case Action::kClosePort:
      return ExitCodeOf(PerformPortCommand(client, arguments));
    case Action::kListApprovals:
    case Action::kWatchApprovals:
    case Action::kShowApproval:
    case Action::kApprove:
    case Action::kDeny:
      return ExitCodeOf(PerformApprovalCommand(client, arguments));
    case Action::kVerifyAudit:
      return VerifyAudit(client, arguments);
    case Action::kTailAudit:
      return ExitCodeOf(TailAudit(client, arguments));
    default:
      return ExitCodeOf(PerformAdminCommand(client, arguments));
  }
}

bool NeedsCleanUp(const Arguments& arguments) {
  const Action action = arguments.action;
  return action == Action::kRun || action == Action::kDoctor || action == Action::kCopy ||
         action == Action::kAttach || action == Action::kPutSecret || action == Action::kCode ||
         action == Action::kExport || action == Action::kMcp || IsAgentAction(action) ||
         IsOperationsAction(action) || (action == Action::kCreate && arguments.manifest.given()) ||
         (action == Action::kExec && !arguments.detach);
}

absl::StatusOr<int> PerformWithCleanUp(const Arguments& arguments, const Interrupts& interrupts) {
  if (arguments.action == Action::kRun) return Run(arguments, interrupts);
  if (IsAgentAction(arguments.action)) return PerformAgentCommand(arguments, interrupts.token());
  if (arguments.action == Action::kMcp) return ExitCodeOf(ServeMcp(arguments, interrupts));
  if (arguments.action == Action::kDoctor) {
    const v1::Backend report = Examine(arguments, interrupts.token());
    RETURN_IF_ERROR(Show(report, arguments.json));
    return report.available() ? 0 : kOwnFailure;
  }
  if (arguments.action == Action::kCopy) return ExitCodeOf(Copy(arguments, interrupts.token()));
  ASSIGN_OR_RETURN(const Client client, Connect(arguments));
  if (arguments.action == Action::kExport)
    return ExitCodeOf(Export(client, arguments, interrupts.token()));
  if (IsOperationsAction(arguments.action)) {
    return ExitCodeOf(PerformOperationsCommand(client, arguments, interrupts.token()));
  }
  if (arguments.action == Action::kCode) return RunCode(client, arguments, interrupts.token());
  if (arguments.action == Action::kCreate) {
    return ExitCodeOf(Create(client.WithStop(interrupts.token()), arguments));
  }
  if (arguments.action == Action::kPutSecret) {
    return ExitCodeOf(PutSecret(client, arguments, interrupts.token()));
  }
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  if (arguments.action == Action::kAttach) {
    return AttachInForeground(sandbox, arguments.exec_id, arguments.interactive, interrupts);
  }
  return RunInForeground(client, sandbox, CommandFrom(arguments), interrupts);
}

// What the daemon cannot know: how this program is given credentials.
std::string_view AdviceOn(const absl::Status& failure) {
  switch (client::ReasonOf(failure)) {
    case v1::ERROR_REASON_UNAUTHENTICATED:
      return "\nThe token comes from --token-file, else from SANDBOXD_TOKEN.";
    case v1::ERROR_REASON_ROLE_MISSING:
      return "\n`sandboxctl whoami` shows who the daemon takes you to be.";
    case v1::ERROR_REASON_SELF_APPROVAL:
      return "\n`sandboxctl token create --role approver` makes a token for an approver.";
    default:
      return "";
  }
}

int Conclude(const absl::StatusOr<int>& code) {
  if (code.ok()) return *code;
  if (IsBrokenPipe(code.status())) return 128 + SIGPIPE;
  if (absl::IsCancelled(code.status())) return kOwnFailure;
  Warn(absl::StrCat(code.status().message(), AdviceOn(code.status())));
  return kOwnFailure;
}

}  // namespace

int Perform(const Arguments& arguments) {
  if (arguments.action == Action::kNone) return Conclude(ExitCodeOf(Print(arguments.help)));
  if (arguments.action == Action::kConformance) return Conclude(ExecConformance(arguments));
  if (!NeedsCleanUp(arguments)) return Conclude(PerformPlainly(arguments));
  Interrupts interrupts;  // NOLINT(misc-const-correctness): its thread changes it.
  const int code = Conclude(PerformWithCleanUp(arguments, interrupts));
  return interrupts.signal() == 0 ? code : 128 + interrupts.signal();
}

}  // namespace sandboxd::cli
