#include "clients/cli/operations/operations_flags.h"

#include "clients/cli/flag_values.h"

namespace sandboxd::cli {

void DefineOperationsCommands(Flags program, Arguments& to) {
  program.Command(Action::kReload, "reload", "Have the daemon read its config again");

  Flags drain = program.Command(Action::kDrain, "drain",
                                "Refuse new sandboxes, and wait until the rest have ended");
  Flag timeout = drain.Add("--timeout", "DURATION", to.timeout, ParseTimeout,
                           "Fail if any is left by then; the drain goes on");
  Flag no_wait = drain.Switch("--no-wait", to.operations.no_wait, "Return at once");
  Flag status = drain.Switch("--status", to.operations.status_only, "Only say how things stand");
  timeout.Exclude(no_wait);
  timeout.Exclude(status);
  no_wait.Exclude(status);
  program.Command(Action::kUndrain, "undrain", "Take new sandboxes again");

  Flags backup = program.Command(Action::kBackUp, "backup",
                                 "Save the daemon's state, for `sandboxd --restore`");
  backup.Add("FILE", "", to.destination, ParseText, "The archive to write, or - for stdout")
      .Require();
  backup.Switch("--with-secrets", to.operations.with_secrets,
                "Add the tenants' secrets and the daemon's keys, unencrypted");
  backup.Switch("--allow-partial", to.operations.allow_partial,
                "Only warn of a backend that is down, or a volume that cannot be held still");
}

}  // namespace sandboxd::cli
