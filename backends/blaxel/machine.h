#ifndef BACKENDS_BLAXEL_MACHINE_H_
#define BACKENDS_BLAXEL_MACHINE_H_

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "backends/hosted/api.h"
#include "backends/hosted/provider.h"

namespace sandboxd::blaxel {

// Blaxel passes on 80 KB of a command's output a second and copies it to its logs, so the guest is
// dialled through this port. Only root can listen on it.
inline constexpr int kLinkPort = 947;

inline constexpr const char* kOwnerLabel = "sandboxd-owner";

// As `runtime.ttl` takes it, which has a minimum.
std::string TtlText(std::chrono::seconds age);

std::string SandboxTarget(std::string_view name);

class BlaxelMachine final : public hosted::Machine {
 public:
  // `made` is the reply to its create, or null.
  BlaxelMachine(const hosted::Api& control, std::string name, const Json& made);

  std::string native_id() const override { return name_; }
  bool started() const override { return started_; }
  Task<absl::StatusOr<hosted::Inspection>> Inspect() override;
  Task<absl::Status> Upload(std::string path, std::string_view bytes) override;
  Task<absl::StatusOr<std::string>> Download(std::string path) override;
  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override;
  Task<absl::Status> SetExpiry(std::chrono::seconds remaining) override;
  Task<absl::Status> Pause() override;
  Task<absl::Status> Resume(std::chrono::seconds lifetime) override;

 private:
  Task<absl::StatusOr<Json>> Describe();
  Task<absl::StatusOr<hosted::Api>> DataPlane();
  Task<absl::Status> KeepAwake();

  const hosted::Api& control_;
  const std::string name_;
  const bool started_;
  std::string url_;
  bool is_blocked_;
  std::string preamble_;  // Of each script.
  absl::StatusOr<hosted::Api> data_;
  bool is_kept_awake_ = false;
};

}  // namespace sandboxd::blaxel

#endif  // BACKENDS_BLAXEL_MACHINE_H_
