// Client::Create.

#include <memory>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "clients/cpp/client.h"
#include "clients/cpp/request_id.h"
#include "clients/cpp/send_upload.h"

namespace sandboxd::client {
namespace {

// An attempt that lasted this long had reached the daemon.
constexpr absl::Duration kLongAttempt = absl::Minutes(1);
constexpr absl::Duration kWithdrawalTime = absl::Seconds(3);

absl::StatusOr<v1::Sandbox> AttemptCreate(const Connection& connection,
                                          const v1::CreateSandboxRequest& request,
                                          const std::vector<UploadSource>& uploads) {
  Transport& transport = *connection.transport;
  if (uploads.empty()) {
    v1::CreateSandboxResponse response;
    RETURN_IF_ERROR(transport.Call(request, response, absl::InfiniteDuration(), connection.stop));
    return response.sandbox();
  }
  v1::CreateSandboxWithUploadsRequest first;
  *first.mutable_create() = request;
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream,
                   transport.Open(first, /*last=*/false, connection.stop));
  for (const UploadSource& upload : uploads) {
    RETURN_IF_ERROR(SendUpload<v1::CreateSandboxWithUploadsRequest>(
        *stream, upload, /*last=*/&upload == &uploads.back()));
  }
  v1::CreateSandboxWithUploadsResponse response;
  RETURN_IF_ERROR(stream->Receive(response));
  v1::Sandbox sandbox = response.sandbox();
  RETURN_IF_ERROR(stream->Receive(response));
  return sandbox;
}

// If this fails, the daemon gives the manifest up by itself, only later.
void WithdrawCreate(Transport& transport, const std::string& request_id) {
  v1::DeleteSandboxRequest request;
  request.set_create_request_id(request_id);
  v1::DeleteSandboxResponse response;
  transport.Call(request, response, kWithdrawalTime, {}).IgnoreError();
}

}  // namespace

absl::StatusOr<Sandbox> Client::Create(v1::CreateSandboxRequest request,
                                       const std::vector<UploadSource>& uploads) const {
  // A caller that chose the id may mean to come back for the sandbox.
  const bool own_id = request.request_id().empty();
  if (own_id) request.set_request_id(NewRequestId());
  const absl::Time last_chance = absl::Now() + kCreateRepeatable;
  absl::StatusOr<v1::Sandbox> made;
  const auto attempt = [&] {
    made = AttemptCreate(connection_, request, uploads);
    return made.status();
  };
  const auto before_repeat = [&](const absl::Status& failure) {
    return absl::Now() > last_chance ? failure : absl::OkStatus();
  };
  absl::Status status = connection_.Retry(attempt, {kLongAttempt, before_repeat});
  if (status.ok()) return Sandbox(connection_, made->id(), *made);
  if (absl::IsCancelled(status) && own_id && request.has_manifest()) {
    WithdrawCreate(*connection_.transport, request.request_id());
  }
  return status;
}

}  // namespace sandboxd::client
