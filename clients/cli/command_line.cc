#include "clients/cli/command_line.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"

namespace sandboxd::cli {
namespace {

absl::Status Invalid(std::string_view text, std::string_view expected) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not ", expected));
}

// An empty text, as from an unset shell variable, or a zero would silently select a default.
absl::StatusOr<std::string> ParseText(std::string_view text) {
  if (text.empty()) return absl::InvalidArgumentError("the value is empty");
  return std::string(text);
}

absl::StatusOr<uint64_t> ParseLimit(std::string_view text) {
  ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(text));
  if (bytes == 0) return Invalid(text, "a size above zero");
  return bytes;
}

absl::StatusOr<std::chrono::nanoseconds> ParseTimeout(std::string_view text) {
  ASSIGN_OR_RETURN(const std::chrono::nanoseconds timeout, ParseDuration(text));
  if (timeout.count() == 0) return Invalid(text, "a duration above zero");
  return timeout;
}

absl::StatusOr<uint32_t> ParseCount(std::string_view text) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count > 0) return count;
  return Invalid(text, "a whole number from 1 to 4294967295");
}

absl::StatusOr<double> ParseCores(std::string_view text) {
  double cores = 0;
  if (absl::SimpleAtod(text, &cores) && std::isfinite(cores) && cores > 0) return cores;
  return Invalid(text, "a number of cores, such as 0.5");
}

absl::StatusOr<int> ParseSignal(std::string_view text) {
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= 1 && number < NSIG) return number;
  const std::string upper = absl::AsciiStrToUpper(text);
  for (number = 1; number < NSIG; ++number) {
    const char* name = sigabbrev_np(number);
    if (name != nullptr && absl::StripPrefix(upper, "SIG") == name) return number;
  }
  return Invalid(text, "a signal, such as TERM or 15");
}

// Adds flags and positional arguments to one subcommand.
class Flags {
 public:
  Flags(CLI::App& app, Arguments& arguments) : app_(app), to_(arguments) {}

  template <typename Field, typename Value>
  CLI::Option* Add(const std::string& names, const std::string& type, Field& field,
                   absl::StatusOr<Value> (*parse)(std::string_view), const std::string& help) {
    const auto store = [&field, parse, name = LongName(names)](const std::string& text) {
      absl::StatusOr<Value> value = parse(text);
      if (!value.ok()) throw CLI::ValidationError(name, std::string(value.status().message()));
      field = *std::move(value);
    };
    return app_.add_option_function<std::string>(names, store, help)->type_name(type);
  }

  CLI::Option* Switch(const std::string& names, bool& field, const std::string& help) {
    return app_.add_flag(names, field, help);
  }

  void Pairs(const std::string& names, std::map<std::string, std::string>& pairs,
             const std::string& help) {
    const auto store = [&pairs, name = LongName(names)](const std::string& text) {
      const size_t equals = text.find('=');
      if (equals == 0 || equals == std::string::npos) {
        throw CLI::ValidationError(name, Quoted(text) + " does not have the form KEY=VALUE");
      }
      pairs[text.substr(0, equals)] = text.substr(equals + 1);
    };
    app_.add_option_function<std::string>(names, store, help + "; may be repeated")
        ->type_name("KEY=VALUE")
        ->trigger_on_parse();
  }

  CLI::Option* SandboxId() {
    return Add("ID", "", to_.sandbox_id, ParseText, "The sandbox's id or name")->required();
  }

  void ExecId() { Add("EXEC_ID", "", to_.exec_id, ParseText, "The command's id")->required(); }

  void SandboxIds() {
    app_.add_option("ID", to_.sandbox_ids, "Ids or names")->type_name("")->required();
  }

  void Backend() {
    Add("--backend", "NAME", to_.backend, ParseText, "One of `sandboxctl backends`");
  }

  void Config() {
    Add("--config", "FILE", to_.config_file, ParseText, "Start a private daemon with this config");
  }

  void User() { Add("-u,--user", "USER[:GROUP]", to_.user, ParseText, "Act as this user"); }

  void Filter() { Pairs("-l,--label", to_.labels, "Only sandboxes with this label"); }

  void Lease() {
    Add("--ttl", "DURATION", to_.ttl, ParseDuration, "End it after this long, used or not")
        ->excludes(Add("--idle-timeout", "DURATION", to_.idle_timeout, ParseDuration,
                       "End it after this long without use"));
  }

  void Context() {
    User();
    Add("-w,--workdir", "DIR", to_.working_directory, ParseText, "Start in this directory");
    Pairs("-e,--env", to_.environment, "Set a variable");
  }

  void NewSandbox() {
    Add("--name", "NAME", to_.name, ParseText, "A name that stands in for its id");
    Backend();
    Add("--min-tier", "TIER", to_.minimum_tier, ParseText,
        "Refuse less isolation than none, container, gvisor or microvm");
    Add("--cpus", "CORES", to_.cpus, ParseCores, "Limit CPU time, such as 0.5");
    Add("--memory", "SIZE", to_.memory_bytes, ParseLimit, "Limit memory, such as 128M");
    Add("--pids", "COUNT", to_.max_processes, ParseCount, "Limit processes and threads");
    Add("--disk", "SIZE", to_.disk_bytes, ParseLimit, "Limit writable files, such as 1G");
    Lease();
    Pairs("-l,--label", to_.labels, "Set a label");
    Context();
  }

  void Interactive() { Switch("-i,--interactive", to_.interactive, "Forward stdin"); }

  void NewCommand() {
    Interactive();
    Switch("-t,--tty", to_.terminal, "Run on a terminal");
    Add("--timeout", "DURATION", to_.timeout, ParseTimeout, "Kill it after this long, such as 2s");
  }

 private:
  static std::string LongName(const std::string& names) {
    return names.substr(names.rfind(',') + 1);
  }

  CLI::App& app_;
  Arguments& to_;
};

void DefineCommands(CLI::App& app, Arguments& to) {
  const auto define = [&](Action action, const std::string& name, const std::string& help,
                          const std::string& usage = "") {
    CLI::App& command = *app.add_subcommand(name, help);
    command.group("COMMANDS")->preparse_callback([&to, action](size_t) { to.action = action; });
    if (!usage.empty()) command.usage("sandboxctl " + name + " [OPTIONS] " + usage);
    return Flags(command, to);
  };

  Flags run = define(Action::kRun, "run", "Run a command in a fresh sandbox", "-- ARGV...");
  run.NewCommand();
  run.NewSandbox();
  run.Config();

  define(Action::kCreate, "create", "Make a sandbox and print its id").NewSandbox();

  Flags exec = define(Action::kExec, "exec", "Run a command in a sandbox", "ID -- ARGV...");
  exec.SandboxId();
  exec.NewCommand();
  exec.Switch("-d,--detach", to.detach, "Print the command's id and leave it running");
  exec.Context();

  Flags attach = define(Action::kAttach, "attach", "Replay a command's output and follow it");
  attach.SandboxId();
  attach.ExecId();
  attach.Interactive();

  Flags copy = define(Action::kCopy, "cp", "Copy a file or a tree into or out of a sandbox");
  copy.Add("SRC", "", to.source, ParseText, "PATH, ID:PATH, or - for stdin")->required();
  copy.Add("DST", "", to.destination, ParseText, "PATH, ID:PATH, or - for stdout")->required();
  copy.User();

  Flags list = define(Action::kList, "ls", "List sandboxes");
  list.Switch("-a,--all", to.all, "Also those that have ended");
  list.Filter();

  define(Action::kGet, "get", "Describe a sandbox").SandboxId();

  Flags renew = define(Action::kRenew, "renew", "Start a sandbox's lease afresh");
  renew.SandboxId();
  renew.Lease();

  define(Action::kRemove, "rm", "Delete sandboxes").SandboxIds();
  define(Action::kUsage, "usage", "Show what a sandbox uses").SandboxId();

  Flags events = define(Action::kEvents, "events", "Print what happens to sandboxes");
  events.SandboxId()->required(false);
  events.Filter();
  events.Add("--cursor", "CURSOR", to.cursor, ParseText, "Continue after this line of --json");

  Flags execs = define(Action::kListExecs, "ps", "List a sandbox's commands");
  execs.SandboxId();
  execs.Switch("-a,--all", to.all, "Also those that have finished");

  Flags kill = define(Action::kKill, "kill", "Send a signal to a command");
  kill.SandboxId();
  kill.ExecId();
  kill.Add("-s,--signal", "SIGNAL", to.signal, ParseSignal, "A name or number; KILL by default");
  kill.Switch("--tree", to.whole_tree, "To all that it started, as KILL always is");

  define(Action::kBackends, "backends", "List the backends and what they can do");

  Flags doctor = define(Action::kDoctor, "doctor", "Make a sandbox, and explain what is missing");
  doctor.Backend();
  doctor.Config();
}

bool PrintsJson(const Arguments& arguments) {
  switch (arguments.action) {
    case Action::kExec:
      return arguments.detach;
    case Action::kRun:
    case Action::kAttach:
    case Action::kCopy:
    case Action::kRemove:
    case Action::kKill:
      return false;
    default:
      return true;
  }
}

// What is wrong with flags that are each well-formed, if anything.
std::string FindConflict(const Arguments& arguments, const std::vector<std::string>& extra) {
  const bool runs = arguments.action == Action::kRun || arguments.action == Action::kExec;
  constexpr std::string_view kHint = "the command goes after --, as in `-- ls -l`";
  if (!extra.empty()) {
    const std::string word = Quoted(extra.front());
    if (extra.front().starts_with('-')) return "unknown flag " + word;
    if (arguments.action == Action::kNone) return "unknown command " + word;
    return absl::StrCat("unexpected argument ", word, runs ? "; " : "", runs ? kHint : "");
  }
  if (arguments.action == Action::kNone) return "name a command";
  if (runs && arguments.argv.empty()) return absl::StrCat("there is nothing to run; ", kHint);
  if (!runs && !arguments.argv.empty()) return "only run and exec take arguments after --";
  if (arguments.json && !PrintsJson(arguments)) return "--json does not apply to this command";
  return "";
}

}  // namespace

absl::StatusOr<Arguments> ParseCommandLine(std::vector<std::string> words) {
  Arguments arguments;
  // CLI11 gives some values a meaning, such as [a,b], so it never sees the command.
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    arguments.argv.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  CLI::App app("Runs untrusted code in sandboxes, through sandboxd.", "sandboxctl");
  app.fallthrough()->allow_extras()->require_subcommand(0, 1);
  app.set_version_flag("--version", absl::StrCat("sandboxctl ", kVersion));
  app.footer("Every command takes --address, and every query takes --json.");
  Flags global(app, arguments);
  global.Add("--address", "unix:PATH", arguments.address, ParseText,
             "The daemon; else SANDBOXD_ADDRESS, else the default socket");
  global.Switch("--json", arguments.json, "Print JSON");
  DefineCommands(app, arguments);

  std::string problem;
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    app.parse(words);
    problem = FindConflict(arguments, app.remaining(/*recurse=*/true));
  } catch (const CLI::CallForHelp&) {
    return Arguments{.help = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Arguments{.help = absl::StrCat(version.what(), "\n")};
  } catch (const CLI::ParseError& error) {
    // A stray word explains more than the errors that follow from it.
    const std::vector<std::string> extra = app.remaining(/*recurse=*/true);
    problem = extra.empty() ? error.what() : FindConflict(arguments, extra);
  }
  if (problem.empty()) return arguments;
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return absl::InvalidArgumentError(absl::StrCat(problem, "\nSee `sandboxctl ",
                                                 chosen.empty() ? "" : chosen[0]->get_name() + " ",
                                                 "--help`."));
}

}  // namespace sandboxd::cli
