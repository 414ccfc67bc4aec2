#include "daemon/backup/restore.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/audit/audit_trail.h"
#include "daemon/audit/trail_copy.h"
#include "daemon/backup/backup_archive.h"
#include "daemon/backup/backup_manifest.h"
#include "daemon/core/storage.h"
#include "daemon/core/storage_archiver.h"
#include "daemon/policy/sha256.h"
#include "daemon/registry/registry.h"
#include "daemon/secrets/private_file.h"
#include "daemon/store/database_copy.h"
#include "daemon/store/state_directory.h"
#include "daemon/store/state_format.h"

namespace sandboxd {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRestoredTrail = "restored-audit";

// Less the mark, and what a new file system has.
std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::end(next);
       next.increment(error)) {
    if (next->path() != StateFormatFile(folder) && next->path().filename() != "lost+found") {
      entries.push_back(next->path());
    }
  }
  return entries;
}

absl::Status CheckVacant(const fs::path& folder) {
  if (IsMarkedRestoring(folder)) return absl::OkStatus();
  if (EntriesOf(folder).empty() && access(StateFormatFile(folder).c_str(), F_OK) != 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the state folder ", Quoted(folder.native(), PATH_MAX),
                   " is not empty; move it away, or choose another with --state-dir"));
}

// Members' names become paths.
bool IsPlainName(std::string_view name) {
  return IsMadeOf(name, "-_.") && name != "." && name != "..";
}

class Restoration {
 public:
  Restoration(const Config& config, const StateDirectory& state)
      : config_(config), state_(state.path()) {}

  Task<absl::StatusOr<std::vector<std::string>>> Run(BackupReader& reader,
                                                     const BackupManifest& manifest,
                                                     bool take_over) {
    CO_RETURN_IF_ERROR(MarkRestoring(state_));
    absl::Status status = co_await Clear();  // Of an attempt that was killed.
    if (status.ok()) status = co_await Unpack(reader);
    if (status.ok()) status = AdoptDatabaseCopy(state_ / kDatabaseMember, take_over);
    if (status.ok()) status = co_await ResumeTrail(manifest, take_over);
    if (status.ok()) status = Sync();
    if (status.ok()) status = MarkStateFormat(state_);
    if (status.ok()) co_return notes_;
    // Otherwise the mark stays, and no daemon takes what is left for a state.
    if ((co_await Clear()).ok()) unlink(StateFormatFile(state_).c_str());
    co_return status;
  }

 private:
  Task<absl::Status> Unpack(BackupReader& reader) {
    while (true) {
      CO_ASSIGN_OR_RETURN(const std::optional<std::string> name, reader.Next());
      if (!name) break;
      const std::vector<std::string> path = absl::StrSplit(*name, '/');
      const bool plain = std::ranges::all_of(path, IsPlainName);
      const auto is_in = [&](std::string_view folder, size_t depth) {
        return plain && path.size() == depth + 1 && path[0] == folder;
      };
      if (*name == kDatabaseMember || *name == kEgressKeyMember || is_in(kSecretMembers, 2)) {
        CO_RETURN_IF_ERROR(Extract(reader, state_ / *name));
      } else if (*name == kAuditHeadMember || *name == kAuditKeyMember || is_in(kAuditMembers, 1)) {
        CO_RETURN_IF_ERROR(Extract(reader, state_ / kRestoredTrail / *name));
      } else if (is_in(kBackendMembers, 2)) {
        CO_ASSIGN_OR_RETURN(Storage* const storage, co_await StorageOf(path[1]));
        const absl::Status imported =
            storage->archiver()->Import(path[2], [&] { return reader.Read(); });
        if (!imported.ok())
          co_return absl::Status(imported.code(), absl::StrCat(*name, ": ", imported.message()));
      } else {
        co_return absl::DataLossError("it has the unknown member " + Quoted(*name));
      }
    }
    if (access((state_ / kDatabaseMember).c_str(), F_OK) == 0) co_return absl::OkStatus();
    co_return absl::DataLossError("it has no database");
  }

  static absl::Status Extract(BackupReader& reader, const fs::path& file) {
    RETURN_IF_ERROR(MakePrivateFolder(file.parent_path(), /*durable=*/false));
    const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!fd.valid()) return FileError("make", file);
    while (true) {
      ASSIGN_OR_RETURN(std::string_view bytes, reader.Read());
      if (bytes.empty()) return absl::OkStatus();
      while (!bytes.empty()) {
        const ssize_t count = write(fd.get(), bytes.data(), bytes.size());
        if (count < 0) return FileError("write", file);
        bytes.remove_prefix(count);
      }
    }
  }

  // Not that of the daemon that made the backup, which may be running here. It is the same for each
  // attempt, so that one removes the cgroups of another that was killed.
  std::string InstanceId() const {
    Sha256Hasher hash;
    hash.Add(state_.native());
    return "restore" + hash.Finish().substr(0, 12);
  }

  // It has an archiver. No other backend is started, so no engine or provider is called.
  Task<absl::StatusOr<Storage*>> StorageOf(const std::string& backend) {
    const auto refusal = [&](std::string_view cause) {
      return absl::FailedPreconditionError(
          absl::StrCat("it has contents for the backend ", Quoted(backend), ", but ", cause));
    };
    const auto config = std::ranges::find(config_.backends, backend, &BackendConfig::name);
    if (config == config_.backends.end()) co_return refusal("the config has none of that name");
    std::unique_ptr<Registry>& registry = backends_[backend];
    if (!registry) {
      registry = std::make_unique<Registry>(std::vector{*config}, state_, InstanceId());
      co_await registry->Probe();
    }
    const absl::StatusOr<const RegisteredBackend*> registered = registry->FindAvailable(backend);
    if (!registered.ok()) co_return refusal(registered.status().message());
    Storage* const storage = (*registered)->backend->storage();
    if (storage != nullptr && storage->archiver() != nullptr) co_return storage;
    co_return refusal("that cannot keep any in this state folder; `sandboxctl doctor` says why");
  }

  Task<absl::Status> ResumeTrail(const BackupManifest& manifest, bool take_over) {
    const AuditSettings& settings = config_.boundary.audit;
    const fs::path copy = state_ / kRestoredTrail;
    const bool has_trail = access(copy.c_str(), F_OK) == 0;
    CO_ASSIGN_OR_RETURN(const TrailAdoption adoption, AdoptTrail(copy, settings, state_));
    if (has_trail && adoption != TrailAdoption::kAdopted) {
      notes_.push_back(absl::StrCat("The backup's audit trail is in ",
                                    Quoted(copy.native(), PATH_MAX), ", since ", Why(adoption),
                                    "."));
    }
    if (adoption == TrailAdoption::kPlaceTaken) co_return absl::OkStatus();
    CO_ASSIGN_OR_RETURN(const std::unique_ptr<AuditTrail> trail,
                        AuditTrail::Open(settings, state_, /*durable=*/true));
    trail->Note({.action = "backup.restore",
                 .caller = absl::StrCat("uid:", geteuid()),
                 .outcome = kSucceeded,
                 .details = {{"create_time", manifest.create_time}, {"take_over", take_over}}});
    co_await trail->Stop();
    co_return absl::OkStatus();
  }

  static std::string_view Why(TrailAdoption adoption) {
    if (adoption == TrailAdoption::kSwitchedOff) return "the config keeps none";
    if (adoption == TrailAdoption::kPlaceTaken) return "the config's own is still there";
    return "no key at hand fits it; a new trail begins";
  }

  absl::Status Sync() const {
    const UniqueFd folder(open(state_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder.valid() || syncfs(folder.get()) != 0) return FileError("sync", state_);
    return absl::OkStatus();
  }

  // Leaves only the mark. Only a backend can remove files that its sandboxes' users own.
  Task<absl::Status> Clear() {
    for (const fs::path& folder : EntriesOf(state_ / kBackendMembers)) {
      const std::string backend = folder.filename();
      const absl::StatusOr<Storage*> storage = co_await StorageOf(backend);
      if (storage.ok()) CO_RETURN_IF_ERROR(co_await (*storage)->Collect());
    }
    backends_.clear();
    for (const fs::path& entry : EntriesOf(state_)) {
      std::error_code error;
      fs::remove_all(entry, error);
      if (error) co_return absl::ErrnoToStatus(error.value(), "remove " + Quoted(entry.native()));
    }
    co_return absl::OkStatus();
  }

  const Config& config_;
  const fs::path state_;
  std::map<std::string, std::unique_ptr<Registry>> backends_;  // Each has that one.
  std::vector<std::string> notes_;
};

absl::StatusOr<std::vector<std::string>> RestoreFrom(int fd, const Config& config, bool take_over) {
  constexpr size_t kMaxManifestBytes = size_t{1} << 20U;
  ASSIGN_OR_RETURN(const std::unique_ptr<BackupReader> reader, BackupReader::Open(fd));
  ASSIGN_OR_RETURN(const std::optional<std::string> first, reader->Next());
  if (first != kManifestMember) return absl::DataLossError("it is no backup of sandboxd");
  ASSIGN_OR_RETURN(const std::string text, reader->ReadAll(kMaxManifestBytes));
  ASSIGN_OR_RETURN(const BackupManifest manifest, ReadBackupManifest(text));

  // Before the lock too, as taking that may change the folder's mode.
  RETURN_IF_ERROR(CheckVacant(config.state_directory));
  ASSIGN_OR_RETURN(const StateDirectory state, StateDirectory::Acquire(config.state_directory));
  RETURN_IF_ERROR(CheckVacant(state.path()));
  Restoration restoration(config, state);
  ASSIGN_OR_RETURN(std::vector<std::string> notes,
                   RunLoopUntilDone(restoration.Run(*reader, manifest, take_over)));
  notes.insert(notes.begin(),
               absl::StrCat("Restored the backup of ", Printable(manifest.create_time), " to ",
                            Quoted(state.path().native(), PATH_MAX), "."));
  if (!manifest.with_secrets) {
    notes.emplace_back(
        "It has no secrets: put the tenants' own again, with `sandboxctl secret put`.");
  }
  return notes;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Restore(const Config& config,
                                                 const RestoreOptions& options) {
  const UniqueFd file(options.file == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                          : open(options.file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return FileError("open", options.file);
  absl::StatusOr<std::vector<std::string>> notes =
      RestoreFrom(file.get(), config, options.take_over);
  if (notes.ok()) return notes;
  return absl::Status(notes.status().code(),
                      absl::StrCat(Quoted(options.file, PATH_MAX),
                                   " was not restored: ", notes.status().message()));
}

}  // namespace sandboxd
