#include "daemon/service/operations/operations_service.h"

#include <unistd.h>

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/auth/refusal_log.h"
#include "daemon/backup/backups.h"
#include "daemon/core/error.h"
#include "daemon/operations/drain.h"
#include "daemon/operations/reloader.h"
#include "daemon/service/messages.h"
#include "daemon/service/rpc.h"
#include "sandboxd/v1/operations.pb.h"

namespace sandboxd {
namespace {

// Nothing is collected during a backup, so one must not stand still for ever.
constexpr std::chrono::minutes kWaitForReader{10};

Task<absl::Status> SendPiece(Sink<v1::CreateBackupResponse> reply, std::string data) {
  v1::CreateBackupResponse response;
  response.set_data(std::move(data));
  const IfFinished<absl::Status> sent =
      co_await WithTimeout(kWaitForReader, reply(std::move(response)));
  co_return sent ? *sent : Error(Reason::kLimitReached, "the caller read nothing for ten minutes");
}

// These two can read the files anyway. No other caller ever gets a secret's value or a key.
absl::Status CheckMayTakeSecrets(const Caller& caller) {
  if (caller.name == "uid:0" || caller.name == absl::StrCat("uid:", geteuid())) {
    return absl::OkStatus();
  }
  return Error(Reason::kRoleMissing,
               "a backup with secrets is only for root and the daemon's own user, on its Unix "
               "socket and without a token, and not for ",
               Printable(caller.name));
}

class OperationsService {
 public:
  OperationsService(Reloader& reloader, Drain& drain, Backups& backups, RefusalLog& refusals)
      : reloader_(reloader), drain_(drain), backups_(backups), refusals_(refusals) {}

  Task<absl::StatusOr<v1::ReloadConfigResponse>> Reload(const Caller& caller,
                                                        v1::ReloadConfigRequest /*request*/) {
    CO_ASSIGN_OR_RETURN(const std::vector<std::string> changed, reloader_.Reload(caller.name));
    v1::ReloadConfigResponse response;
    response.mutable_changed_keys()->Assign(changed.begin(), changed.end());
    co_return response;
  }

  Task<absl::StatusOr<v1::DrainResponse>> BeginDrain(const Caller& caller,
                                                     v1::DrainRequest /*request*/) {
    CO_RETURN_IF_ERROR(co_await drain_.Set(true, caller.name));
    co_return WithState<v1::DrainResponse>();
  }

  Task<absl::StatusOr<v1::UndrainResponse>> EndDrain(const Caller& caller,
                                                     v1::UndrainRequest /*request*/) {
    CO_RETURN_IF_ERROR(co_await drain_.Set(false, caller.name));
    co_return WithState<v1::UndrainResponse>();
  }

  Task<absl::StatusOr<v1::GetDrainResponse>> GetDrain(const Caller& /*caller*/,
                                                      v1::GetDrainRequest /*request*/) {
    co_return WithState<v1::GetDrainResponse>();
  }

  Task<absl::Status> BackUp(const Caller& caller, v1::CreateBackupRequest request,
                            Sink<v1::CreateBackupResponse> reply) {
    if (const absl::Status may = CheckMayTakeSecrets(caller); request.with_secrets() && !may.ok()) {
      refusals_.Note(caller, "sandboxd.v1.OperationsService.CreateBackup", may);
      co_return may;
    }
    const BackupOptions options = {.with_secrets = request.with_secrets(),
                                   .allow_partial = request.allow_partial()};
    const Sink<std::string> output = std::bind_front(&SendPiece, reply);
    CO_ASSIGN_OR_RETURN(BackupSummary made, co_await backups_.Create(caller.name, options, output));
    v1::CreateBackupResponse last;
    v1::BackupSummary& summary = *last.mutable_summary();
    summary.set_size_bytes(made.size_bytes);
    summary.set_images(made.assets[AssetKind::kImage]);
    summary.set_snapshots(made.assets[AssetKind::kSnapshot]);
    summary.set_volumes(made.assets[AssetKind::kVolume]);
    for (const std::string& warning : made.warnings) summary.add_warnings(ToUtf8(warning));
    co_return co_await reply(std::move(last));
  }

 private:
  template <typename Response>
  Response WithState() const {
    const Drain::Progress progress = drain_.progress();
    Response response;
    v1::DrainState& state = *response.mutable_state();
    state.set_draining(progress.start_time.has_value());
    if (progress.start_time) WriteTime(*progress.start_time, *state.mutable_start_time());
    state.set_sandboxes(progress.sandboxes);
    state.set_paused_sandboxes(progress.paused);
    return response;
  }

  Reloader& reloader_;
  Drain& drain_;
  Backups& backups_;
  RefusalLog& refusals_;
};

}  // namespace

void AddOperationsService(Routes& routes, Reloader& reloader, Drain& drain, Backups& backups,
                          RefusalLog& refusals) {
  auto& service = routes.Own<OperationsService>(reloader, drain, backups, refusals);
  routes.Add(service, &OperationsService::Reload, Access::kAdmin);
  routes.Add(service, &OperationsService::BeginDrain, Access::kAdmin);
  routes.Add(service, &OperationsService::EndDrain, Access::kAdmin);
  routes.Add(service, &OperationsService::GetDrain, Access::kAdmin);
  routes.Add(service, &OperationsService::BackUp, Access::kAdmin);
}

}  // namespace sandboxd
