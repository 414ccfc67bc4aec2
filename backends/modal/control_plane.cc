#include "backends/modal/control_plane.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/hosted/errors.h"
#include "backends/json/json.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "wire.pb.h"

namespace sandboxd::modal {
namespace {

using std::chrono::system_clock;

// Halfway to the token's end, and within ten minutes.
system_clock::time_point WhenToRenew(std::string_view jwt) {
  const system_clock::time_point now = system_clock::now();
  const std::vector<std::string_view> parts = absl::StrSplit(jwt, '.');
  std::string claims;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &claims)) return now;
  const int64_t seconds = system_clock::to_time_t(now);
  const int64_t end = NumberAt(ParseJson(claims), "/exp");
  return now + std::chrono::seconds((std::clamp(end, seconds, seconds + 1200) - seconds) / 2);
}

}  // namespace

ControlPlane::ControlPlane(hosted::Config config, Secret token_id, Secret token_secret)
    : config_(std::move(config)) {
  head_.path = "/modal.client.ModalClient/";
  // 7 is a client that is not Python's. Modal's own such clients claim this version.
  head_.metadata = {{"x-modal-client-type", "7"},
                    {"x-modal-client-version", "1.0.0"},
                    {"x-modal-libmodal-version", absl::StrCat("sandboxd/", kVersion)}};
  head_.credentials = {{"x-modal-token-id", std::move(token_id)},
                       {"x-modal-token-secret", std::move(token_secret)}};
}

Task<absl::StatusOr<Service>> ControlPlane::Authenticated() {
  if (!server_.ok()) server_ = RpcServer::At(config_.endpoint);
  CO_RETURN_IF_ERROR(server_);
  Service service = {.config = &config_, .server = *server_, .head = head_};
  if (system_clock::now() >= renew_at_) {
    const wire::Empty request;
    wire::AuthTokenGetResponse reply;
    CO_RETURN_IF_ERROR(co_await service.Call("AuthTokenGet", request, reply));
    if (reply.token().empty()) co_return hosted::BadReply(config_, "it has no token");
    session_ = Secret(reply.token());
    renew_at_ = WhenToRenew(reply.token());
  }
  service.head.credentials.emplace_back("x-modal-auth-token", session_);
  co_return service;
}

Task<absl::Status> ControlPlane::Call(std::string_view method, const Message& request,
                                      Message& response) {
  CO_ASSIGN_OR_RETURN(const Service service, co_await Authenticated());
  absl::Status status = co_await service.Call(method, request, response);
  if (hosted::RefusalOf(status) == 401) ForgetSession();
  co_return status;
}

bool IsV1(std::string_view sandbox_id) {
  return absl::ConsumePrefix(&sandbox_id, "sb-") && sandbox_id.size() == 22 &&
         std::ranges::all_of(sandbox_id, absl::ascii_isalnum);
}

std::string MethodFor(std::string_view sandbox_id, std::string_view method) {
  return absl::StrCat(method, IsV1(sandbox_id) ? "" : "V2");
}

}  // namespace sandboxd::modal
