#include "clients/cli/command_line.h"

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/version.h"
#include "clients/cli/admin_flags.h"
#include "clients/cli/agent/agent_flags.h"
#include "clients/cli/completion/scripts.h"
#include "clients/cli/flag_values.h"
#include "clients/cli/operations/operations_flags.h"
#include "clients/cli/parser.h"
#include "clients/cli/port_flags.h"
#include "clients/cli/sandbox_flags.h"
#include "clients/cli/storage_flags.h"

namespace sandboxd::cli {
namespace {

bool PrintsJson(const Arguments& arguments) {
  switch (arguments.action) {
    case Action::kExec:
      return arguments.detach;
    case Action::kRun:
    case Action::kAttach:
    case Action::kMcp:
    case Action::kCopy:
    case Action::kRemove:
    case Action::kKill:
    case Action::kExport:
    case Action::kRemoveImage:
    case Action::kRemoveSnapshot:
    case Action::kRemoveVolume:
    case Action::kForward:
    case Action::kWaitForPort:
    case Action::kInterruptContext:
    case Action::kRemoveContext:
    case Action::kRemoveTenant:
    case Action::kRevokeToken:
    case Action::kRemoveSecret:
      return false;
    default:
      return true;
  }
}

bool Runs(const Arguments& arguments) {
  return arguments.action == Action::kRun || arguments.action == Action::kExec;
}

constexpr std::string_view kHint = "the command goes after --, as in `-- ls -l`";

// A word that may be a credential is not repeated.
std::string ExplainStray(const Arguments& arguments, std::string_view word) {
  const std::string_view flag = word.substr(0, word.find('='));
  if (flag == "--token") {
    return "other users can read a command line; set SANDBOXD_TOKEN, or use --token-file";
  }
  if (arguments.action == Action::kPutSecret && (!word.starts_with("--") || flag == "--value")) {
    return "other users can read a command line; give the value on stdin, or use --from-file";
  }
  if (word.starts_with('-')) return "unknown flag " + Quoted(flag);
  if (arguments.action == Action::kNone) return "unknown command " + Quoted(word);
  if (!arguments.agent.prompt.empty()) return "the prompt must be one argument; put it in quotes";
  const bool runs = Runs(arguments);
  return absl::StrCat("unexpected argument ", Quoted(word), runs ? "; " : "", runs ? kHint : "");
}

// What is wrong with flags that are each well-formed, if anything.
std::string FindConflict(const Arguments& arguments) {
  const bool runs = Runs(arguments);
  if (arguments.action == Action::kNone && arguments.help.empty()) return "name a command";
  if (IsAgentAction(arguments.action)) return FindAgentConflict(arguments);
  if (runs && arguments.argv.empty()) return absl::StrCat("there is nothing to run; ", kHint);
  if (arguments.action == Action::kCode) {
    const size_t room = arguments.code.source == "-" ? 1 : 0;
    if (arguments.argv.size() > room) return "the code must be one argument; put it in quotes";
  } else if (!runs && !arguments.argv.empty()) {
    return "only run and exec take arguments after --, and code takes one";
  }
  if (arguments.json && !PrintsJson(arguments)) return "--json does not apply to this command";
  return FindAdminConflict(arguments);
}

void DefineGlobalFlags(Flags flags, Arguments& to) {
  flags.Add("--address", "ADDRESS", to.address, ParseText,
            "unix:PATH or HOST:PORT; else SANDBOXD_ADDRESS, else the default socket");
  flags.Add("--token-file", "FILE", to.token_file, ParseText,
            "Read the token from here; else SANDBOXD_TOKEN");
  flags.Add("--tls-ca", "FILE", to.tls_ca_file, ParseText,
            "The daemon's CA; else SANDBOXD_TLS_CA, else the system's");
  flags.Add("--tls-cert", "FILE", to.tls_cert_file, ParseText,
            "This client's certificate; else SANDBOXD_TLS_CERT");
  flags.Add("--tls-key", "FILE", to.tls_key_file, ParseText, "Its key; else SANDBOXD_TLS_KEY");
  flags.Switch("--json", to.json, "Print JSON");
}

// Each shell is a command, so that it is completed too.
void DefineCompletionCommand(Flags flags, Arguments& to) {
  Flags shells = flags.Command(Action::kNone, "completion", "Print a shell's completion script");
  for (const auto& [shell, script] : CompletionScripts()) {
    shells.Text(std::string(shell), absl::StrCat("For ", shell), script, to.help);
  }
}

// It stores what it parses in `arguments`.
std::unique_ptr<Parser> MakeParser(Arguments& arguments) {
  auto parser = std::make_unique<Parser>(
      "sandboxctl", kVersion, "Runs untrusted code in sandboxes, through sandboxd.",
      "Every command takes the flags for connecting, and every query takes --json.");
  DefineGlobalFlags(parser->flags(arguments.action), arguments);
  DefineSandboxCommands(parser->flags(arguments.action), arguments);
  DefineAgentCommands(parser->flags(arguments.action), arguments);
  DefinePortCommands(parser->flags(arguments.action), arguments);
  DefineStorageCommands(parser->flags(arguments.action), arguments);
  DefineAdminCommands(parser->flags(arguments.action), arguments);
  DefineOperationsCommands(parser->flags(arguments.action), arguments);
  DefineCompletionCommand(parser->flags(arguments.action), arguments);
  return parser;
}

}  // namespace

absl::StatusOr<Arguments> ParseCommandLine(std::vector<std::string> words) {
  Arguments arguments;
  // CLI11 gives some values a meaning, such as [a,b], so it never sees the command.
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    arguments.argv.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  const std::unique_ptr<Parser> parser = MakeParser(arguments);
  const Parser::Result result = parser->Parse(std::move(words));
  if (!result.help.empty()) return Arguments{.help = result.help};
  // A stray word explains more than the errors that follow from it.
  std::string problem = result.stray ? ExplainStray(arguments, *result.stray) : result.error;
  if (problem.empty()) problem = FindConflict(arguments);
  if (problem.empty()) return arguments;
  return absl::InvalidArgumentError(absl::StrCat(problem, "\nSee `", result.command, " --help`."));
}

Choices SuggestWords(const std::vector<std::string>& before, std::string_view begun) {
  Arguments unused;
  return MakeParser(unused)->Suggest(before, begun);
}

}  // namespace sandboxd::cli
