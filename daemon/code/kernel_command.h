// Kernels as commands. The daemon stores nothing of a context: all that it must know after a
// restart is in the command's id and arguments, which the sandbox keeps and a cell cannot change.
//
// The ids hold a colon, so no caller can name them, and none can write to a kernel past the rules.

#ifndef DAEMON_CODE_KERNEL_COMMAND_H_
#define DAEMON_CODE_KERNEL_COMMAND_H_

#include <optional>
#include <string>
#include <string_view>

#include "daemon/code/code_values.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

// These carry the kernel's source and Sandbox::InterpreterAdapter, and are gone before the first
// cell.
inline constexpr std::string_view kKernelVariable = "SANDBOXD_KERNEL";
inline constexpr std::string_view kAdapterVariable = "SANDBOXD_KERNEL_ADAPTER";

// With a new id each time, since the sandbox remembers finished commands.
Command KernelCommand(const ContextSpec& spec, Environment environment, std::string_view adapter);

// Empty if the command is no kernel of this protocol.
std::optional<ContextSpec> SpecOfKernel(const ExecInfo& info);

// Runs nothing. That the sandbox knows it says that the kernel was deleted.
Command Tombstone(std::string_view kernel_id);
std::optional<std::string_view> KernelOfTombstone(std::string_view exec_id);

// What rules judge in place of running `source` in the context.
Command EquivalentCommand(const ContextSpec& spec, std::string source);

// Such as "python3 3.8 or later".
std::string_view RuntimeNeededBy(Language language);

}  // namespace sandboxd

#endif  // DAEMON_CODE_KERNEL_COMMAND_H_
