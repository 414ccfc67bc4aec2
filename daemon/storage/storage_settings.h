// The config's keys on images, registries, snapshots, volumes and mounts. docs/images.md and
// docs/workspaces.md say what they mean.

#ifndef DAEMON_STORAGE_STORAGE_SETTINGS_H_
#define DAEMON_STORAGE_STORAGE_SETTINGS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/config_table.h"

namespace sandboxd {

struct RegistrySettings {
  std::vector<std::string> tenants;
  std::string username;
  std::filesystem::path password_file;
  std::string password_variable;
  bool plain_http = false;
};

struct ImageSettings {
  uint64_t max_bytes = uint64_t{128} << 30U;
  uint64_t cache_bytes = uint64_t{64} << 30U;  // For all tenants. Zero for no bound.
  bool unlisted_registries = true;
  std::string proxy;
  std::string extra_roots;                             // PEM.
  std::map<std::string, RegistrySettings> registries;  // By HOST[:PORT].
};

struct MountRoot {
  std::filesystem::path path;  // Without links.
  bool writable = false;
  std::vector<std::string> tenants;
};

// The bounds are for each tenant.
struct StorageSettings {
  uint32_t max_images = 1000;
  uint32_t max_snapshots = 10'000;
  uint32_t max_volumes = 1000;
  uint64_t max_bytes = 0;
  uint64_t max_snapshot_bytes = uint64_t{256} << 30U;  // For one.
  ImageSettings images;
  std::vector<MountRoot> mount_roots;
};

// No root of mounts may hold any of `private_paths`, or lie in one.
absl::StatusOr<StorageSettings> ReadStorageSettings(
    ConfigTable& top, std::vector<std::filesystem::path> private_paths);

// Whether a list of `tenants` from the config includes this one.
bool ListsTenant(const std::vector<std::string>& tenants, const std::string& tenant);

// Whether `path` is `folder`, or lies in it. Both are absolute and normal.
bool LiesWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace sandboxd

#endif  // DAEMON_STORAGE_STORAGE_SETTINGS_H_
