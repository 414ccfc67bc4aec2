#include "daemon/storage/image_pulls.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/storage/permissions.h"
#include "daemon/telemetry/backend_operation.h"

namespace sandboxd {
namespace {

constexpr int kMaxImagesUnderWay = 64;
constexpr size_t kMaxImagesRunning = 4;
constexpr std::chrono::hours kLongestArrival{6};

}  // namespace

absl::StatusOr<std::shared_ptr<Pull>> ImagePulls::Start(const Caller& caller,
                                                        const RegisteredBackend& backend,
                                                        const ImageReference& reference) {
  const Asset image = {.tenant = caller.tenant,
                       .backend = backend.name,
                       .name = reference.ToString(),
                       .pulled = true};
  const Key key = {image.tenant, image.backend, image.name};
  if (const auto found = pulls_.find(key); found != pulls_.end()) return found->second;
  ASSIGN_OR_RETURN(AuditedAction action, Admit("image.pull", caller, image));
  absl::StatusOr<RegistryAccess> access =
      GrantRegistry(catalog_.settings().images, caller.tenant, reference.registry);
  if (!access.ok()) {
    action.Finish(access.status());
    return access.status();
  }
  ImageOrder order = OrderFor(image, reference);
  auto pull = std::make_shared<Pull>();
  pull->transfer = order.transfer;
  pulls_[key] = pull;
  Storage& storage = *backend.backend->storage();
  tasks_.Spawn(
      Finish(key, Keep(image,
                       ObserveBackend(backend.name, "pull_image",
                                      storage.PullImage(std::move(order), *std::move(access))),
                       std::move(action))));
  return pull;
}

Task<absl::StatusOr<AssetView>> ImagePulls::Import(const Caller& caller,
                                                   const RegisteredBackend& backend,
                                                   ImageReference reference,
                                                   Source<std::string> archive) {
  const Asset image = {.tenant = caller.tenant,
                       .backend = backend.name,
                       .name = reference.empty() ? "" : reference.ToString()};
  CO_ASSIGN_OR_RETURN(AuditedAction action, Admit("image.import", caller, image));
  Storage& storage = *backend.backend->storage();
  co_return co_await Keep(
      image,
      ObserveBackend(backend.name, "import_image",
                     storage.ImportImage(OrderFor(image, reference), std::move(archive))),
      std::move(action));
}

absl::StatusOr<AuditedAction> ImagePulls::Admit(std::string_view action, const Caller& caller,
                                                const Asset& image) {
  RETURN_IF_ERROR(catalog_.CheckRoom(image));
  if (const auto own = under_way_.find(image.tenant);
      own != under_way_.end() && own->second >= kMaxImagesUnderWay) {
    return Error(Reason::kLimitReached, "the tenant is already pulling or importing ",
                 kMaxImagesUnderWay, " images; retry later");
  }
  return AuditedAction::Begin(audit_, {.action = action,
                                       .caller = caller.name,
                                       .tenant = caller.tenant,
                                       .details = {{"name", image.name}, {"on", image.backend}}});
}

ImageOrder ImagePulls::OrderFor(const Asset& image, ImageReference reference) const {
  ImageOrder order = {.reference = std::move(reference),
                      .max_bytes = catalog_.settings().images.max_bytes};
  for (const auto& [age, own] : catalog_.All(AssetKind::kImage, image.tenant)) {
    if (own->backend == image.backend && own->contents) order.known.push_back(own->contents);
  }
  return order;
}

Task<absl::StatusOr<AssetView>> ImagePulls::Keep(Asset image,
                                                 Task<absl::StatusOr<NewImage>> arrival,
                                                 AuditedAction action) {
  ++under_way_[image.tenant];
  const absl::Cleanup leave = [&] {
    if (--under_way_[image.tenant] == 0) under_way_.erase(image.tenant);
    catalog_.CollectSoon();
  };
  const absl::StatusOr<NewImage> arrived = co_await InTurn(image.tenant, std::move(arrival));
  if (!arrived.ok()) {
    action.Finish(arrived.status());
    if (image.name.empty()) co_return arrived.status();
    co_return Error(ReasonOf(arrived.status()).value_or(Reason::kBackendFailed), image.name, ": ",
                    arrived.status().message());
  }
  image.name = arrived->reference.ToString();
  image.config_digest = arrived->config_digest;
  image.contents = arrived->contents;
  absl::StatusOr<AssetView> added = co_await catalog_.Add(image);
  action.Finish(added.status(), {{"name", image.name}, {"config_digest", image.config_digest}});
  co_return added;
}

// So that one tenant's slow registry holds up no other tenant.
Task<absl::StatusOr<NewImage>> ImagePulls::InTurn(const std::string& tenant,
                                                  Task<absl::StatusOr<NewImage>> arrival) {
  while (running_.count(tenant) >= kMaxImagesRunning) co_await turn_over_.Wait();
  const absl::Cleanup leave = [this, turn = running_.insert(tenant)] {
    running_.erase(turn);
    turn_over_.NotifyAll();
  };
  const auto arrived = co_await WithTimeout(kLongestArrival, std::move(arrival));
  co_return arrived.value_or(Error(Reason::kPullFailed, "it did not arrive within 6 hours"));
}

Task<> ImagePulls::Finish(Key key, Task<absl::StatusOr<AssetView>> work) {
  absl::StatusOr<AssetView> result = co_await work;
  const std::shared_ptr<Pull> pull = pulls_.extract(key).mapped();
  pull->result = std::move(result);
  pull->finished.NotifyAll();
}

}  // namespace sandboxd
