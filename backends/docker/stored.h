#ifndef BACKENDS_DOCKER_STORED_H_
#define BACKENDS_DOCKER_STORED_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "backends/images/image_documents.h"
#include "backends/json/json.h"
#include "daemon/core/storage.h"

namespace sandboxd::docker {

// Keeps the image or volume with this id from being collected, for as long as it lives.
using Hold = std::shared_ptr<const std::string>;

class Holds {
 public:
  Hold Take(const std::string& id);
  Hold TakeNew();
  bool Has(const std::string& id) const;
  std::set<std::string> All();

 private:
  std::map<std::string, std::weak_ptr<const std::string>> holds_;
};

// An image, a snapshot or a volume in the engine.
struct Stored : Contents {
  static absl::StatusOr<Stored> FromHandle(std::string_view handle, Holds& holds);
  // One of the engine's own images, from what /images/NAME/json says of it.
  static absl::StatusOr<Stored> Borrowed(const Json& image);

  std::string Handle() const override;
  uint64_t size_bytes() const override { return bytes; }

  Hold hold;         // Null if it is not this backend's to remove.
  std::string name;  // What the engine calls it.
  uint64_t bytes = 0;
  std::string config_digest;
  ImageDefaults defaults;
};

}  // namespace sandboxd::docker

#endif  // BACKENDS_DOCKER_STORED_H_
