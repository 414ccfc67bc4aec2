#ifndef BACKENDS_LINUX_ROOT_TEMPLATE_H_
#define BACKENDS_LINUX_ROOT_TEMPLATE_H_

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "backends/system/result.h"

namespace sandboxd {

inline constexpr std::array kSandboxDevices = {"null", "zero", "full", "random", "urandom", "tty"};

// The folder that sandboxes without an image get as their read-only root: mount points, links into
// /usr, and an /etc with made-up users and only what of the host's the programs in /usr need.
struct RootTemplate {
  std::string path;  // From a sandbox's folder.
  // Paths of the host that are bound, read-only, at the same place inside.
  std::vector<std::string> host_binds;
};

// Makes the template `name` in the backend's directory. It must stay while a sandbox uses it:
// removing a mount point takes the mount away in every namespace.
Result<RootTemplate> MakeRootTemplate(const std::filesystem::path& backend_directory,
                                      const std::string& name);

// Removes all templates but those in `used`.
Result<> RemoveRootTemplates(const std::filesystem::path& backend_directory,
                             const std::vector<std::string>& used);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_ROOT_TEMPLATE_H_
