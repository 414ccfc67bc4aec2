#include "daemon/service/create/create_service.h"

#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/manifest/apply.h"
#include "daemon/service/create/manifest_messages.h"
#include "daemon/service/create/upload_relay.h"
#include "daemon/service/messages.h"
#include "daemon/service/rpc.h"
#include "daemon/service/sandbox_messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

class CreateService {
 public:
  CreateService(SandboxManager& sandboxes, ActionGate& gate) : sandboxes_(sandboxes), gate_(gate) {}

  Task<absl::StatusOr<v1::CreateSandboxResponse>> Create(const Caller& caller,
                                                         v1::CreateSandboxRequest request) {
    if (CountUploads(request.manifest()) > 0) {
      co_return InvalidField("manifest", "has uploaded entries; call CreateSandboxWithUploads");
    }
    const auto none = std::make_shared<UploadRelay>(0, tar_threads_);
    CO_ASSIGN_OR_RETURN(SandboxRequest read, Read(caller, std::move(request), none));
    CO_ASSIGN_OR_RETURN(const SandboxView made,
                        co_await sandboxes_.Create(caller, std::move(read)));
    v1::CreateSandboxResponse response;
    WriteSandbox(*made, *response.mutable_sandbox());
    co_return response;
  }

  Task<absl::StatusOr<v1::CreateSandboxWithUploadsResponse>> CreateWithUploads(
      const Caller& caller, Source<UploadMessage> messages) {
    CO_ASSIGN_OR_RETURN(std::optional<UploadMessage> first, co_await messages());
    if (!first || !first->has_create()) {
      co_return InvalidField("create", "must be set in the first message");
    }
    v1::CreateSandboxRequest request = std::move(*first->mutable_create());
    first->clear_create();
    const size_t count = CountUploads(request.manifest());
    const auto relay = std::make_shared<UploadRelay>(count, tar_threads_);
    CO_ASSIGN_OR_RETURN(SandboxRequest read, Read(caller, std::move(request), relay));

    const absl::Cleanup leave = [&] { relay->Cut(); };
    TaskGroup receiving;
    receiving.Spawn(relay->Receive(*std::move(first), std::move(messages)));
    if (count == 0) co_await receiving.Join();
    CO_RETURN_IF_ERROR(relay->failure());
    CO_ASSIGN_OR_RETURN(const SandboxView made,
                        co_await sandboxes_.Create(caller, std::move(read)));
    // If this joined an earlier attempt, its client is still sending, and reads no answer yet.
    relay->DropTheRest();
    co_await receiving.Join();
    v1::CreateSandboxWithUploadsResponse response;
    WriteSandbox(*made, *response.mutable_sandbox());
    co_return response;
  }

 private:
  absl::StatusOr<SandboxRequest> Read(const Caller& caller, v1::CreateSandboxRequest request,
                                      std::shared_ptr<Uploads> uploads) {
    ASSIGN_OR_RETURN(Manifest manifest, ReadManifest(request.manifest()));
    ASSIGN_OR_RETURN(SandboxRequest read, ReadSandboxRequest(std::move(request)));
    if (manifest.steps.empty() && manifest.environment.empty()) return read;
    Environment all = read.environment;
    for (const auto& [name, value] : all) manifest.environment.erase(name);
    all.insert(manifest.environment.begin(), manifest.environment.end());
    RETURN_IF_ERROR(CheckArgumentsAndEnvironment("", {}, "manifest.environment", all));
    read.preparation = PreparationFrom(std::move(manifest), std::move(uploads), caller, gate_);
    return read;
  }

  SandboxManager& sandboxes_;
  ActionGate& gate_;
  // Shared, since a preparation can outlive this service.
  const std::shared_ptr<TarThreads> tar_threads_ = std::make_shared<TarThreads>();
};

}  // namespace

void AddCreateService(Routes& routes, SandboxManager& sandboxes, ActionGate& gate) {
  auto& service = routes.Own<CreateService>(sandboxes, gate);
  routes.Add(service, &CreateService::Create, Access::kUser);
  routes.Add(service, &CreateService::CreateWithUploads, Access::kUser);
}

}  // namespace sandboxd
