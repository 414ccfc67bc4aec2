#include "backends/modal/modal_backend.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/hosted_backend.h"
#include "backends/modal/control_plane.h"
#include "backends/modal/definition.h"
#include "backends/modal/images.h"
#include "backends/modal/machine.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::modal {
namespace {

constexpr std::string_view kOwnerTag = "sandboxd-owner";
constexpr std::string_view kNameTag = "sandboxd-name";
constexpr std::chrono::seconds kPatienceForAnEnd{30};

void SetTag(wire::SandboxTag& tag, std::string_view name, std::string_view value) {
  tag.set_tag_name(name);
  tag.set_tag_value(value);
}

class ModalProvider final : public hosted::Provider {
 public:
  ModalProvider(const hosted::Config& config, Secret id, Secret secret, Options options)
      : options_(std::move(options)),
        control_(config, std::move(id), std::move(secret)),
        images_(control_, options_.environment) {}

  Task<absl::Status> CheckAccess(std::string /*owner*/) override {
    control_.ForgetSession();
    const absl::StatusOr<Service> service = co_await control_.Authenticated();
    co_return service.status();
  }

  // Modal tells a repeat by its idempotency key, and refuses a second sandbox of one name.
  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order order) override {
    wire::SandboxCreateRequest request;
    CO_ASSIGN_OR_RETURN(*request.mutable_definition(), Define(order, options_));
    CO_ASSIGN_OR_RETURN(*request.mutable_app_id(), co_await AppId());
    std::string image_id = order.snapshot ? order.snapshot->native_id : "";
    if (!order.snapshot) {
      const std::string reference = order.image.empty() ? options_.image : order.image;
      CO_ASSIGN_OR_RETURN(image_id, co_await images_.IdOf(request.app_id(), reference));
    }
    request.mutable_definition()->set_image_id(image_id);
    SetTag(*request.add_tags(), kOwnerTag, order.owner);
    SetTag(*request.add_tags(), kNameTag, order.name);

    wire::SandboxCreateV2Response made;
    const absl::Status status = co_await Submit(request, made);
    if (!status.ok()) {
      if (!MayPass(status)) ForgetIds();
      co_return status;
    }
    if (made.sandbox_id().empty()) co_return hosted::BadReply(control_.config(), "it has no id");
    std::set<std::string>& volumes = volumes_of_[made.sandbox_id()];
    for (const hosted::VolumeMount& mount : order.mounts) volumes.insert(mount.volume.native_id);
    auto machine = std::make_unique<ModalMachine>(control_, made.sandbox_id());
    CO_RETURN_IF_ERROR(machine->Adopt(made));
    co_return machine;
  }

  std::unique_ptr<hosted::Machine> Attach(std::string native_id) override {
    return std::make_unique<ModalMachine>(control_, std::move(native_id));
  }

  Task<absl::StatusOr<hosted::Page>> List(std::string owner, std::string cursor) override {
    wire::SandboxListPageRequest request;
    CO_ASSIGN_OR_RETURN(*request.mutable_app_id(), co_await AppId());
    SetTag(*request.add_tags(), kOwnerTag, owner);
    request.set_page_token(std::move(cursor));
    wire::SandboxListPageResponse reply;
    CO_RETURN_IF_ERROR(co_await control_.Call("SandboxListPage", request, reply));
    hosted::Page page;
    page.next = reply.next_page_token();
    for (const wire::SandboxListPageResponse::Entry& entry : reply.sandboxes()) {
      for (const wire::SandboxTag& tag : entry.sandbox().tags()) {
        if (tag.tag_name() != kNameTag) continue;
        page.sandboxes.emplace_back(tag.tag_value(), entry.sandbox().id());
      }
    }
    co_return page;
  }

  Task<absl::Status> Delete(std::string native_id) override {
    wire::SandboxRequest request;
    request.set_sandbox_id(native_id);
    wire::Empty reply;
    const std::string method = MethodFor(native_id, "SandboxTerminate");
    absl::Status status = co_await control_.Call(method, request, reply);
    if (status.ok()) status = co_await ShareVolumes(native_id);
    if (status.ok() || hosted::RefusalOf(status) == hosted::kNotFound) volumes_of_.erase(native_id);
    co_return status;
  }

  Task<absl::StatusOr<std::string>> MakeVolume(std::string name) override {
    return FindVolume(std::move(name), wire::OBJECT_CREATION_TYPE_CREATE_IF_MISSING);
  }

  Task<absl::Status> DeleteVolume(hosted::Asset volume) override {
    wire::VolumeDeleteRequest request;
    request.set_volume_id(volume.native_id);
    if (volume.native_id.empty()) {
      CO_ASSIGN_OR_RETURN(*request.mutable_volume_id(),
                          co_await FindVolume(volume.name, wire::OBJECT_CREATION_TYPE_UNSPECIFIED));
    }
    wire::Empty reply;
    co_return co_await control_.Call("VolumeDelete", request, reply);
  }

  Task<absl::Status> DeleteSnapshot(hosted::Asset snapshot) override {
    // Such an image has no name, and Modal lists none.
    if (snapshot.native_id.empty()) co_return absl::OkStatus();
    wire::ImageDeleteRequest request;
    request.set_image_id(snapshot.native_id);
    wire::Empty reply;
    co_return co_await control_.Call("ImageDelete", request, reply);
  }

 private:
  Task<absl::StatusOr<std::string>> AppId() {
    if (!app_id_.empty()) co_return app_id_;
    wire::AppGetOrCreateRequest request;
    request.set_app_name(options_.app);
    request.set_environment_name(options_.environment);
    request.set_object_creation_type(wire::OBJECT_CREATION_TYPE_CREATE_IF_MISSING);
    wire::AppGetOrCreateResponse reply;
    CO_RETURN_IF_ERROR(co_await control_.Call("AppGetOrCreate", request, reply));
    if (reply.app_id().empty()) co_return hosted::BadReply(control_.config(), "it has no app");
    co_return app_id_ = reply.app_id();
  }

  // Somebody may have stopped the app or deleted an image.
  void ForgetIds() {
    app_id_.clear();
    images_.Forget();
  }

  Task<absl::Status> Submit(const wire::SandboxCreateRequest& request,
                            wire::SandboxCreateV2Response& made) {
    if (!request.definition().resources().has_gpu_config()) {
      co_return co_await control_.Call("SandboxCreateV2", request, made);
    }
    wire::SandboxCreateResponse reply;
    CO_RETURN_IF_ERROR(co_await control_.Call("SandboxCreate", request, reply));
    made.set_sandbox_id(reply.sandbox_id());
    co_return absl::OkStatus();
  }

  // A sandbox commits its volumes as it ends, and others see that only once they have reloaded.
  Task<absl::Status> ShareVolumes(const std::string& ending) {
    std::set<std::string> volumes;
    if (const auto known = volumes_of_.find(ending); known != volumes_of_.end()) {
      if (known->second.empty()) co_return absl::OkStatus();
      volumes = known->second;
    }
    ModalMachine machine(control_, ending);
    const auto patience = std::chrono::floor<std::chrono::seconds>(control_.config().timeout / 2);
    CO_ASSIGN_OR_RETURN(const wire::GenericResult result,
                        co_await machine.Wait(std::min(patience, kPatienceForAnEnd)));
    if (result.status() == wire::GenericResult::GENERIC_STATUS_UNSPECIFIED) {
      co_return Error(Reason::kBackendUnavailable, "Modal has not ended the sandbox yet");
    }
    std::vector<std::string> sharers;
    for (const auto& [id, mounted] : volumes_of_) {
      if (id != ending && std::ranges::find_first_of(mounted, volumes) != mounted.end()) {
        sharers.push_back(id);
      }
    }
    for (const std::string& id : sharers) {
      ModalMachine sharer(control_, id);
      const absl::Status reloaded = co_await sharer.ReloadVolumes();
      if (!reloaded.ok()) LogStaleVolumes(id, reloaded);
    }
    co_return absl::OkStatus();
  }

  static void LogStaleVolumes(const std::string& id, const absl::Status& why) {
    Log(LogLevel::kWarning, "a sandbox's volumes were not reloaded",
        {{"native_id", id}, {"error", why.message()}});
  }

  Task<absl::StatusOr<std::string>> FindVolume(std::string name, wire::ObjectCreationType how) {
    wire::VolumeGetOrCreateRequest request;
    request.set_deployment_name(std::move(name));
    request.set_environment_name(options_.environment);
    request.set_object_creation_type(how);
    wire::VolumeGetOrCreateResponse reply;
    CO_RETURN_IF_ERROR(co_await control_.Call("VolumeGetOrCreate", request, reply));
    if (reply.volume_id().empty()) co_return hosted::BadReply(control_.config(), "it has no id");
    co_return reply.volume_id();
  }

  const Options options_;
  ControlPlane control_;
  Images images_;
  std::string app_id_;
  // For each sandbox that this process has made.
  std::map<std::string, std::set<std::string>> volumes_of_;
};

absl::StatusOr<std::string> GetWord(Settings& table, std::string_view key, std::string fallback) {
  ASSIGN_OR_RETURN(std::string word, table.GetString(key, std::move(fallback)));
  if (!word.empty() && std::ranges::all_of(word, absl::ascii_isgraph)) return word;
  return table.Invalid(key, "must be one word");
}

absl::StatusOr<std::unique_ptr<hosted::Provider>> Configure(Settings& table,
                                                            hosted::Config& config) {
  ASSIGN_OR_RETURN(Secret id, config.RequireKey(table, "token_id", {"MODAL_TOKEN_ID"}));
  ASSIGN_OR_RETURN(Secret secret, config.RequireKey(table, "token_secret", {"MODAL_TOKEN_SECRET"}));
  Options options;
  ASSIGN_OR_RETURN(options.environment,
                   hosted::Config::OptionalText(table, "environment", {"MODAL_ENVIRONMENT"}));
  ASSIGN_OR_RETURN(options.region, table.GetString("region", ""));
  ASSIGN_OR_RETURN(options.app, GetWord(table, "app", "sandboxd"));
  ASSIGN_OR_RETURN(options.image, GetWord(table, "image", "python:3.13-slim"));
  ASSIGN_OR_RETURN(options.gpu, GetWord(table, "gpu", "any"));
  constexpr std::array<std::string_view, 2> kRuntimes = {"gvisor", "vm"};
  ASSIGN_OR_RETURN(const size_t runtime, table.GetChoice("runtime", 0, kRuntimes));
  options.runtime = kRuntimes.at(runtime);
  if (options.runtime == "vm") config.traits.tier = IsolationTier::kMicroVm;
  return std::make_unique<ModalProvider>(config, std::move(id), std::move(secret),
                                         std::move(options));
}

}  // namespace
}  // namespace sandboxd::modal

namespace sandboxd {

BackendFactory ModalBackendFactory() {
  using enum Capability;
  return hosted::HostedBackendFactory(
      {.kind = "modal",
       .title = "Modal",
       .url = "https://api.modal.com",
       .url_variables = {"MODAL_SERVER_URL"},
       .domains = {"modal.com", "modal2.com", "modal.host"},
       .tier = IsolationTier::kGvisor,
       .capabilities = {kNetworkIsolation, kMultipleUsers, kCpuLimit, kMemoryLimit, kGpus, kImages,
                        kSnapshots, kVolumes, kFullSnapshots, kReadOnlyVolumes, kSharedVolumes,
                        kSharedReadOnlyVolumes, kVolumesAtAnyPath},
       .native_options = {"cloud", "gpu", "region"},
       .expiry = hosted::Expiry::kFixed,
       .has_firewall = true,
       .bulk_transfer = true,
       .prefers_proxy = true},
      modal::Configure);
}

}  // namespace sandboxd
