// admin.proto says what the fields mean.

#ifndef DAEMON_CORE_TENANT_H_
#define DAEMON_CORE_TENANT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "daemon/core/sandbox_values.h"

namespace sandboxd {

inline constexpr std::string_view kEveryBackend = "*";

// As a bound, zero means none.
struct Quota {
  uint32_t sandboxes = 0;
  double cpus = 0;
  uint64_t memory_bytes = 0;
  uint64_t disk_bytes = 0;
};

struct Tenant {
  std::string name;
  Quota quota;
  std::set<std::string> backends;
  std::set<std::string> secrets;
  std::optional<IsolationTier> minimum_tier;
  bool allow_native = false;
  bool defined_in_config = false;
  // Older events are those of an earlier tenant with this name.
  std::chrono::system_clock::time_point create_time;
};

class TenantDirectory {
 public:
  virtual ~TenantDirectory() = default;

  // Null if there is none, or it is being deleted. Valid until the caller next waits.
  virtual const Tenant* Find(std::string_view name) const = 0;

  virtual bool HasSeveral() const { return false; }

  // Whether a tenant that holds `held` of something that all tenants draw on may take one of the
  // `free` that are left. Among several, it holds at most three for each that it leaves free.
  bool IsWithinShare(size_t held, size_t free) const {
    return held == 0 || held < 3 * (free - 1) || !HasSeveral();
  }
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_TENANT_H_
