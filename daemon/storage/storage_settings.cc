#include "daemon/storage/storage_settings.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/caller.h"
#include "daemon/core/image_reference.h"

namespace sandboxd {
namespace {

absl::StatusOr<std::vector<std::string>> ReadTenantList(ConfigTable& table) {
  ASSIGN_OR_RETURN(std::vector<std::string> tenants,
                   table.GetStrings("tenants", {std::string(kDefaultTenant)}));
  for (const std::string& tenant : tenants) {
    if (tenant != "*" && absl::StrContains(tenant, '*')) {
      return table.Invalid("tenants", "must be whole names, or \"*\" for every tenant");
    }
  }
  return tenants;
}

absl::StatusOr<RegistrySettings> ReadRegistry(ConfigTable& table) {
  if (table.Has("password")) {
    return table.Invalid("password",
                         "cannot stand in the config; use password_file or password_env");
  }
  RegistrySettings registry;
  ASSIGN_OR_RETURN(registry.tenants, ReadTenantList(table));
  ASSIGN_OR_RETURN(registry.plain_http, table.GetBool("plain_http", false));
  ASSIGN_OR_RETURN(registry.username, table.GetString("username", ""));
  ASSIGN_OR_RETURN(registry.password_file,
                   table.GetPath("password_file", "", std::filesystem::path()));
  ASSIGN_OR_RETURN(registry.password_variable, table.GetString("password_env", ""));
  if (absl::StrContains(registry.username, ':')) return table.Invalid("username", "has a colon");
  const int passwords = !registry.password_file.empty() + !registry.password_variable.empty();
  if (passwords == (registry.username.empty() ? 0 : 1)) return registry;
  return table.Invalid("",
                       "credentials are a username, with one of password_file and password_env");
}

absl::StatusOr<ImageSettings> ReadImageSettings(ConfigTable& top) {
  ImageSettings settings;
  ConfigTable& images = top.Table("images");
  ASSIGN_OR_RETURN(settings.max_bytes, images.GetSize("max_size", settings.max_bytes));
  if (settings.max_bytes == 0) return images.Invalid("max_size", "must be more than 0");
  ASSIGN_OR_RETURN(settings.cache_bytes, images.GetSize("cache_size", settings.cache_bytes));
  ASSIGN_OR_RETURN(settings.unlisted_registries, images.GetBool("unlisted_registries", true));
  ASSIGN_OR_RETURN(settings.proxy, images.GetString("proxy", ""));
  if (!settings.proxy.empty() && (!settings.proxy.starts_with("http://") ||
                                  NormalRegistry(settings.proxy.substr(7)).empty())) {
    return images.Invalid("proxy", "must have the form \"http://HOST:PORT\"");
  }
  ConfigTable& registries = top.Table("registries");
  for (const std::string& key : registries.Keys()) {
    ConfigTable& table = registries.Table(key);
    const std::string host = NormalRegistry(key);
    if (host.find_first_of(".:") == std::string::npos && host != "localhost") {
      return table.Invalid("",
                           "must be HOST or HOST:PORT in quotes, as in [registries.\"ghcr.io\"]");
    }
    if (settings.registries.contains(host)) return table.Invalid("", "is listed twice");
    ASSIGN_OR_RETURN(settings.registries[host], ReadRegistry(table));
  }
  return settings;
}

absl::StatusOr<MountRoot> ReadMountRoot(ConfigTable& table,
                                        const std::vector<std::filesystem::path>& private_paths) {
  MountRoot root;
  ASSIGN_OR_RETURN(const std::filesystem::path written,
                   table.GetPath("path", "", std::filesystem::path()));
  std::error_code error;
  root.path = std::filesystem::canonical(written, error);
  if (error || !std::filesystem::is_directory(root.path, error)) {
    return table.Invalid("path", "must be a folder that exists");
  }
  for (const std::filesystem::path& path : private_paths) {
    const std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
    if (LiesWithin(real, root.path) || LiesWithin(root.path, real)) {
      return table.Invalid("path", absl::StrCat("would show sandboxes ", Quoted(path.native()),
                                                "; choose a narrower folder"));
    }
  }
  ASSIGN_OR_RETURN(root.writable, table.GetBool("writable", false));
  ASSIGN_OR_RETURN(root.tenants, ReadTenantList(table));
  return root;
}

}  // namespace

absl::StatusOr<StorageSettings> ReadStorageSettings(
    ConfigTable& top, std::vector<std::filesystem::path> private_paths) {
  StorageSettings settings;
  ConfigTable& storage = top.Table("storage");
  for (const auto& [key, bound] : {std::pair{"images", &settings.max_images},
                                   {"snapshots", &settings.max_snapshots},
                                   {"volumes", &settings.max_volumes}}) {
    ASSIGN_OR_RETURN(*bound, storage.GetInteger(key, *bound, 0, 100'000));
  }
  ASSIGN_OR_RETURN(settings.max_bytes, storage.GetSize("size", settings.max_bytes));
  ASSIGN_OR_RETURN(settings.max_snapshot_bytes,
                   storage.GetSize("snapshot_size", settings.max_snapshot_bytes));
  if (settings.max_snapshot_bytes == 0) {
    return storage.Invalid("snapshot_size", "must be more than 0");
  }
  ASSIGN_OR_RETURN(settings.images, ReadImageSettings(top));
  private_paths.insert(private_paths.end(), {"/proc", "/sys"});
  for (const auto& [host, registry] : settings.images.registries) {
    if (!registry.password_file.empty()) private_paths.push_back(registry.password_file);
  }
  ASSIGN_OR_RETURN(const std::vector<ConfigTable*> roots, top.Tables("mount_roots"));
  for (ConfigTable* const table : roots) {
    ASSIGN_OR_RETURN(settings.mount_roots.emplace_back(), ReadMountRoot(*table, private_paths));
  }
  return settings;
}

bool ListsTenant(const std::vector<std::string>& tenants, const std::string& tenant) {
  return std::ranges::any_of(tenants,
                             [&](const auto& name) { return name == tenant || name == "*"; });
}

bool LiesWithin(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace sandboxd
