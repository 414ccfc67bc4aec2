#include "daemon/code/kernel_command.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/core/random_id.h"

// NOLINTBEGIN(readability-identifier-naming): made by embed.bzl.
extern "C" const char sandboxd_python_kernel_begin[], sandboxd_python_kernel_end[];
extern "C" const char sandboxd_node_kernel_begin[], sandboxd_node_kernel_end[];
// NOLINTEND(readability-identifier-naming)

namespace sandboxd {
namespace {

// With the protocol's version. The context's id and a random part follow.
constexpr std::string_view kKernelIdPrefix = "code:1:";
constexpr std::string_view kTombstoneSuffix = ":deleted";
constexpr const char* kPython = "python3";
constexpr const char* kNode = "node";

// The working directory leaves the path, or a file there could stand in for a standard module.
constexpr const char* kPythonLoader =
    "import os,sys;sys.version_info<(3,8) and sys.exit('this is Python '+sys.version);"
    "sys.path[:]=filter(None,sys.path);"
    "exec(compile(os.environ.pop('SANDBOXD_KERNEL'),'<sandboxd-kernel>','exec'),"
    "{'__name__':'__main__'})";
constexpr const char* kNodeLoader =
    "{const p=process,s=p.env.SANDBOXD_KERNEL;delete p.env.SANDBOXD_KERNEL;"
    "if(parseInt(p.versions.node)<18){console.error('this is Node '+p.version);p.exit(1)}"
    "require('vm').compileFunction(s,['require','importModule'],{filename:'sandboxd-kernel'})"
    "(require,(n,o)=>import(n,o))}";

}  // namespace

Command KernelCommand(const ContextSpec& spec, Environment environment, std::string_view adapter) {
  Command command = {.id = RandomId(absl::StrCat(kKernelIdPrefix, spec.id, ":")),
                     .user = spec.user,
                     .working_directory = spec.working_directory,
                     .environment = std::move(environment),
                     .keep_input_open = true};
  std::string& source = command.environment[std::string(kKernelVariable)];
  if (spec.language == Language::kPython) {
    // -u also unbuffers what C code prints.
    command.argv = {kPython, "-u", "-c", kPythonLoader};
    source.assign(sandboxd_python_kernel_begin, sandboxd_python_kernel_end);
    command.environment[std::string(kAdapterVariable)] = adapter;
  } else {
    // Those checks would end Node when a cell is terminated inside a callback.
    command.argv = {kNode, "--no-force-async-hooks-checks", "-e", kNodeLoader};
    source.assign(sandboxd_node_kernel_begin, sandboxd_node_kernel_end);
  }
  // The directory is last, since a long argv is listed cut.
  command.argv.insert(command.argv.end(),
                      {"--", spec.fingerprint, spec.user, spec.working_directory});
  return command;
}

std::optional<ContextSpec> SpecOfKernel(const ExecInfo& info) {
  std::string_view id = info.id;
  if (!absl::ConsumePrefix(&id, kKernelIdPrefix)) return std::nullopt;
  const std::vector<std::string_view> parts = absl::StrSplit(id, ':');
  const std::vector<std::string> argv = AbridgeArgv(info.argv);
  const auto dashes = std::ranges::find(argv, "--");
  if (parts.size() != 2 || argv.end() - dashes != 4) return std::nullopt;
  return ContextSpec{.id = std::string(parts[0]),
                     .language = argv[0] == kPython ? Language::kPython : Language::kJavaScript,
                     .user = dashes[2],
                     .working_directory = dashes[3],
                     .fingerprint = dashes[1]};
}

Command Tombstone(std::string_view kernel_id) {
  return {.id = absl::StrCat(kernel_id, kTombstoneSuffix), .argv = {"/dev/null"}};
}

std::optional<std::string_view> KernelOfTombstone(std::string_view exec_id) {
  if (!absl::ConsumeSuffix(&exec_id, kTombstoneSuffix)) return std::nullopt;
  return exec_id;
}

Command EquivalentCommand(const ContextSpec& spec, std::string source) {
  const bool python = spec.language == Language::kPython;
  return {.argv = {python ? kPython : kNode, python ? "-c" : "-e", std::move(source)},
          .user = spec.user,
          .working_directory = spec.working_directory};
}

std::string_view RuntimeNeededBy(Language language) {
  return language == Language::kPython ? "python3 3.8 or later" : "node 18 or later";
}

}  // namespace sandboxd
