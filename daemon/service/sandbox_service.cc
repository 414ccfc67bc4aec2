#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "daemon/core/random_id.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/lifecycle/tenant_bounds.h"
#include "daemon/service/messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/policy_messages.h"
#include "daemon/service/rpc.h"
#include "daemon/service/sandbox_messages.h"
#include "daemon/service/services.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

constexpr std::string_view kSandboxList = "sandboxes";
// Leaves room for one more sandbox under the 4 MiB that gRPC's clients accept by default.
constexpr size_t kMaxPageBytes = size_t{3} << 20U;

template <typename Response>
absl::StatusOr<Response> Reply(const absl::StatusOr<SandboxView>& sandbox) {
  if (!sandbox.ok()) return sandbox.status();
  Response response;
  WriteSandbox(**sandbox, *response.mutable_sandbox());
  return response;
}

class SandboxService {
 public:
  SandboxService(SandboxManager& sandboxes, const Registry& registry, Store& store,
                 const TenantDirectory& tenants, std::string default_backend)
      : sandboxes_(sandboxes),
        registry_(registry),
        tenants_(tenants),
        events_(store.events()),
        event_list_("events-" + store.instance_id()),
        default_backend_(std::move(default_backend)) {}

  Task<absl::StatusOr<v1::GetSandboxResponse>> Get(const Caller& caller,
                                                   v1::GetSandboxRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    co_return Reply<v1::GetSandboxResponse>(co_await sandboxes_.Get(caller, request.sandbox_id()));
  }

  Task<absl::StatusOr<v1::ListSandboxesResponse>> List(const Caller& caller,
                                                       v1::ListSandboxesRequest request) {
    SandboxQuery query = {.include_ended = request.include_ended()};
    CO_ASSIGN_OR_RETURN(query.labels, ReadLabels(request.labels()));
    CO_ASSIGN_OR_RETURN(query.after,
                        ReadNumberToken("page_token", kSandboxList, request.page_token()));
    const uint32_t page_size = PageSize(request.page_size(), 100, 1000);
    v1::ListSandboxesResponse response;
    size_t bytes = 0;
    const uint64_t next = sandboxes_.List(caller, query, [&](const SandboxEntry& entry) {
      if (std::cmp_equal(response.sandboxes_size(), page_size) || bytes >= kMaxPageBytes)
        return false;
      v1::Sandbox& sandbox = *response.add_sandboxes();
      WriteSandbox(entry, sandbox);
      bytes += sandbox.ByteSizeLong();
      return true;
    });
    if (next != 0) response.set_next_page_token(MakeToken(kSandboxList, absl::StrCat(next)));
    co_return response;
  }

  Task<absl::StatusOr<v1::RenewSandboxResponse>> Renew(const Caller& caller,
                                                       v1::RenewSandboxRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_ASSIGN_OR_RETURN(const std::optional<Lease> lease, ReadLease(request.lease()));
    co_return Reply<v1::RenewSandboxResponse>(
        co_await sandboxes_.Renew(caller, request.sandbox_id(), lease));
  }

  Task<absl::StatusOr<v1::SetNetworkResponse>> SetNetwork(const Caller& caller,
                                                          v1::SetNetworkRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_ASSIGN_OR_RETURN(NetworkRequest network, ReadNetwork(request.network()));
    co_return Reply<v1::SetNetworkResponse>(
        co_await sandboxes_.SetNetwork(caller, request.sandbox_id(), std::move(network)));
  }

  Task<absl::StatusOr<v1::PauseSandboxResponse>> PauseSandbox(const Caller& caller,
                                                              v1::PauseSandboxRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    co_return Reply<v1::PauseSandboxResponse>(
        co_await sandboxes_.SetPaused(caller, request.sandbox_id(), true));
  }

  Task<absl::StatusOr<v1::ResumeSandboxResponse>> ResumeSandbox(const Caller& caller,
                                                                v1::ResumeSandboxRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    co_return Reply<v1::ResumeSandboxResponse>(
        co_await sandboxes_.SetPaused(caller, request.sandbox_id(), false));
  }

  Task<absl::StatusOr<v1::DeleteSandboxResponse>> Delete(const Caller& caller,
                                                         v1::DeleteSandboxRequest request) {
    CO_ASSIGN_OR_RETURN(const bool existed, co_await DeleteNamed(caller, request));
    v1::DeleteSandboxResponse response;
    response.set_existed(existed);
    co_return response;
  }

  Task<absl::StatusOr<v1::GetUsageResponse>> GetUsage(const Caller& caller,
                                                      v1::GetUsageRequest request) {
    CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
    CO_ASSIGN_OR_RETURN(const SandboxUse use,
                        sandboxes_.Use(caller, request.sandbox_id(), Activity::kNone));
    CO_ASSIGN_OR_RETURN(const Usage usage, co_await use.UnlessEnded(use.sandbox().MeasureUsage()));
    v1::GetUsageResponse response;
    WriteUsage(usage, *response.mutable_usage());
    co_return response;
  }

  Task<absl::Status> WatchEvents(const Caller& caller, v1::WatchEventsRequest request,
                                 Sink<v1::WatchEventsResponse> reply) {
    CO_ASSIGN_OR_RETURN(const Labels labels, ReadLabels(request.labels()));
    CO_ASSIGN_OR_RETURN(uint64_t seen, ReadCursor(request.cursor()));
    CO_ASSIGN_OR_RETURN(const std::string sandbox_id, co_await WatchedSandbox(caller, request));
    CO_RETURN_IF_ERROR(co_await reply(Step(seen, nullptr)));
    while (true) {
      co_await events_.AwaitAfter(seen);
      const Event* const event = events_.Find(++seen);
      if (event == nullptr) co_return EventsGone();
      if (Sees(caller, *event) && (sandbox_id.empty() || event->sandbox_id == sandbox_id) &&
          HasLabels(event->labels, labels)) {
        CO_RETURN_IF_ERROR(co_await reply(Step(seen, event)));
      }
    }
  }

  Task<absl::StatusOr<v1::ListBackendsResponse>> ListBackends(const Caller& caller,
                                                              v1::ListBackendsRequest /*request*/) {
    v1::ListBackendsResponse response;
    response.set_daemon_version(kVersion);
    const Tenant* const tenant = tenants_.Find(caller.tenant);
    for (const auto& [name, registered] : registry_.all()) {
      if (tenant == nullptr || !MayUseBackend(*tenant, name, default_backend_)) continue;
      v1::Backend& backend = *response.add_backends();
      WriteBackend(registered, backend);
      backend.set_is_default(name == default_backend_);
    }
    co_return response;
  }

 private:
  Task<absl::StatusOr<bool>> DeleteNamed(const Caller& caller,
                                         const v1::DeleteSandboxRequest& request) {
    if (request.create_request_id().empty()) {
      CO_RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
      co_return co_await sandboxes_.Delete(caller, request.sandbox_id());
    }
    if (!request.sandbox_id().empty()) {
      co_return InvalidField("sandbox_id", "and create_request_id are both set; set only one");
    }
    CO_RETURN_IF_ERROR(CheckRequestId(request.create_request_id()));
    co_return co_await sandboxes_.DeleteByRequest(caller, request.create_request_id());
  }

  static absl::Status EventsGone() {
    return Error(Reason::kOffsetOutOfRange,
                 "the events after this cursor are not kept: only the newest ", kMaxEvents,
                 " are; watch with no cursor, then list the sandboxes");
  }

  bool Sees(const Caller& caller, const Event& event) const {
    if (!caller.Sees(event.tenant, event.sandbox_id)) return false;
    const Tenant* const tenant = tenants_.Find(caller.tenant);
    return tenant != nullptr && event.time >= tenant->create_time;
  }

  absl::StatusOr<uint64_t> ReadCursor(std::string_view cursor) const {
    if (cursor.empty()) return events_.last_sequence();
    ASSIGN_OR_RETURN(const uint64_t seen, ReadNumberToken("cursor", event_list_, cursor));
    const uint64_t last = events_.last_sequence();
    if (seen > last || (seen < last && events_.Find(seen + 1) == nullptr)) return EventsGone();
    return seen;
  }

  // Empty for all. With a cursor, it may be the id of a sandbox that is gone.
  Task<absl::StatusOr<std::string>> WatchedSandbox(const Caller& caller,
                                                   const v1::WatchEventsRequest& request) {
    const std::string& which = request.sandbox_id();
    if (which.empty()) co_return which;
    CO_RETURN_IF_ERROR(CheckSandboxId(which));
    if (which.starts_with(kSandboxIdPrefix) && !request.cursor().empty()) co_return which;
    CO_ASSIGN_OR_RETURN(const SandboxView sandbox, co_await sandboxes_.Get(caller, which));
    co_return sandbox->record.id;
  }

  v1::WatchEventsResponse Step(uint64_t sequence, const Event* event) const {
    v1::WatchEventsResponse response;
    response.set_cursor(MakeToken(event_list_, absl::StrCat(sequence)));
    if (event != nullptr) WriteEvent(*event, *response.mutable_event());
    return response;
  }

  SandboxManager& sandboxes_;
  const Registry& registry_;
  const TenantDirectory& tenants_;
  EventLog& events_;
  const std::string event_list_;
  const std::string default_backend_;
};

}  // namespace

void AddSandboxService(Routes& routes, SandboxManager& sandboxes, const Registry& registry,
                       Store& store, const TenantDirectory& tenants, std::string default_backend) {
  auto& service =
      routes.Own<SandboxService>(sandboxes, registry, store, tenants, std::move(default_backend));
  routes.Add(service, &SandboxService::Get, Access::kSandboxUser);
  routes.Add(service, &SandboxService::List, Access::kSandboxUser);
  routes.Add(service, &SandboxService::Renew, Access::kUser);
  routes.Add(service, &SandboxService::SetNetwork, Access::kSandboxUser);
  routes.Add(service, &SandboxService::PauseSandbox, Access::kUser);
  routes.Add(service, &SandboxService::ResumeSandbox, Access::kUser);
  routes.Add(service, &SandboxService::Delete, Access::kUser);
  routes.Add(service, &SandboxService::GetUsage, Access::kSandboxUser);
  routes.Add(service, &SandboxService::WatchEvents, Access::kSandboxUser);
  routes.Add(service, &SandboxService::ListBackends, Access::kUser);
}

}  // namespace sandboxd
