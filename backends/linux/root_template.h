#ifndef BACKENDS_LINUX_ROOT_TEMPLATE_H_
#define BACKENDS_LINUX_ROOT_TEMPLATE_H_

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "backends/system/result.h"

namespace sandboxd {

inline constexpr std::array kSandboxDevices = {"null", "zero", "full", "random", "urandom", "tty"};
// From the backend's directory.
inline constexpr const char* kRootsFolder = "roots";
inline constexpr const char* kWorkspace = "/workspace";
inline constexpr const char* kSandboxUser = "user";
inline constexpr const char* kTrustDirectory = "/run/trust";

struct NamedText {
  const char* path;
  const char* text;
};

// Every sandbox gets these, also in place of its image's.
inline constexpr std::array kNetworkFiles = {
    NamedText{"etc/hostname", "sandbox\n"},
    NamedText{"etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 sandbox\n"},
    NamedText{"etc/resolv.conf", "nameserver 127.0.0.1\n"},
};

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

// The templates of earlier daemons. Each goes with the last sandbox that uses it. Thread-safe.
class OldRootTemplates {
 public:
  explicit OldRootTemplates(const std::filesystem::path& backend_directory);

  // Takes the name of each sandbox's template, and removes all others.
  Result<> KeepOnly(std::map<std::string, std::string> by_sandbox);
  Result<> Release(const std::string& sandbox);

 private:
  std::filesystem::path directory_;
  absl::Mutex mutex_;
  std::map<std::string, std::string> by_sandbox_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, size_t> users_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_ROOT_TEMPLATE_H_
