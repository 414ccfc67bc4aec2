#ifndef CLIENTS_CLI_COMPLETION_SCRIPTS_H_
#define CLIENTS_CLI_COMPLETION_SCRIPTS_H_

#include <map>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): the names that BUILD.bazel gives them.
extern "C" const char sandboxd_bash_begin[], sandboxd_bash_end[];
extern "C" const char sandboxd_fish_begin[], sandboxd_fish_end[];
extern "C" const char sandboxd_zsh_begin[], sandboxd_zsh_end[];
// NOLINTEND(readability-identifier-naming)

namespace sandboxd::cli {

// The scripts of this folder, by their shell's name.
inline std::map<std::string_view, std::string_view> CompletionScripts() {
  return {{"bash", std::string_view(sandboxd_bash_begin, sandboxd_bash_end)},
          {"fish", std::string_view(sandboxd_fish_begin, sandboxd_fish_end)},
          {"zsh", std::string_view(sandboxd_zsh_begin, sandboxd_zsh_end)}};
}

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COMPLETION_SCRIPTS_H_
