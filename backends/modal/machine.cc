#include "backends/modal/machine.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "backends/modal/definition.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::modal {
namespace {

// A router's token lasts much longer, and is checked only as a call starts.
constexpr std::chrono::seconds kRouterIsFreshFor{20};

std::string WhyItEnded(const wire::GenericResult& result) {
  switch (result.status()) {
    case wire::GenericResult::GENERIC_STATUS_TERMINATED:
      return "terminated";
    case wire::GenericResult::GENERIC_STATUS_TIMEOUT:
    case wire::GenericResult::GENERIC_STATUS_IDLE_TIMEOUT:
      return "timed out";
    case wire::GenericResult::GENERIC_STATUS_MEMORY_MANAGER_EVICTION:
    case wire::GenericResult::GENERIC_STATUS_MEMORY_THRASHING_EVICTION:
    case wire::GenericResult::GENERIC_STATUS_KERNEL_OOM_KILL:
      return "out of memory";
    default:
      return result.exception().empty() ? "its first process exited" : result.exception();
  }
}

Task<absl::StatusOr<std::string>> ReadWhole(Command& command) {
  constexpr size_t kMaxBytes = size_t{8} << 20U;
  std::string bytes;
  while (bytes.size() <= kMaxBytes) {
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> more, co_await command.Read());
    if (!more) co_return bytes;
    bytes += *more;
  }
  co_return Error(Reason::kBackendFailed, "the file is too large for one download");
}

}  // namespace

ModalMachine::ModalMachine(ControlPlane& control, std::string id)
    : control_(control), id_(std::move(id)) {}

absl::Status ModalMachine::Adopt(const wire::SandboxCreateV2Response& made) {
  task_id_ = made.task_id();
  if (task_id_.empty() || !made.has_command_router_access()) return absl::OkStatus();
  return Remember(made.command_router_access());
}

Task<absl::StatusOr<hosted::Inspection>> ModalMachine::Inspect() {
  hosted::Inspection found;
  const absl::StatusOr<wire::GenericResult> result = co_await Wait(std::chrono::seconds(0));
  if (hosted::RefusalOf(result.status()) == hosted::kNotFound) {
    found.state = hosted::State::kGone;
    co_return found;
  }
  CO_RETURN_IF_ERROR(result);
  if (result->status() != wire::GenericResult::GENERIC_STATUS_UNSPECIFIED) {
    found.state = hosted::State::kGone;
    found.detail = control_.config().Scrub(WhyItEnded(*result));
    co_return found;
  }
  CO_RETURN_IF_ERROR(co_await FindTask());
  if (task_id_.empty()) found.state = hosted::State::kStarting;
  co_return found;
}

Task<absl::Status> ModalMachine::Upload(std::string path, std::string_view bytes) {
  for (int attempt = 1;; ++attempt) {
    const absl::Status status = co_await UploadOnce(path, bytes);
    if (!MayPass(status) || attempt == hosted::kAttempts) co_return status;
    co_await Sleep(hosted::Backoff(attempt));
  }
}

Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> ModalMachine::Run(std::string script) {
  CO_ASSIGN_OR_RETURN(Router router, co_await Reach());
  // A dial that follows this one may be due to the router's address or token.
  router_stale_at_ = {};
  const std::vector<std::string> argv = {"/bin/sh", "-c", std::move(script)};
  co_return co_await Command::Start(std::move(router), argv, std::chrono::seconds(0));
}

Task<absl::StatusOr<std::string>> ModalMachine::Download(std::string path) {
  CO_ASSIGN_OR_RETURN(Router router, co_await Reach());
  const std::vector<std::string> argv = {"cat", std::move(path)};
  const auto limit = std::chrono::ceil<std::chrono::seconds>(control_.config().timeout);
  CO_ASSIGN_OR_RETURN(const auto command, co_await Command::Start(std::move(router), argv, limit));
  auto bytes = co_await WithTimeout(limit, ReadWhole(*command));
  if (!bytes) co_return Error(Reason::kBackendUnavailable, "Modal did not send the file in time");
  co_return *std::move(bytes);
}

Task<absl::Status> ModalMachine::SetFirewall(std::vector<std::string> hosts) {
  wire::SandboxSetOutboundPolicyRequest request;
  request.set_sandbox_id(id_);
  *request.mutable_outbound_policy() = BlockedBut(hosts);
  wire::Empty reply;
  const std::string method = MethodFor(id_, "SandboxSetOutboundPolicy");
  co_return co_await control_.Call(method, request, reply);
}

Task<absl::StatusOr<std::string>> ModalMachine::Snapshot(std::string /*name*/) {
  CO_ASSIGN_OR_RETURN(const Router router, co_await Reach());
  wire::TaskSnapshotFilesystemRequest request;
  request.set_task_id(router.task_id);
  request.set_snapshot_id(RandomUuid());
  request.set_ttl_seconds(-1);  // It lasts until the daemon deletes it.
  wire::TaskSnapshotFilesystemResponse reply;
  CO_RETURN_IF_ERROR(co_await router.service.Call("TaskSnapshotFilesystem", request, reply,
                                                  control_.config().create_timeout));
  if (reply.image_id().empty()) co_return hosted::BadReply(control_.config(), "it has no image");
  co_return reply.image_id();
}

Task<absl::StatusOr<wire::GenericResult>> ModalMachine::Wait(std::chrono::seconds patience) {
  wire::SandboxWaitRequest request;
  request.set_sandbox_id(id_);
  request.set_timeout(static_cast<float>(patience.count()));
  wire::SandboxWaitResponse reply;
  const std::string method = MethodFor(id_, "SandboxWait");
  CO_RETURN_IF_ERROR(co_await control_.Call(method, request, reply));
  co_return reply.result();
}

Task<absl::Status> ModalMachine::ReloadVolumes() {
  CO_ASSIGN_OR_RETURN(const Router router, co_await Reach());
  wire::TaskRequest request;
  request.set_task_id(router.task_id);
  wire::Empty reply;
  co_return co_await router.service.Call("TaskReloadVolumes", request, reply);
}

Task<absl::Status> ModalMachine::FindTask() {
  if (!task_id_.empty()) co_return absl::OkStatus();
  wire::SandboxRequest request;
  request.set_sandbox_id(id_);
  wire::SandboxGetTaskIdResponse reply;
  const std::string method = MethodFor(id_, "SandboxGetTaskId");
  CO_RETURN_IF_ERROR(co_await control_.Call(method, request, reply));
  task_id_ = reply.task_id();
  co_return absl::OkStatus();
}

Task<absl::StatusOr<Router>> ModalMachine::Reach() {
  if (router_ && std::chrono::steady_clock::now() < router_stale_at_) co_return *router_;
  CO_RETURN_IF_ERROR(co_await FindTask());
  if (task_id_.empty()) co_return Error(Reason::kBackendUnavailable, "Modal does not run it");
  wire::CommandRouterAccess access;
  if (IsV1(id_)) {
    wire::TaskRequest request;
    request.set_task_id(task_id_);
    CO_RETURN_IF_ERROR(co_await control_.Call("TaskGetCommandRouterAccess", request, access));
  } else {
    wire::SandboxRequest request;
    request.set_sandbox_id(id_);
    CO_RETURN_IF_ERROR(co_await control_.Call("SandboxGetCommandRouterAccess", request, access));
  }
  CO_RETURN_IF_ERROR(Remember(access));
  co_return *router_;  // NOLINT(bugprone-unchecked-optional-access)
}

absl::Status ModalMachine::Remember(const wire::CommandRouterAccess& access) {
  const hosted::Config& config = control_.config();
  RETURN_IF_ERROR(config.CheckTrusted(access.url()));
  http::Endpoint endpoint = config.endpoint;
  endpoint.url = access.url();
  const absl::StatusOr<RpcServer> server = RpcServer::At(endpoint);
  if (!server.ok()) return hosted::BadReply(config, server.status().message());
  RpcHead head = {.path = "/modal.task_command_router.TaskCommandRouter/"};
  head.credentials.emplace_back("authorization", Secret(absl::StrCat("Bearer ", access.jwt())));
  router_ = {.service = {.config = &config, .server = *server, .head = std::move(head)},
             .task_id = task_id_};
  router_stale_at_ = std::chrono::steady_clock::now() + kRouterIsFreshFor;
  return absl::OkStatus();
}

Task<absl::Status> ModalMachine::UploadOnce(const std::string& path, std::string_view bytes) {
  CO_ASSIGN_OR_RETURN(Router router, co_await Reach());
  const hosted::Config& config = control_.config();
  // An attempt that was cut still has the old file open, which could then not be run.
  const std::vector<std::string> argv = {"/bin/sh", "-c", R"(rm -f "$0" && exec cat >"$0")", path};
  const auto limit = std::chrono::ceil<std::chrono::seconds>(config.create_timeout);
  CO_ASSIGN_OR_RETURN(const auto command, co_await Command::Start(std::move(router), argv, limit));
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, config.traits.max_write_bytes);
    bytes.remove_prefix(piece.size());
    const absl::Status written = co_await command->Write(std::string(piece));
    if (!written.ok()) break;  // Finish says why.
  }
  co_return co_await command->Finish();
}

}  // namespace sandboxd::modal
