#ifndef BACKENDS_MODAL_IMAGES_H_
#define BACKENDS_MODAL_IMAGES_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "backends/modal/control_plane.h"
#include "wire.pb.h"

namespace sandboxd::modal {

// Has Modal turn images of registries into its own.
class Images {
 public:
  Images(ControlPlane& control, std::string environment);

  // Modal's id for the image, once it is built. One that cannot be is kPullFailed.
  Task<absl::StatusOr<std::string>> IdOf(std::string app_id, std::string reference);

  // For when one of them may be gone.
  void Forget() { ids_.clear(); }

 private:
  Task<absl::StatusOr<wire::GenericResult>> AwaitBuild(const std::string& image_id);
  // Follows the build's log until Modal hangs up, which it does within a minute.
  Task<absl::StatusOr<wire::GenericResult>> Join(wire::ImageJoinStreamingRequest& request);

  ControlPlane& control_;
  const std::string environment_;
  std::string builder_version_;
  std::map<std::string, std::string> ids_;
};

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_IMAGES_H_
