#include "clients/cli/sandbox_flags.h"

#include <string>
#include <string_view>

#include "base/units.h"
#include "clients/cli/flag_values.h"
#include "clients/cli/rule_flag.h"
#include "clients/cli/storage_flags.h"

namespace sandboxd::cli {
namespace {

absl::StatusOr<std::string> ParseTier(std::string_view text) {
  return ParseChoice(text, {"none", "container", "gvisor", "microvm"});
}

absl::StatusOr<std::string> ParseNetworkMode(std::string_view text) {
  return ParseChoice(text, {"none", "allowlist", "ask", "open", "unrestricted"});
}

absl::StatusOr<std::string> ParseLanguage(std::string_view text) {
  return ParseChoice(text, {"python", "javascript"});
}

absl::StatusOr<std::string> ParseTopOrder(std::string_view text) {
  return ParseChoice(text, {"cpu", "memory"});
}

// An empty cell is as good as any.
absl::StatusOr<std::string> ParseCode(std::string_view text) { return std::string(text); }

// One command, with the flags that several share.
class SandboxFlags : public Flags {
 public:
  SandboxFlags(Flags flags, Arguments& arguments) : Flags(flags), to_(arguments) {}

  Flag OptionalSandboxId() {
    return Add("ID", "", to_.sandbox_id, ParseText, "The sandbox's id or name");
  }

  void SandboxId() { OptionalSandboxId().Require(); }

  void ExecId() { Add("EXEC_ID", "", to_.exec_id, ParseText, "The command's id").Require(); }

  Flag Backend() {
    return Add("--backend", "NAME", to_.backend, ParseText, "One of `sandboxctl backends`");
  }

  void Config() {
    Add("--config", "FILE", to_.config_file, ParseText, "Start a private daemon with this config");
  }

  void User() { Add("-u,--user", "USER[:GROUP]", to_.user, ParseText, "Act as this user"); }

  void Filter() { Pairs("-l,--label", to_.labels, "Only sandboxes with this label"); }

  void Lease() {
    Flag ttl =
        Add("--ttl", "DURATION", to_.ttl, ParseDuration, "End it after this long, used or not");
    Flag idle = Add("--idle-timeout", "DURATION", to_.idle_timeout, ParseDuration,
                    "End it after this long without use");
    const Flag pause = Add("--pause-when-idle", "DURATION", to_.pause_when_idle, ParseDuration,
                           "Pause it after this long without use, until its next use");
    ttl.Exclude(idle);
    ttl.Exclude(pause);
    idle.Exclude(pause);
  }

  void Context() {
    User();
    Add("-w,--workdir", "DIR", to_.working_directory, ParseText, "Start in this directory");
    Pairs("-e,--env", to_.environment, "Set a variable");
  }

  void Policy() {
    PolicyArguments& policy = to_.policy;
    AddList("--allow", "RULE", policy.allow, ParseRule,
            "Let it reach HOST[:PORT], a preset such as pypi, or 'GET HOST/PATH/*'");
    AddList("--ask", "RULE", policy.ask, ParseRule, "The same, once an approver agrees");
    AddList("--deny", "RULE", policy.deny, ParseRule, "Refuse this, whatever else allows it");
    Add("--network", "MODE", policy.network_mode, ParseNetworkMode,
        "Where no rule matches: none, allowlist, ask, open or unrestricted");
    Add("--policy", "FILE", policy.file, ParseText, "Read rules from this JSON file");
  }

  void Manifest() {
    ManifestArguments& manifest = to_.manifest;
    Add("--manifest", "FILE", manifest.file, ParseText, "Set it up as this TOML file says");
    Add("--archive", "FILE", manifest.archive, ParseText, "Unpack what `export` wrote in it");
    AddList("--git", "URL[#REF]", manifest.clones, ParseText, "Clone a repository in it");
    AddList("--copy", "LOCAL[:PATH]", manifest.copies, ParseText, "Copy a file or a tree into it");
    AddList("--setup", "SCRIPT", manifest.scripts, ParseText, "Then run this, which must succeed");
  }

  void NewSandbox() {
    Add("--name", "NAME", to_.name, ParseText, "A name that stands in for its id");
    Backend();
    DefineSourceFlags(*this, to_);
    Add("--min-tier", "TIER", to_.minimum_tier, ParseTier,
        "Refuse less isolation than none, container, gvisor or microvm");
    AddList("--needs", "CAPABILITY", to_.needs, ParseText,
            "Refuse a backend that lacks it, such as pause");
    Add("--cpus", "CORES", to_.cpus, ParseCores, "Limit CPU time, such as 0.5");
    Add("--memory", "SIZE", to_.memory_bytes, ParseLimit, "Limit memory, such as 128M");
    Add("--pids", "COUNT", to_.max_processes, ParseCount, "Limit processes and threads");
    Add("--disk", "SIZE", to_.disk_bytes, ParseLimit, "Limit writable files, such as 1G");
    Add("--gpus", "COUNT", to_.gpus, ParseCount, "Give it this many GPUs");
    Lease();
    Pairs("-l,--label", to_.labels, "Set a label");
    Context();
    Policy();
    AddList("--secret", "NAME", to_.secrets, ParseText, "Grant one of `sandboxctl secret ls`");
    Add("--native", "JSON", to_.native_json, ParseText, "Options that only the backend reads");
    Manifest();
  }

  void Interactive() { Switch("-i,--interactive", to_.interactive, "Forward stdin"); }

  void NewCommand() {
    Interactive();
    Switch("-t,--tty", to_.terminal, "Run on a terminal");
    Add("--timeout", "DURATION", to_.timeout, ParseTimeout, "Kill it after this long, such as 2s");
  }

 private:
  Arguments& to_;
};

void DefineCodeCommands(Flags program, Arguments& to) {
  CodeArguments& code = to.code;
  const auto language = [&](Flags& flags) {
    flags.Add("--language", "LANGUAGE", code.language, ParseLanguage,
              "python, the default, or javascript");
  };
  SandboxFlags run(program.Command(Action::kCode, "code", "Run a cell, and keep its variables"),
                   to);
  run.SandboxId();
  run.Add("CODE", "", code.source, ParseCode, "Read from stdin if it is - or left out");
  language(run);
  run.Add("--context", "CONTEXT", code.context_id, ParseText, "Else the language's default one");
  run.Add("--timeout", "DURATION", to.timeout, ParseTimeout, "Interrupt it after this long");
  run.Add("--images", "DIR", code.images_folder, ParseText, "Save its images in this folder");
  run.Add("--max-output", "SIZE", code.max_output_bytes, ParseLimit, "3.5M by default");

  Flags contexts = program.Command(Action::kNone, "context", "Manage the interpreters of `code`");
  SandboxFlags create(
      contexts.Command(Action::kCreateContext, "create", "Start one and print its id"), to);
  create.SandboxId();
  create.Add("--name", "NAME", to.name, ParseText, "Its id; else a random one");
  language(create);
  create.Context();
  SandboxFlags(contexts.ListCommand(Action::kListContexts, "List a sandbox's"), to).SandboxId();
  const auto one = [&](Action action, const std::string& name, const std::string& help) {
    SandboxFlags flags(contexts.Command(action, name, help), to);
    flags.SandboxId();
    flags.Add("CONTEXT", "", code.context_id, ParseText, "Its id, such as python").Require();
  };
  one(Action::kInterruptContext, "interrupt", "Stop its running cell, and keep its variables");
  one(Action::kRemoveContext, "rm", "Kill one and all that it started");
}

void DefineBackendCommands(Flags program, Arguments& to) {
  program.Command(Action::kBackends, "backends", "List the backends and what they can do");

  SandboxFlags doctor(
      program.Command(Action::kDoctor, "doctor", "Make a sandbox, and explain what is missing"),
      to);
  doctor.Backend();
  doctor.Config();

  SandboxFlags conformance(program.Command(Action::kConformance, "conformance",
                                           "Run the contract suite against a backend"),
                           to);
  conformance.Backend().Require();
  conformance.Add("--filter", "PATTERN", to.case_filter, ParseText,
                  "Only the cases whose name holds this; A:B for either, -A for all others");
}

}  // namespace

void DefineNewSandboxFlags(Flags command, Arguments& to) {
  SandboxFlags flags(command, to);
  flags.NewSandbox();
  flags.Config();
}

void DefineSandboxCommands(Flags program, Arguments& to) {
  const auto define = [&](Action action, const std::string& name, const std::string& help,
                          const std::string& usage = "") {
    return SandboxFlags(program.Command(action, name, help, usage), to);
  };

  SandboxFlags run = define(Action::kRun, "run", "Run a command in a fresh sandbox", "-- ARGV...");
  run.NewCommand();
  run.NewSandbox();
  run.Config();

  define(Action::kCreate, "create", "Make a sandbox and print its id").NewSandbox();

  SandboxFlags exec = define(Action::kExec, "exec", "Run a command in a sandbox", "ID -- ARGV...");
  exec.SandboxId();
  exec.NewCommand();
  exec.Switch("-d,--detach", to.detach, "Print the command's id and leave it running");
  exec.Context();

  SandboxFlags attach =
      define(Action::kAttach, "attach", "Replay a command's output and follow it");
  attach.SandboxId();
  attach.ExecId();
  attach.Interactive();

  SandboxFlags copy = define(Action::kCopy, "cp", "Copy a file or a tree into or out of a sandbox");
  copy.Add("SRC", "", to.source, ParseText, "PATH, ID:PATH, or - for stdin").Require();
  copy.Add("DST", "", to.destination, ParseText, "PATH, ID:PATH, or - for stdout").Require();
  copy.User();

  SandboxFlags list = define(Action::kList, "ls", "List sandboxes");
  list.Switch("-a,--all", to.all, "Also those that have ended");
  list.Filter();

  define(Action::kGet, "get", "Describe a sandbox").SandboxId();

  SandboxFlags network =
      define(Action::kNetwork, "network", "Show a sandbox's network policy, or replace all of it");
  network.SandboxId();
  network.Policy();

  SandboxFlags renew = define(Action::kRenew, "renew", "Start a sandbox's lease afresh");
  renew.SandboxId();
  renew.Lease();

  define(Action::kPause, "pause", "Freeze a sandbox's processes").SandboxId();
  define(Action::kResume, "resume", "Let a paused sandbox go on").SandboxId();

  SandboxFlags archive =
      define(Action::kExport, "export", "Save a sandbox's workspace as a tar, for any backend");
  archive.SandboxId();
  archive.Add("FILE", "", to.destination, ParseText, "The archive, or - for stdout").Require();
  archive.User();

  define(Action::kRemove, "rm", "Delete sandboxes")
      .Rest("ID", to.sandbox_ids, "Ids or names")
      .Require();
  define(Action::kUsage, "usage", "Show what a sandbox uses").SandboxId();

  SandboxFlags top = define(Action::kTop, "top", "Watch the CPU and memory of sandboxes");
  top.Filter();
  top.Add("--interval", "DURATION", to.top.interval, ParseTimeout, "Between frames; 2s by default");
  top.Add("-n,--frames", "COUNT", to.top.frames, ParseCount, "Exit after this many frames");
  top.Add("--sort", "KEY", to.top.sort, ParseTopOrder, "cpu, the default, or memory");

  SandboxFlags events =
      define(Action::kEvents, "events", "Print what happens to sandboxes, and refused egress");
  events.OptionalSandboxId();
  events.Filter();
  events.Add("--cursor", "CURSOR", to.cursor, ParseText, "Continue after this line of --json");

  SandboxFlags execs = define(Action::kListExecs, "ps", "List a sandbox's commands");
  execs.SandboxId();
  execs.Switch("-a,--all", to.all, "Also those that have finished");

  SandboxFlags kill = define(Action::kKill, "kill", "Send a signal to a command");
  kill.SandboxId();
  kill.ExecId();
  kill.Add("-s,--signal", "SIGNAL", to.signal, ParseSignal, "A name or number; KILL by default");
  kill.Switch("--tree", to.whole_tree, "To all that it started, as KILL always is");

  DefineCodeCommands(program, to);

  SandboxFlags mcp = define(Action::kMcp, "mcp", "Serve a sandbox's tools to an MCP host on stdio");
  mcp.Add("ID", "", to.sandbox_id, ParseText, "Use this sandbox; else one is made on first use");
  mcp.Add("--timeout", "DURATION", to.timeout, ParseTimeout,
          "The longest that a command or cell may run; 10m by default");
  mcp.Add("--max-output", "SIZE", to.code.max_output_bytes, ParseLimit,
          "The most text in one result; 32K by default");
  mcp.NewSandbox();
  mcp.Config();

  DefineBackendCommands(program, to);
}

}  // namespace sandboxd::cli
