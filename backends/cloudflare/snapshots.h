#ifndef BACKENDS_CLOUDFLARE_SNAPSHOTS_H_
#define BACKENDS_CLOUDFLARE_SNAPSHOTS_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/cloudflare/container.h"
#include "backends/hosted/provider.h"
#include "base/async/task.h"
#include "base/async/worker_pool.h"

namespace sandboxd::cloudflare {

// Tar archives of /workspace. Cloudflare keeps none, so each is a file in the daemon's state
// folder, and its native id is its size, such as "10240 bytes". Only a container ever unpacks one.
class Snapshots {
 public:
  Snapshots(std::filesystem::path folder, uint64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // Zero for a volume.
  static uint64_t SizeOf(const hosted::Asset& asset);

  // Returns the native id once the file is on the disk. After a failure, Delete removes the rest.
  Task<absl::StatusOr<std::string>> Take(Container& container, std::string name);

  // Into a container in which nothing has run yet.
  Task<absl::Status> Restore(Container& container, hosted::Asset snapshot);

  Task<absl::Status> Delete(const std::string& name);

 private:
  const std::filesystem::path folder_;
  const uint64_t max_bytes_;
  WorkerPool worker_{1};
};

}  // namespace sandboxd::cloudflare

#endif  // BACKENDS_CLOUDFLARE_SNAPSHOTS_H_
