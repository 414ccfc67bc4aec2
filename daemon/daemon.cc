#include "daemon/daemon.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/agents/runs/agent_runs.h"
#include "daemon/audit/audit_trail.h"
#include "daemon/backup/backups.h"
#include "daemon/boundary.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/monitor/counted_audit_log.h"
#include "daemon/monitor/monitor.h"
#include "daemon/monitor/readings.h"
#include "daemon/operations/config_check.h"
#include "daemon/operations/drain.h"
#include "daemon/operations/reloader.h"
#include "daemon/ports/ingress.h"
#include "daemon/process.h"
#include "daemon/registry/registry.h"
#include "daemon/service/admin/admin_service.h"
#include "daemon/service/agent/agent_service.h"
#include "daemon/service/approval/approval_service.h"
#include "daemon/service/audit/audit_service.h"
#include "daemon/service/code/code_service.h"
#include "daemon/service/create/create_service.h"
#include "daemon/service/operations/operations_service.h"
#include "daemon/service/port/port_service.h"
#include "daemon/service/rpc.h"
#include "daemon/service/services.h"
#include "daemon/service/storage/storage_services.h"
#include "daemon/service/transport/listeners.h"
#include "daemon/service/transport/rpc_server.h"
#include "daemon/service/usage/usage_service.h"
#include "daemon/storage/catalog.h"
#include "daemon/storage/image_pulls.h"
#include "daemon/storage/permissions.h"
#include "daemon/store/state_directory.h"
#include "daemon/store/state_format.h"
#include "daemon/store/store.h"
#include "daemon/telemetry/log.h"
#include "daemon/usage/usage_meter.h"

namespace sandboxd {
namespace {

constexpr std::chrono::seconds kWaitForWorkInProgress{5};
constexpr std::chrono::seconds kWaitForDeletes{120};

Task<> StopOverdue() {
  co_await AwaitStopRequest();
  co_await Sleep(kWaitForWorkInProgress);
}

// A backend that hangs while the daemon starts must not make it deaf to SIGTERM.
Task<absl::Status> UnlessStopOverdue(Task<> step) {
  if (co_await Until(StopOverdue(), std::move(step))) co_return absl::OkStatus();
  co_return absl::AbortedError("stopped while still waiting for a backend");
}

void AnnounceReady(UniqueFd fd) {
  constexpr std::string_view kReady = "ready\n";
  if (fd.valid() && write(fd.get(), kReady.data(), kReady.size()) < 0) {
    Log(LogLevel::kWarning, "--ready-fd cannot be written",
        {{"error", std::generic_category().message(errno)}});
  }
}

std::string_view StatusOf(const SandboxManager& sandboxes) {
  return sandboxes.draining() ? "draining" : "serving";
}

void RecordOwn(AuditLog& audit, std::string_view action, const absl::Status& status) {
  Details details = {{"version", std::string(kVersion)}};
  if (!status.ok()) details.emplace_back("error", std::string(status.message()));
  audit.Note({.action = action,
              .caller = "daemon",
              .outcome = status.ok() ? kSucceeded : kFailed,
              .details = std::move(details)});
}

class Daemon {
 public:
  Daemon(const Config& config, const LinkedBackends& backends, DaemonOptions options,
         const StateDirectory& state)
      : config_(config), backends_(backends), options_(std::move(options)), state_(state) {}

  Task<absl::Status> Run() {
    // The sockets come first, so that a clash is found quickly. Early callers wait in their queues.
    CO_ASSIGN_OR_RETURN(Listeners listeners, Listeners::Open(config_.boundary.auth));
    CO_RETURN_IF_ERROR(monitor_.Start(config_.telemetry));
    CO_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store,
                        Store::Open(state_.database(), options_.ephemeral ? Durability::kThrowaway
                                                                          : Durability::kDurable));
    // On a full disk the daemon may be needed to make room. No mark means the first format.
    if (!options_.ephemeral) MarkStateFormat(state_.path()).IgnoreError();
    CO_ASSIGN_OR_RETURN(
        const std::unique_ptr<AuditTrail> audit,
        AuditTrail::Open(config_.boundary.audit, state_.path(), !options_.ephemeral));
    RecordOwn(*audit, "daemon.start", absl::OkStatus());
    const absl::Status status = co_await RunOnRecord(std::move(listeners), *store, *audit);
    RecordOwn(*audit, "daemon.stop", status);
    co_await audit->Stop();
    co_await monitor_.Flush();
    co_return status;
  }

  bool left_sandboxes() const { return left_sandboxes_; }

 private:
  // All that writes audit records lives within this call.
  Task<absl::Status> RunOnRecord(Listeners listeners, Store& store, AuditTrail& trail) {
    CountedAuditLog audit(trail, config_.boundary.audit.enabled);
    CO_ASSIGN_OR_RETURN(UsageBook usage_book, UsageBook::Load(store));
    CO_ASSIGN_OR_RETURN(const Boundary boundary,
                        Boundary::Open(config_.boundary, state_.path(), store, audit));
    CO_RETURN_IF_ERROR(CheckPasswords(config_.storage.images));
    Registry registry(config_.backends, state_.path(), store.instance_id());
    CO_RETURN_IF_ERROR(co_await UnlessStopOverdue(registry.Probe()));
    CO_RETURN_IF_ERROR(CheckProfile(config_, registry));
    PrimeCounters(registry);
    Catalog catalog(config_.storage, registry, store, boundary.callers->tenants(), audit);
    CO_RETURN_IF_ERROR(catalog.Load());
    ImagePulls pulls(catalog, audit);
    SandboxManager sandboxes(config_.policy, registry, store, boundary.guards(), catalog, pulls);
    CO_RETURN_IF_ERROR(co_await UnlessStopOverdue(sandboxes.Recover()));
    UsageMeter usage(std::move(usage_book), config_.telemetry.keep_usage, store,
                     boundary.callers->tenants(), sandboxes.index());
    audit.set_meter(&usage);
    const absl::Cleanup stop_metering = [&] { audit.set_meter(nullptr); };
    TaskGroup returns;
    returns.Spawn(registry.AwaitReturns(std::bind_front(&SandboxManager::TakeBack, &sandboxes)));
    CO_ASSIGN_OR_RETURN(std::unique_ptr<Ingress> ingress,
                        Ingress::Open(config_.ports, sandboxes, store, audit));
    auto agents = std::make_unique<AgentRuns>(RunParts{sandboxes, registry, *boundary.action_gate,
                                                       *boundary.secrets, catalog, store, audit},
                                              config_.agents);
    CO_RETURN_IF_ERROR(agents->Recover());
    Reloader reloader(config_, options_.load_config, {boundary, registry, catalog, sandboxes});
    Drain drain(sandboxes, store, audit, [&] { options_.notifier.SetStatus(StatusOf(sandboxes)); });
    Backups backups(
        {state_.path(), config_.boundary.audit, audit, registry, catalog, sandboxes, usage});

    Routes routes;
    AddSandboxService(routes, sandboxes, registry, store, boundary.callers->tenants(),
                      config_.policy.default_backend);
    AddCreateService(routes, sandboxes, *boundary.action_gate);
    AddExecService(routes, sandboxes, *boundary.action_gate);
    AddFileService(routes, sandboxes, *boundary.action_gate);
    AddPortService(routes, *ingress);
    AddCodeService(routes, sandboxes, registry, *boundary.action_gate, audit);
    AddAgentService(routes, *agents);
    AddImageService(routes, sandboxes, catalog, pulls);
    AddSnapshotService(routes, sandboxes, catalog);
    AddVolumeService(routes, sandboxes, catalog, audit);
    AddApprovalService(routes, *boundary.approvals);
    AddAdminService(routes, *boundary.callers, sandboxes, *boundary.secrets, *boundary.approvals,
                    audit);
    AddAuditService(routes, trail);
    AddUsageService(routes, usage, boundary.callers->refusals());
    AddOperationsService(routes, reloader, drain, backups, boundary.callers->refusals());
    backends_.add_services(routes);
    const ServingParts serving = {registry, sandboxes, *boundary.approvals};
    CO_RETURN_IF_ERROR(
        co_await Serve(routes, std::move(listeners), *boundary.callers, reloader, serving));
    ingress.reset();  // Its connections use the sandboxes.
    agents.reset();
    returns.Cancel();

    if (options_.ephemeral) co_return co_await DeleteAll(sandboxes);
    co_await sandboxes.Stop(kWaitForWorkInProgress);
    co_await usage.Save();
    co_return absl::OkStatus();
  }

  Task<absl::Status> Serve(const Routes& routes, Listeners listeners, Callers& callers,
                           Reloader& reloader, const ServingParts& serving) {
    const std::string addresses = listeners.Describe();
    CO_ASSIGN_OR_RETURN(
        const std::unique_ptr<RpcServer> server,
        RpcServer::Start(routes, std::move(listeners), callers, config_.policy.limits));
    reloader.Attach(*server);
    Log(LogLevel::kInfo, "serving",
        {{"version", kVersion}, {"listen", addresses}, {"state_dir", state_.path().native()}});
    monitor_.BeginServing(serving);
    AnnounceReady(std::move(options_.ready_fd));
    options_.notifier.Ready(StatusOf(serving.sandboxes));
    co_await Until(AwaitStopRequest(), ReloadOnRequest(reloader, serving.sandboxes));
    options_.notifier.Stopping();
    monitor_.EndServing();
    Log(LogLevel::kInfo, "stopping");
    co_await server->Stop();
    co_return absl::OkStatus();
  }

  Task<> ReloadOnRequest(Reloader& reloader, const SandboxManager& sandboxes) const {
    while (true) {
      co_await AwaitReloadRequest();
      options_.notifier.Reloading();
      const absl::Status status = reloader.Reload("daemon").status();
      options_.notifier.Ready(
          absl::StrCat(StatusOf(sandboxes), status.ok() ? "" : "; ", status.message()));
    }
  }

  Task<absl::Status> DeleteAll(SandboxManager& sandboxes) {
    const absl::Status status = (co_await WithTimeout(kWaitForDeletes, sandboxes.DeleteAll()))
                                    .value_or(absl::DeadlineExceededError("it took too long"));
    left_sandboxes_ = !status.ok();
    if (status.ok()) co_return status;
    co_return absl::InternalError(absl::StrCat("a sandbox could not be deleted: ", status.message(),
                                               "; to try again, start sandboxd with --state-dir ",
                                               Quoted(state_.path().native())));
  }

  const Config& config_;
  const LinkedBackends& backends_;
  DaemonOptions options_;
  const StateDirectory& state_;
  Monitor monitor_{state_.path()};
  bool left_sandboxes_ = false;
};

}  // namespace

absl::Status RunDaemon(const Config& config, const LinkedBackends& backends,
                       DaemonOptions options) {
  const bool ephemeral = options.ephemeral;
  RETURN_IF_ERROR(CheckStateFormat(config.state_directory));
  ASSIGN_OR_RETURN(const StateDirectory state, StateDirectory::Acquire(config.state_directory));
  if (ephemeral) {
    if (!state.IsEmpty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "--ephemeral removes its state folder, so that must be missing or empty, but ",
          Quoted(state.path().native()), " is not empty"));
    }
    RETURN_IF_ERROR(StopAtEndOfInput());
  }
  Daemon daemon(config, backends, std::move(options), state);
  absl::Status status = RunLoopUntilDone(daemon.Run());
  if (ephemeral && !daemon.left_sandboxes()) status.Update(state.Remove());
  return status;
}

}  // namespace sandboxd
