#include "backends/modal/images.h"

#include <cstddef>
#include <utility>

#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::modal {
namespace {

constexpr size_t kMaxKnownImages = 256;

bool IsOver(const wire::GenericResult& result) {
  return result.status() != wire::GenericResult::GENERIC_STATUS_UNSPECIFIED;
}

}  // namespace

Images::Images(ControlPlane& control, std::string environment)
    : control_(control), environment_(std::move(environment)) {}

Task<absl::StatusOr<std::string>> Images::IdOf(std::string app_id, std::string reference) {
  if (const auto known = ids_.find(reference); known != ids_.end()) co_return known->second;
  if (builder_version_.empty()) {
    wire::EnvironmentGetOrCreateRequest request;
    request.set_deployment_name(environment_);
    wire::EnvironmentGetOrCreateResponse reply;
    CO_RETURN_IF_ERROR(co_await control_.Call("EnvironmentGetOrCreate", request, reply));
    builder_version_ = reply.metadata().settings().image_builder_version();
  }
  wire::ImageGetOrCreateRequest request;
  request.set_app_id(std::move(app_id));
  request.set_builder_version(builder_version_);
  request.mutable_image()->add_dockerfile_commands("FROM " + reference);
  wire::ImageGetOrCreateResponse image;
  CO_RETURN_IF_ERROR(co_await control_.Call("ImageGetOrCreate", request, image));
  if (image.image_id().empty()) co_return hosted::BadReply(control_.config(), "it has no image");
  if (!IsOver(image.result())) {
    CO_ASSIGN_OR_RETURN(*image.mutable_result(), co_await AwaitBuild(image.image_id()));
  }
  if (image.result().status() != wire::GenericResult::GENERIC_STATUS_SUCCESS) {
    co_return Error(Reason::kPullFailed, "Modal cannot get the image ", Quoted(reference), ": ",
                    control_.config().Scrub(image.result().exception()));
  }
  if (ids_.size() >= kMaxKnownImages) Forget();
  co_return ids_[reference] = image.image_id();
}

// The time that a create may take bounds this.
Task<absl::StatusOr<wire::GenericResult>> Images::AwaitBuild(const std::string& image_id) {
  wire::ImageJoinStreamingRequest request;
  request.set_image_id(image_id);
  request.set_timeout(55);
  for (int failures = 0;;) {
    absl::StatusOr<wire::GenericResult> result = co_await Join(request);
    if (result.ok() ? IsOver(*result)
                    : !MayPass(result.status()) || ++failures == hosted::kAttempts) {
      co_return result;
    }
    co_await Sleep(hosted::Backoff(failures + 1));
  }
}

Task<absl::StatusOr<wire::GenericResult>> Images::Join(wire::ImageJoinStreamingRequest& request) {
  CO_ASSIGN_OR_RETURN(const Service service, co_await control_.Authenticated());
  CO_ASSIGN_OR_RETURN(const auto log, co_await service.Open("ImageJoinStreaming", request, true));
  wire::ImageJoinStreamingResponse entry;
  for (bool more = true; more && !IsOver(entry.result());) {
    CO_ASSIGN_OR_RETURN(more, co_await service.Next(*log, entry));
    if (!entry.entry_id().empty()) request.set_last_entry_id(entry.entry_id());
  }
  co_return entry.result();
}

}  // namespace sandboxd::modal
