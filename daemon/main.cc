// sandboxd: gives programs sandboxes to run untrusted code in, over gRPC.

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/agents/local/users_agents.h"
#include "daemon/backends.h"
#include "daemon/config/config.h"
#include "daemon/daemon.h"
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
  app.add_flag("--ephemeral", flags.ephemeral,
               "Start with a new state folder. At the end of stdin or on SIGTERM, delete all "
               "sandboxes and that folder.")
      ->needs(state_dir);
  app.add_flag("--check-config", flags.check_config, "Print the settings in effect, and exit.");
  app.add_option_function<std::string>(
         "--write-guest", [&flags](const std::string& path) { flags.guest_path = path; },
         "Write the program that runs inside each sandbox to this file, and exit.")
      ->type_name("FILE");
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
  if (flags.check_config) {
    if (std::cout << config.effective_settings << std::flush) return absl::OkStatus();
    return absl::UnavailableError("stdout cannot be written");
  }
  if (flags.ephemeral) AdoptUsersAgents(config);
  RETURN_IF_ERROR(CatchSignals());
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
