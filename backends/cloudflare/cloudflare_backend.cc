#include "backends/cloudflare/cloudflare_backend.h"

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "backends/cloudflare/bucket.h"
#include "backends/cloudflare/container.h"
#include "backends/cloudflare/exec_pipe.h"
#include "backends/cloudflare/snapshots.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/hosted_backend.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::cloudflare {
namespace {

// The id has no container, and the deployment has no room for another.
bool IsFull(const absl::Status& status) {
  return hosted::RefusalOf(status) == 503 &&
         absl::StrContains(status.message(), "instance limit reached");
}

// Returns whether the Worker blocks the container's network.
Task<absl::StatusOr<bool>> Boot(Container& container) {
  const absl::StatusOr<Json> reply = co_await container.Start();
  if (IsFull(reply.status())) co_return Error(Reason::kBackendFull, reply.status().message());
  CO_RETURN_IF_ERROR(reply);
  if (!FlagAt(*reply, "/running")) {
    co_return hosted::BadReply(container.config(), "the container does not run");
  }
  co_return FlagAt(*reply, "/blocks_network");
}

class CloudflareMachine : public hosted::Machine {
 public:
  CloudflareMachine(std::shared_ptr<Container> container, Snapshots& snapshots)
      : container_(std::move(container)), snapshots_(snapshots) {}

  std::string native_id() const override { return container_->id(); }
  bool started() const override { return true; }

  // To ask would start a container. One that was replaced shows in that it has no guest.
  Task<absl::StatusOr<hosted::Inspection>> Inspect() override { co_return hosted::Inspection(); }

  Task<absl::Status> Upload(std::string path, std::string_view bytes) override {
    return container_->PutFile(std::move(path), std::string(bytes));
  }

  Task<absl::StatusOr<std::string>> Download(std::string path) override {
    return container_->GetFile(std::move(path));
  }

  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string script) override {
    return RunWithPipe(container_, std::move(script));
  }

  Task<absl::StatusOr<std::string>> Snapshot(std::string name) override {
    return snapshots_.Take(*container_, std::move(name));
  }

 private:
  const std::shared_ptr<Container> container_;
  Snapshots& snapshots_;
};

class CloudflareProvider : public hosted::Provider {
 public:
  CloudflareProvider(hosted::Api api, Bucket bucket, uint64_t max_snapshot_bytes)
      : api_(std::move(api)), bucket_(std::move(bucket)), max_snapshot_bytes_(max_snapshot_bytes) {}

  void UseFolder(const std::filesystem::path& folder) override {
    snapshots_ = std::make_unique<Snapshots>(folder, max_snapshot_bytes_);
  }

  uint64_t SizeOf(const hosted::Asset& asset) const override { return Snapshots::SizeOf(asset); }

  // This only makes up an id.
  Task<absl::Status> CheckAccess(std::string /*owner*/) override {
    const Json nothing;
    CO_ASSIGN_OR_RETURN(const Json reply,
                        co_await api_.Post("/v1/sandbox", nothing, hosted::Repeat::kSafe));
    if (!TextAt(reply, "/id").empty()) co_return absl::OkStatus();
    co_return hosted::BadReply(api_.config(), "it is not that of a sandbox bridge");
  }

  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    const std::shared_ptr<Container> container = ContainerOf(NativeIdOf(order.name));
    CO_ASSIGN_OR_RETURN(const bool blocks_network, co_await Boot(*container));
    if (blocks_network == order.open_network) {
      co_return Error(Reason::kBackendUnavailable,
                      order.open_network
                          ? "the Worker blocks the network, so set the key blocks_network"
                          : "the key blocks_network is set, but the Worker leaves the network "
                            "open; deploy the one in deploy/cloudflare");
    }
    if (order.snapshot) {
      CO_RETURN_IF_ERROR(co_await snapshots_->Restore(*container, *order.snapshot));
    }
    CO_RETURN_IF_ERROR(co_await bucket_.Mount(*container, std::move(order.mounts)));
    co_return std::make_unique<CloudflareMachine>(container, *snapshots_);
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<CloudflareMachine>(ContainerOf(native_id), *snapshots_);
  }

  // The bridge takes any id of lowercase letters, so the daemon knows it before it asks.
  std::string NativeIdOf(const std::string& name) const override {
    std::string id;
    for (const unsigned char each : name) {
      id += static_cast<char>('a' + each / 16);
      id += static_cast<char>('a' + each % 16);
    }
    return id;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    const std::shared_ptr<Container> container = ContainerOf(native_id);
    const absl::Status deleted = co_await container->Delete();
    containers_.erase(native_id);
    // The bridge starts a container even in order to delete it.
    co_return IsFull(deleted) ? absl::OkStatus() : deleted;
  }

  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    const std::shared_ptr<Container> errand = ContainerOf(NativeIdOf(name));
    CO_RETURN_IF_ERROR(co_await WhileRunning(*errand, bucket_.MakeVolume(*errand, name)));
    co_return bucket_.name();
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    if (bucket_.name().empty()) {
      co_return Error(Reason::kBackendFailed, "a volume stays until the key bucket is set again");
    }
    const std::shared_ptr<Container> errand = ContainerOf(NativeIdOf(volume.name));
    const absl::Status deleted =
        co_await WhileRunning(*errand, bucket_.DeleteVolume(*errand, volume));
    // What kept it from being made would have each collection start a container in vain.
    const bool is_lasting =
        ReasonOf(deleted) == Reason::kCapabilityMissing ||
        (ReasonOf(deleted) == Reason::kBackendFailed && !hosted::IsInDoubt(deleted));
    co_return volume.native_id.empty() && is_lasting ? absl::OkStatus() : deleted;
  }

  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    return snapshots_->Delete(snapshot.name);
  }

 private:
  // Only a container can reach the bucket. Its id comes from the volume's name, so the collection
  // that follows a crash finds it again.
  Task<absl::Status> WhileRunning(Container& errand, Task<absl::Status> work) {
    absl::Status status = (co_await Boot(errand)).status();
    if (status.ok()) status = co_await work;
    status.Update(co_await Delete(errand.id()));
    co_return status;
  }

  std::shared_ptr<Container> ContainerOf(const std::string& id) {
    std::shared_ptr<Container>& container = containers_[id];
    if (!container) container = std::make_shared<Container>(api_, id);
    return container;
  }

  const hosted::Api api_;
  const Bucket bucket_;
  const uint64_t max_snapshot_bytes_;
  std::unique_ptr<Snapshots> snapshots_;
  std::map<std::string, std::shared_ptr<Container>> containers_;
};

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(
      const Secret key,
      config.RequireKey(table, "api_key", {"CLOUDFLARE_SANDBOX_API_KEY", "SANDBOX_API_KEY"}));
  ASSIGN_OR_RETURN(const bool blocks_network, table.GetBool("blocks_network", false));
  ASSIGN_OR_RETURN(Bucket bucket, Bucket::Read(table));
  ASSIGN_OR_RETURN(const uint64_t max_snapshot_bytes,
                   table.GetSize("max_snapshot_size", uint64_t{1} << 30U));
  Capabilities& capabilities = config.traits.capabilities;
  if (blocks_network) capabilities.insert(Capability::kNetworkIsolation);
  // An archive holds nothing else.
  const std::filesystem::path workspace = config.traits.workspace + "/";
  if (workspace.lexically_normal().native().starts_with("/workspace/")) {
    capabilities.insert(Capability::kSnapshots);
  }
  if (!bucket.name().empty()) {
    capabilities.insert({Capability::kVolumes, Capability::kReadOnlyVolumes,
                         Capability::kSharedVolumes, Capability::kSharedReadOnlyVolumes});
  }
  hosted::Api api(config);
  api.AddBearer(key);
  return std::make_unique<CloudflareProvider>(std::move(api), std::move(bucket),
                                              max_snapshot_bytes);
}

}  // namespace
}  // namespace sandboxd::cloudflare

namespace sandboxd {

BackendFactory CloudflareBackendFactory() {
  return hosted::HostedBackendFactory(
      {.kind = "cloudflare",
       .title = "Cloudflare",
       .url_variables = {"CLOUDFLARE_SANDBOX_WORKER_URL", "SANDBOX_WORKER_URL"},
       .tier = IsolationTier::kContainer,
       .expiry = hosted::Expiry::kNone,
       .can_list = false,
       .bulk_transfer = true,
       .staging_folder = cloudflare::kPipeFolder,
       .text_only = true,
       .max_write_bytes = size_t{2} << 20U,
       // The pipe's files are in /workspace, where a workload would tidy them away.
       .workspace = "/workspace/project",
       .upload_path = "/workspace/.sandboxd-upload"},
      cloudflare::Configure);
}

}  // namespace sandboxd
