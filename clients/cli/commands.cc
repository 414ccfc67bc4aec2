#include "clients/cli/commands.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/copy/copy.h"
#include "clients/cli/doctor.h"
#include "clients/cli/foreground.h"
#include "clients/cli/interrupts.h"
#include "clients/cli/io.h"
#include "clients/cli/requests.h"
#include "clients/cli/session.h"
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

void WarnOfUnenforcedDefaults(const Sandbox& sandbox) {
  if (sandbox.granted().unenforced_defaults().empty()) return;
  Warn(absl::StrCat("not enforced here: the default ", UnenforcedDefaults(sandbox.granted()),
                    "; `sandboxctl doctor` says why"));
}

absl::StatusOr<int> Run(const Arguments& arguments, const Interrupts& interrupts) {
  ASSIGN_OR_RETURN(const v1::CreateSandboxRequest request, CreateRequestFrom(arguments));
  return WithAnyDaemon(arguments, [&](const Client& client, bool /*is_private*/) {
    return WithFreshSandbox(client, request, [&](const Sandbox& sandbox) {
      WarnOfUnenforcedDefaults(sandbox);
      return RunInForeground(sandbox, BareCommandFrom(arguments), interrupts);
    });
  });
}

absl::Status Create(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const v1::CreateSandboxRequest request, CreateRequestFrom(arguments));
  ASSIGN_OR_RETURN(const Sandbox sandbox, client.Create(request));
  WarnOfUnenforcedDefaults(sandbox);
  return PrintId(sandbox.granted(), arguments);
}

absl::StatusOr<int> StartDetached(const Sandbox& sandbox, const Arguments& arguments) {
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

absl::Status Renew(const Sandbox& sandbox, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const v1::Sandbox renewed, sandbox.Renew(LeaseFrom(arguments)));
  return arguments.json ? PrintJson(renewed) : absl::OkStatus();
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
  ASSIGN_OR_RETURN(const Client client, Client::Connect({arguments.address}));
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  switch (arguments.action) {
    case Action::kCreate:
      return ExitCodeOf(Create(client, arguments));
    case Action::kExec:
      return StartDetached(sandbox, arguments);
    case Action::kList:
      return Answer(List(client, arguments), arguments);
    case Action::kGet:
      return Answer(sandbox.Get(), arguments);
    case Action::kRenew:
      return ExitCodeOf(Renew(sandbox, arguments));
    case Action::kRemove:
      return Remove(client, arguments);
    case Action::kUsage:
      return Answer(sandbox.GetUsage(), arguments);
    case Action::kEvents:
      return ExitCodeOf(WatchEvents(client, arguments));
    case Action::kListExecs:
      return Answer(ListExecs(sandbox, arguments.all), arguments);
    case Action::kKill:
      return ExitCodeOf(
          sandbox.execution(arguments.exec_id).Signal(arguments.signal, arguments.whole_tree));
    default:
      return Answer(client.ListBackends(), arguments);
  }
}

bool NeedsCleanUp(const Arguments& arguments) {
  const Action action = arguments.action;
  return action == Action::kRun || action == Action::kDoctor || action == Action::kCopy ||
         action == Action::kAttach || (action == Action::kExec && !arguments.detach);
}

absl::StatusOr<int> PerformWithCleanUp(const Arguments& arguments, const Interrupts& interrupts) {
  if (arguments.action == Action::kRun) return Run(arguments, interrupts);
  if (arguments.action == Action::kDoctor) {
    const v1::Backend report = Examine(arguments, interrupts.token());
    RETURN_IF_ERROR(Show(report, arguments.json));
    return report.available() ? 0 : kOwnFailure;
  }
  if (arguments.action == Action::kCopy) return ExitCodeOf(Copy(arguments, interrupts.token()));
  ASSIGN_OR_RETURN(const Client client, Client::Connect({arguments.address}));
  const Sandbox sandbox = client.sandbox(arguments.sandbox_id);
  if (arguments.action == Action::kAttach) {
    return AttachInForeground(sandbox, arguments.exec_id, arguments.interactive, interrupts);
  }
  return RunInForeground(sandbox, CommandFrom(arguments), interrupts);
}

int Conclude(const absl::StatusOr<int>& code) {
  if (code.ok()) return *code;
  if (IsBrokenPipe(code.status())) return 128 + SIGPIPE;
  if (!absl::IsCancelled(code.status())) Warn(code.status().message());
  return kOwnFailure;
}

}  // namespace

int Perform(const Arguments& arguments) {
  if (arguments.action == Action::kNone) return Conclude(ExitCodeOf(Print(arguments.help)));
  if (!NeedsCleanUp(arguments)) return Conclude(PerformPlainly(arguments));
  Interrupts interrupts;  // NOLINT(misc-const-correctness): its thread changes it.
  const int code = Conclude(PerformWithCleanUp(arguments, interrupts));
  return interrupts.signal() == 0 ? code : 128 + interrupts.signal();
}

}  // namespace sandboxd::cli
