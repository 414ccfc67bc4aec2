// The port of a backend that keeps images, snapshots or volumes. It holds their contents; the
// daemon holds their names and owners.

#ifndef DAEMON_CORE_STORAGE_H_
#define DAEMON_CORE_STORAGE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/image_reference.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/core/secret.h"
#include "daemon/core/stream.h"

namespace sandboxd {

class StorageArchiver;

// The contents of an image, a snapshot or a volume. Storage::Collect spares them while this lives.
class Contents {
 public:
  virtual ~Contents() = default;

  // What Storage::Open and Backend::Create need, in a versioned form that only the backend reads.
  virtual std::string Handle() const = 0;
  virtual uint64_t size_bytes() const = 0;
};

using HeldContents = std::shared_ptr<const Contents>;

// How one tenant may reach one registry.
struct RegistryAccess {
  std::string username;
  Secret password;
  bool plain_http = false;
  std::string extra_roots;  // PEM.
  std::string proxy;        // A URL, or empty.
  // Asked, on any thread, about each IP address before it is dialled.
  std::function<bool(std::string_view)> may_dial;
};

// Shared with whatever thread does the work.
struct Transfer {
  std::atomic<uint64_t> done_bytes = 0;
  std::atomic<uint64_t> total_bytes = 0;
  std::atomic<bool> cancelled = false;
};

struct ImageOrder {
  // What to pull, or which of an archive's images to take. For that it may be empty.
  ImageReference reference;
  uint64_t max_bytes = 0;
  // The tenant's own images. A layer of any other must arrive anew, as proof that it may be had.
  std::vector<HeldContents> known;
  std::shared_ptr<Transfer> transfer = std::make_shared<Transfer>();
};

struct NewImage {
  HeldContents contents;
  ImageReference reference;
  std::string config_digest;
};

struct NewSnapshot {
  HeldContents contents;
  std::vector<std::string> skipped;  // The first few, for people.
  uint64_t skipped_count = 0;
};

// Each call is made only if the backend has declared its capability. What one returns is on the
// disk.
class Storage {
 public:
  virtual ~Storage() = default;

  // Fails only for a handle that it cannot read.
  virtual absl::StatusOr<HeldContents> Open(std::string_view handle) = 0;

  virtual Task<absl::StatusOr<NewImage>> PullImage(ImageOrder order, RegistryAccess access) = 0;
  virtual Task<absl::StatusOr<NewImage>> ImportImage(ImageOrder order,
                                                     Source<std::string> archive) = 0;

  // Leaves the sandbox as paused or running as it was. Only Backend::Destroy may overlap with it,
  // and then the result is not used.
  virtual Task<absl::StatusOr<NewSnapshot>> Snapshot(std::string id, SandboxSpec spec) = 0;

  virtual Task<absl::StatusOr<HeldContents>> MakeVolume() = 0;

  // Removes all that is not held as it starts. The daemon first opens every handle that it knows.
  virtual Task<absl::Status> Collect() = 0;

  // For backups. Null if the contents are not in the state folder, but with an engine or a
  // provider.
  virtual StorageArchiver* archiver() { return nullptr; }
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_STORAGE_H_
