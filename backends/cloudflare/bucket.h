#ifndef BACKENDS_CLOUDFLARE_BUCKET_H_
#define BACKENDS_CLOUDFLARE_BUCKET_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/cloudflare/container.h"
#include "backends/hosted/provider.h"
#include "base/async/task.h"
#include "daemon/core/settings.h"

namespace sandboxd::cloudflare {

// Volumes, as folders at the top of a bucket that speaks S3. A volume's native id is its bucket's
// name. The bucket's key is a secret of the Worker's, which signs each request: neither the daemon
// nor a container has it.
class Bucket {
 public:
  static absl::StatusOr<Bucket> Read(Settings& table);

  // Empty if the config names none.
  const std::string& name() const { return name_; }

  // Gives each volume to a container in which nothing has run yet.
  Task<absl::Status> Mount(Container& container, std::vector<hosted::VolumeMount> mounts) const;

  // These give all of the bucket to `errand`, a container in which nothing else ever runs.
  Task<absl::Status> MakeVolume(Container& errand, const std::string& volume) const;
  Task<absl::Status> DeleteVolume(Container& errand, const hosted::Asset& volume) const;

 private:
  Task<absl::Status> RunAtTop(Container& errand, std::string bucket, std::string task,
                              std::string script) const;

  std::string name_;
  std::string endpoint_;
};

}  // namespace sandboxd::cloudflare

#endif  // BACKENDS_CLOUDFLARE_BUCKET_H_
