#include "daemon/audit/audit_trail.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "daemon/audit/chained_trail.h"
#include "daemon/audit/recovery.h"
#include "daemon/audit/trail_files.h"
#include "daemon/core/error.h"
#include "daemon/secrets/private_file.h"

namespace sandboxd {
namespace {

// A daemon that was just killed can hold the lock for a moment longer.
constexpr int kLockAttempts = 50;
constexpr std::chrono::milliseconds kLockPause{10};

class NoTrail : public AuditTrail {
 public:
  absl::StatusOr<uint64_t> Require(const AuditRecord& /*record*/) override { return 0; }
  void Note(const AuditRecord& /*record*/) override {}
  Task<> Stop() override { co_return; }
  Task<absl::Status> Read(AuditQuery /*query*/, Sink<AuditBatch> /*sink*/) override {
    co_return SwitchedOff();
  }
  Task<absl::StatusOr<AuditReport>> Verify() override { co_return SwitchedOff(); }

 private:
  static absl::Status SwitchedOff() {
    return Error(Reason::kDefinedInConfig,
                 "the daemon keeps no audit trail, since its config has audit.enabled = false");
  }
};

absl::StatusOr<UniqueFd> Lock(const std::filesystem::path& dir) {
  UniqueFd fd(open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd.valid() || faccessat(AT_FDCWD, dir.c_str(), W_OK, AT_EACCESS) != 0) {
    return FileError("open the audit folder", dir);
  }
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
    if (errno != EWOULDBLOCK) return FileError("lock the audit folder", dir);
    std::this_thread::sleep_for(kLockPause);
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the audit folder ", Quoted(dir.native(), PATH_MAX),
                   " is in use by another sandboxd; set audit.dir to another"));
}

absl::Status MakeKeyIfMissing(const AuditSettings& settings, bool durable) {
  if (access(settings.key_file.c_str(), F_OK) == 0 || errno != ENOENT) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<uint64_t> files, ListTrailFiles(settings.dir));
  if (files.empty()) return ChainKey::Generate(settings.key_file, durable);
  return absl::FailedPreconditionError(absl::StrCat(
      "the audit key ", Quoted(settings.key_file.native(), PATH_MAX), " is missing, so ",
      Quoted(settings.dir.native(), PATH_MAX),
      " cannot be checked; restore the key, or move that folder away to begin a new trail"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<AuditTrail>> AuditTrail::Open(const AuditSettings& settings,
                                                             const std::filesystem::path& state_dir,
                                                             bool durable) {
  if (!settings.enabled) return std::make_unique<NoTrail>();
  AuditSettings full = WithUsualPaths(settings, state_dir);
  RETURN_IF_ERROR(MakePrivateFolder(full.dir, durable));
  RETURN_IF_ERROR(MakePrivateFolder(full.head_file.parent_path(), durable));
  ASSIGN_OR_RETURN(UniqueFd lock, Lock(full.dir));
  if (settings.key_file.empty()) RETURN_IF_ERROR(MakeKeyIfMissing(full, durable));
  ASSIGN_OR_RETURN(ChainKey key, ChainKey::Load(full.key_file));

  // It tells a first start from one after the files and the head have both been removed.
  const std::filesystem::path marker = state_dir / "audit.started";
  const bool ever_started = access(marker.c_str(), F_OK) == 0;
  ASSIGN_OR_RETURN(const Resumption resumption,
                   Recover(full.dir, full.head_file, key, ever_started));
  auto trail = std::make_unique<ChainedTrail>(std::move(full), durable, std::move(lock),
                                              std::move(key), resumption);
  RETURN_IF_ERROR(trail->Start(resumption));
  if (!ever_started) RETURN_IF_ERROR(WritePrivateFile(marker, "", /*durable=*/false));
  return trail;
}

}  // namespace sandboxd
