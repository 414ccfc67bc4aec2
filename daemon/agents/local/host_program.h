#ifndef DAEMON_AGENTS_LOCAL_HOST_PROGRAM_H_
#define DAEMON_AGENTS_LOCAL_HOST_PROGRAM_H_

#include <filesystem>
#include <optional>
#include <string_view>

namespace sandboxd {

// A program of this host, and a folder with what it needs to run and nothing private.
struct HostProgram {
  std::filesystem::path folder;  // Without links.
  std::filesystem::path file;    // Relative to that.
};

// Looks for `name` in the folders of `path`, as a shell does. The folder is the node_modules that
// holds the program, or else its own if that has only compiled programs and links. Gives nothing if
// there is no such folder, or if the program is in /usr, which sandboxes see anyway.
std::optional<HostProgram> FindHostProgram(std::string_view name, std::string_view path);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_LOCAL_HOST_PROGRAM_H_
