#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"
#include "daemon/service/messages.h"
#include "daemon/service/sandbox_messages.h"
#include "daemon/service/storage/asset_pages.h"
#include "daemon/service/storage/storage_services.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/volume.pb.h"

namespace sandboxd {
namespace {

void WriteVolume(const Asset& volume, v1::Volume& message) {
  message.set_name(volume.name);
  message.set_backend(volume.backend);
  message.mutable_labels()->insert(volume.labels.begin(), volume.labels.end());
  WriteTime(volume.create_time, *message.mutable_create_time());
  message.set_in_use(volume.users > 0);
}

class VolumeService {
 public:
  VolumeService(const SandboxManager& sandboxes, Catalog& catalog, AuditLog& audit)
      : sandboxes_(sandboxes), catalog_(catalog), audit_(audit) {}

  Task<absl::StatusOr<v1::CreateVolumeResponse>> Create(const Caller& caller,
                                                        v1::CreateVolumeRequest request) {
    CO_RETURN_IF_ERROR(CheckName("name", request.name()));
    CO_ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                        sandboxes_.BackendWith(Capability::kVolumes, caller, request.backend()));
    Asset wanted = {.kind = AssetKind::kVolume,
                    .tenant = caller.tenant,
                    .backend = backend->name,
                    .name = request.name()};
    CO_ASSIGN_OR_RETURN(wanted.labels, ReadLabels(request.labels()));
    absl::StatusOr<AssetView> volume = co_await Make(caller, *backend, wanted);
    if (ReasonOf(volume.status()) == Reason::kNameTaken) {
      const AssetView first = catalog_.Find(wanted.kind, wanted.tenant, wanted.name);
      if (first && first->backend == wanted.backend && first->labels == wanted.labels)
        volume = first;
    }
    CO_RETURN_IF_ERROR(volume);
    v1::CreateVolumeResponse response;
    WriteVolume(**volume, *response.mutable_volume());
    co_return response;
  }

  Task<absl::StatusOr<v1::ListVolumesResponse>> List(const Caller& caller,
                                                     v1::ListVolumesRequest request) {
    CO_ASSIGN_OR_RETURN(const Labels labels, ReadLabels(request.labels()));
    const auto add = [](const Asset& volume, v1::ListVolumesResponse& response) {
      v1::Volume& message = *response.add_volumes();
      WriteVolume(volume, message);
      return message.ByteSizeLong();
    };
    co_return ListAssets<v1::ListVolumesResponse>(catalog_, AssetKind::kVolume, caller, request,
                                                  labels, add);
  }

  Task<absl::StatusOr<v1::DeleteVolumeResponse>> Delete(const Caller& caller,
                                                        v1::DeleteVolumeRequest request) {
    CO_RETURN_IF_ERROR(CheckName("name", request.name()));
    const AssetView volume = catalog_.Find(AssetKind::kVolume, caller.tenant, request.name());
    co_return co_await DeleteAsset<v1::DeleteVolumeResponse>(catalog_, caller, volume);
  }

 private:
  Task<absl::StatusOr<AssetView>> Make(const Caller& caller, const RegisteredBackend& backend,
                                       Asset volume) {
    CO_RETURN_IF_ERROR(catalog_.CheckRoom(volume));
    const AuditRecord intent = {.action = "volume.create",
                                .caller = caller.name,
                                .tenant = caller.tenant,
                                .details = {{"name", volume.name}, {"on", volume.backend}}};
    CO_ASSIGN_OR_RETURN(AuditedAction action, AuditedAction::Begin(audit_, intent));
    const absl::Cleanup tidy = [this] { catalog_.CollectSoon(); };
    const absl::StatusOr<HeldContents> contents = co_await backend.backend->storage()->MakeVolume();
    absl::StatusOr<AssetView> made;
    if (contents.ok()) {
      volume.contents = *contents;
      made = co_await catalog_.Add(std::move(volume));
    } else {
      made = contents.status();
    }
    action.Finish(made.status());
    co_return made;
  }

  const SandboxManager& sandboxes_;
  Catalog& catalog_;
  AuditLog& audit_;
};

}  // namespace

void AddVolumeService(Routes& routes, const SandboxManager& sandboxes, Catalog& catalog,
                      AuditLog& audit) {
  auto& service = routes.Own<VolumeService>(sandboxes, catalog, audit);
  routes.Add(service, &VolumeService::Create, Access::kUser);
  routes.Add(service, &VolumeService::List, Access::kUser);
  routes.Add(service, &VolumeService::Delete, Access::kUser);
}

}  // namespace sandboxd
