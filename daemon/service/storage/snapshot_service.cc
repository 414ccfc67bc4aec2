#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/service/messages.h"
#include "daemon/service/sandbox_messages.h"
#include "daemon/service/storage/asset_pages.h"
#include "daemon/service/storage/storage_services.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/snapshot.pb.h"

namespace sandboxd {
namespace {

void WriteSnapshot(const Asset& snapshot, v1::Snapshot& message) {
  message.set_id(snapshot.id);
  message.set_name(snapshot.name);
  message.set_backend(snapshot.backend);
  message.mutable_labels()->insert(snapshot.labels.begin(), snapshot.labels.end());
  message.set_sandbox_id(snapshot.sandbox_id);
  message.set_image(snapshot.image);
  message.set_size_bytes(snapshot.size_bytes);
  WriteTime(snapshot.create_time, *message.mutable_create_time());
  message.set_skipped_total(snapshot.skipped_count);
}

template <typename Response>
Response WholeSnapshot(const Asset& snapshot) {
  Response response;
  WriteSnapshot(snapshot, *response.mutable_snapshot());
  for (const std::string& line : snapshot.skipped) response.mutable_snapshot()->add_skipped(line);
  return response;
}

class SnapshotService {
 public:
  SnapshotService(SandboxManager& sandboxes, Catalog& catalog)
      : sandboxes_(sandboxes), catalog_(catalog) {}

  Task<absl::StatusOr<v1::CreateSnapshotResponse>> Create(const Caller& caller,
                                                          v1::CreateSnapshotRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_RETURN_IF_ERROR(CheckRequestId(request.request_id()));
    Asset wanted = {.name = request.name(), .request = {.id = request.request_id()}};
    if (!wanted.name.empty()) CO_RETURN_IF_ERROR(CheckName("name", wanted.name));
    if (wanted.name.starts_with(kSnapshotIdPrefix)) {
      co_return InvalidField("name", "must not start with ", kSnapshotIdPrefix, ", as ids do");
    }
    CO_ASSIGN_OR_RETURN(wanted.labels, ReadLabels(request.labels()));
    request.clear_request_id();
    wanted.request.fingerprint = Fingerprint(request);
    CO_ASSIGN_OR_RETURN(
        const AssetView snapshot,
        co_await sandboxes_.Snapshot(caller, request.sandbox_id(), std::move(wanted)));
    co_return WholeSnapshot<v1::CreateSnapshotResponse>(*snapshot);
  }

  Task<absl::StatusOr<v1::GetSnapshotResponse>> Get(const Caller& caller,
                                                    v1::GetSnapshotRequest request) {
    CO_ASSIGN_OR_RETURN(const AssetView snapshot, Find(caller, request.snapshot_id()));
    if (snapshot) co_return WholeSnapshot<v1::GetSnapshotResponse>(*snapshot);
    co_return Error(Reason::kSnapshotNotFound, "there is no snapshot ",
                    Quoted(request.snapshot_id()));
  }

  Task<absl::StatusOr<v1::ListSnapshotsResponse>> List(const Caller& caller,
                                                       v1::ListSnapshotsRequest request) {
    CO_ASSIGN_OR_RETURN(const Labels labels, ReadLabels(request.labels()));
    const auto add = [](const Asset& snapshot, v1::ListSnapshotsResponse& response) {
      v1::Snapshot& message = *response.add_snapshots();
      WriteSnapshot(snapshot, message);
      return message.ByteSizeLong();
    };
    co_return ListAssets<v1::ListSnapshotsResponse>(catalog_, AssetKind::kSnapshot, caller, request,
                                                    labels, add);
  }

  Task<absl::StatusOr<v1::DeleteSnapshotResponse>> Delete(const Caller& caller,
                                                          v1::DeleteSnapshotRequest request) {
    CO_ASSIGN_OR_RETURN(const AssetView snapshot, Find(caller, request.snapshot_id()));
    co_return co_await DeleteAsset<v1::DeleteSnapshotResponse>(catalog_, caller, snapshot);
  }

 private:
  absl::StatusOr<AssetView> Find(const Caller& caller, const std::string& which) const {
    RETURN_IF_ERROR(CheckName("snapshot_id", which));
    return catalog_.Find(AssetKind::kSnapshot, caller.tenant, which);
  }

  SandboxManager& sandboxes_;
  Catalog& catalog_;
};

}  // namespace

void AddSnapshotService(Routes& routes, SandboxManager& sandboxes, Catalog& catalog) {
  auto& service = routes.Own<SnapshotService>(sandboxes, catalog);
  routes.Add(service, &SnapshotService::Create, Access::kUser);
  routes.Add(service, &SnapshotService::Get, Access::kUser);
  routes.Add(service, &SnapshotService::List, Access::kUser);
  routes.Add(service, &SnapshotService::Delete, Access::kUser);
}

}  // namespace sandboxd
