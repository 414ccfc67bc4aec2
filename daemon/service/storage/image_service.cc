#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/service/messages.h"
#include "daemon/service/storage/asset_pages.h"
#include "daemon/service/storage/storage_services.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/image.pb.h"

namespace sandboxd {
namespace {

constexpr std::chrono::milliseconds kProgressPeriod{200};

void WriteImage(const Asset& image, v1::Image& message) {
  message.set_reference(image.name);
  message.set_backend(image.backend);
  message.set_config_digest(image.config_digest);
  message.set_size_bytes(image.size_bytes);
  WriteTime(image.create_time, *message.mutable_create_time());
  message.set_in_use(image.users > 0);
}

// The data of an import's messages.
struct ImportedBytes {
  Task<absl::StatusOr<std::optional<std::string>>> Next() {
    if (!pending) {
      if (finished) co_return std::nullopt;
      CO_ASSIGN_OR_RETURN(pending, co_await messages());
      if (!pending) co_return InvalidField("finish", "must be set in the last message");
    }
    CO_RETURN_IF_ERROR(CheckData("data", pending->data()));
    finished = pending->finish();
    std::string data = std::move(*pending->mutable_data());
    pending.reset();
    co_return data;
  }

  Source<v1::ImportImageRequest> messages;
  std::optional<v1::ImportImageRequest> pending;
  bool finished = false;
};

class ImageService {
 public:
  ImageService(const SandboxManager& sandboxes, Catalog& catalog, ImagePulls& pulls)
      : sandboxes_(sandboxes), catalog_(catalog), pulls_(pulls) {}

  Task<absl::Status> PullImage(const Caller& caller, v1::PullImageRequest request,
                               Sink<v1::PullImageResponse> reply) {
    CO_ASSIGN_OR_RETURN(const ImageReference reference, ImageReference::Parse(request.reference()));
    CO_ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                        sandboxes_.BackendWith(Capability::kImages, caller, request.backend()));
    CO_ASSIGN_OR_RETURN(const std::shared_ptr<Pull> pull,
                        pulls_.Start(caller, *backend, reference));
    for (bool is_last = false; !is_last;) {
      const auto image = co_await WithTimeout(kProgressPeriod, pull->Await());
      v1::PullImageResponse response;
      response.set_done_bytes(pull->transfer->done_bytes);
      response.set_total_bytes(pull->transfer->total_bytes);
      is_last = image.has_value();
      if (is_last) {
        CO_RETURN_IF_ERROR(image->status());
        WriteImage(***image, *response.mutable_image());
      }
      CO_RETURN_IF_ERROR(co_await reply(std::move(response)));
    }
    co_return absl::OkStatus();
  }

  Task<absl::StatusOr<v1::ImportImageResponse>> Import(const Caller& caller,
                                                       Source<v1::ImportImageRequest> messages) {
    ImportedBytes bytes = {std::move(messages)};
    CO_ASSIGN_OR_RETURN(bytes.pending, co_await bytes.messages());
    if (!bytes.pending) co_return InvalidField("data", "must be sent");
    ImageReference reference;
    if (!bytes.pending->reference().empty()) {
      CO_ASSIGN_OR_RETURN(reference, ImageReference::Parse(bytes.pending->reference()));
    }
    CO_ASSIGN_OR_RETURN(
        const RegisteredBackend* const backend,
        sandboxes_.BackendWith(Capability::kImageImport, caller, bytes.pending->backend()));
    const Source<std::string> archive = [&bytes] { return bytes.Next(); };
    CO_ASSIGN_OR_RETURN(const AssetView image,
                        co_await pulls_.Import(caller, *backend, reference, archive));
    v1::ImportImageResponse response;
    WriteImage(*image, *response.mutable_image());
    co_return response;
  }

  Task<absl::StatusOr<v1::GetImageResponse>> Get(const Caller& caller,
                                                 v1::GetImageRequest request) {
    CO_ASSIGN_OR_RETURN(const AssetView image, Find(caller, request));
    if (!image)
      co_return Error(Reason::kImageNotFound, "there is no image ", Quoted(request.reference()));
    v1::GetImageResponse response;
    WriteImage(*image, *response.mutable_image());
    co_return response;
  }

  Task<absl::StatusOr<v1::ListImagesResponse>> List(const Caller& caller,
                                                    v1::ListImagesRequest request) {
    const auto add = [](const Asset& image, v1::ListImagesResponse& response) {
      v1::Image& message = *response.add_images();
      WriteImage(image, message);
      return message.ByteSizeLong();
    };
    co_return ListAssets<v1::ListImagesResponse>(catalog_, AssetKind::kImage, caller, request, {},
                                                 add);
  }

  Task<absl::StatusOr<v1::DeleteImageResponse>> Delete(const Caller& caller,
                                                       v1::DeleteImageRequest request) {
    CO_ASSIGN_OR_RETURN(const AssetView image, Find(caller, request));
    co_return co_await DeleteAsset<v1::DeleteImageResponse>(catalog_, caller, image);
  }

  Task<absl::StatusOr<v1::PruneImagesResponse>> Prune(const Caller& caller,
                                                      v1::PruneImagesRequest /*request*/) {
    const Catalog::Choice unused = [](const Asset& image) { return image.users == 0; };
    CO_ASSIGN_OR_RETURN(const auto deleted, co_await catalog_.Delete(caller.name, AssetKind::kImage,
                                                                     caller.tenant, unused));
    v1::PruneImagesResponse response;
    for (const AssetView& image : deleted) response.add_references(image->name);
    co_return response;
  }

 private:
  absl::StatusOr<AssetView> Find(const Caller& caller, const auto& request) const {
    ASSIGN_OR_RETURN(const ImageReference reference, ImageReference::Parse(request.reference()));
    return catalog_.Find(
        AssetKind::kImage, caller.tenant, reference.ToString(),
        request.backend().empty() ? sandboxes_.default_backend() : request.backend());
  }

  const SandboxManager& sandboxes_;
  Catalog& catalog_;
  ImagePulls& pulls_;
};

}  // namespace

void AddImageService(Routes& routes, const SandboxManager& sandboxes, Catalog& catalog,
                     ImagePulls& pulls) {
  auto& service = routes.Own<ImageService>(sandboxes, catalog, pulls);
  routes.Add(service, &ImageService::PullImage, Access::kUser);
  routes.Add(service, &ImageService::Import, Access::kUser);
  routes.Add(service, &ImageService::Get, Access::kUser);
  routes.Add(service, &ImageService::List, Access::kUser);
  routes.Add(service, &ImageService::Delete, Access::kUser);
  routes.Add(service, &ImageService::Prune, Access::kUser);
}

}  // namespace sandboxd
