// sandboxd: gives programs sandboxes to run untrusted code in, over gRPC.

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/agents/local/users_agents.h"
#include "daemon/backends.h"
#include "daemon/backup/restore.h"
#include "daemon/config/config.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"
#include "daemon/operations/config_check.h"
#include "daemon/process.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

struct Flags {
  std::optional<std::filesystem::path> config;
  std::vector<FlagOverride> overrides;
  std::optional<int> ready_fd;
  bool ephemeral = false;
  bool check_config = false;
  std::optional<std::string> restore;
  bool take_over = false;
  std::optional<std::string> guest_path;
};

void DefineFlags(CLI::App& app, Flags& flags) {
  const auto add_override = [&](const std::string& flag, const std::string& key,
                                const std::string& type, const std::string& help) {
    const auto note = [&flags, flag, key](const std::string& value) {
      flags.overrides.push_back({.flag = flag, .key = key, .value = value});
    };
    return app.add_option_function<std::string>(flag, note, help)->type_name(type);
  };
  app.set_version_flag("--version", absl::StrCat("sandboxd ", kVersion));
  app.add_option_function<std::string>(
         "--config", [&flags](const std::string& file) { flags.config = file; },
         "Read settings from this TOML file. Flags override it.")
      ->type_name("FILE");
  add_override("--listen", "listen", "unix:PATH|HOST:PORT",
               "Serve at this address. TCP needs [tls] in the config.");
  CLI::Option* const state_dir =
      add_override("--state-dir", "state_dir", "DIR", "Keep state in this folder.");
  add_override("--log-format", "log.format", "text|json", "Write log lines in this form.");
  add_override("--log-level", "log.level", "LEVEL",
               "Log from this level up: debug, info, warning or error.");
  app.add_option_function<int>(
         "--ready-fd", [&flags](int fd) { flags.ready_fd = fd; },
         "Write \"ready\" to this descriptor, and close it, once the daemon serves.")
      ->type_name("N");
  CLI::Option* const ephemeral =
      app.add_flag("--ephemeral", flags.ephemeral,
                   "Start with a new state folder. At the end of stdin or on SIGTERM, delete all "
                   "sandboxes and that folder.")
          ->needs(state_dir);
  CLI::Option* const check_config = app.add_flag(
      "--check-config", flags.check_config,
      "Check the config and the files that it names, print the settings in effect, and exit.");
  CLI::Option* const restore =
      app.add_option_function<std::string>(
             "--restore", [&flags](const std::string& file) { flags.restore = file; },
             "Fill an empty state folder from this backup, or from stdin for -, and exit.")
          ->type_name("FILE")
          ->excludes(ephemeral, check_config);
  app.add_flag("--take-over", flags.take_over,
               "Also take over what the backup's daemon has on engines and at providers. That "
               "daemon must be gone for good.")
      ->needs(restore);
  app.add_option_function<std::string>(
         "--write-guest", [&flags](const std::string& path) { flags.guest_path = path; },
         "Write the program that runs inside each sandbox to this file, and exit.")
      ->type_name("FILE");
}

absl::Status Print(std::string_view text) {
  if (std::cout << text << std::flush) return absl::OkStatus();
  return absl::UnavailableError("stdout cannot be written");
}

absl::Status CheckConfig(const Config& config) {
  ASSIGN_OR_RETURN(const std::vector<std::string> unchecked, CheckNamedFiles(config));
  for (const std::string& key : unchecked) {
    std::cerr << "sandboxd: " << key << " was not checked, since it is not set here\n";
  }
  return Print(config.effective_settings);
}

absl::Status RestoreState(const Config& config, const RestoreOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  ASSIGN_OR_RETURN(const std::vector<std::string> notes, Restore(config, options));
  return Print(absl::StrJoin(notes, "\n") + "\n");
}

absl::StatusOr<Config> LoadConfigAgain(const Flags& flags, const LinkedBackends& backends) {
  if (flags.ephemeral) return Error(Reason::kNotConfigured, "a private daemon does not reload");
  // A pipe would now read as an empty config, which allows everything.
  std::error_code ignored;
  if (flags.config && std::filesystem::is_other(*flags.config, ignored)) {
    return Error(Reason::kNotConfigured,
                 "--config is not a regular file, so it cannot be read again");
  }
  return LoadConfig(flags.config, flags.overrides, backends.factories);
}

absl::Status Run(const Flags& flags) {
  if (flags.guest_path) return WriteGuest(*flags.guest_path);
  RETURN_IF_ERROR(PrepareProcess());
  DaemonOptions options = {.ephemeral = flags.ephemeral};
  if (flags.ready_fd) {
    absl::StatusOr<UniqueFd> fd = ClaimForWriting(*flags.ready_fd);
    if (!fd.ok())
      return absl::InvalidArgumentError(absl::StrCat("--ready-fd: ", fd.status().message()));
    options.ready_fd = *std::move(fd);
  }
  const LinkedBackends backends = LinkBackends();
  ASSIGN_OR_RETURN(Config config, LoadConfig(flags.config, flags.overrides, backends.factories));
  if (flags.check_config) return CheckConfig(config);
  if (flags.restore) return RestoreState(config, {*flags.restore, flags.take_over});
  if (flags.ephemeral) AdoptUsersAgents(config);
  options.load_config = [&] { return LoadConfigAgain(flags, backends); };
  // A private daemon's variables are its parent's, and so is any service manager that they name.
  if (!flags.ephemeral) {
    ASSIGN_OR_RETURN(options.notifier, ServiceNotifier::FromEnvironment());
  }
  RETURN_IF_ERROR(CatchSignals(flags.ephemeral ? OnHangUp::kStop : OnHangUp::kReload));
  StartLogging(config.log_level, config.log_format);
  absl::Status status = RunDaemon(config, backends, std::move(options));
  FlushLog();
  return status;
}

}  // namespace
}  // namespace sandboxd

int main(int argc, char** argv) {
  CLI::App app("Runs untrusted code in sandboxes, and serves them over gRPC.", "sandboxd");
  sandboxd::Flags flags;
  absl::Status status;
  try {
    sandboxd::DefineFlags(app, flags);
    app.parse(argc, argv);
  } catch (const CLI::Error& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    status = absl::InvalidArgumentError(absl::StrCat(error.what(), "; see sandboxd --help"));
  }
  if (status.ok()) status = sandboxd::Run(flags);
  if (!status.ok()) std::cerr << "sandboxd: " << sandboxd::Printable(status.message()) << '\n';
  // The threads of gRPC and of the log are still there, so static destructors must not run.
  std::quick_exit(status.ok() ? EXIT_SUCCESS : EXIT_FAILURE);
}
