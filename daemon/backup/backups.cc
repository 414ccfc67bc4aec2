#include "daemon/backup/backups.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <functional>
#include <memory>
#include <set>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/audit/trail_copy.h"
#include "daemon/backup/backup_archive.h"
#include "daemon/backup/backup_manifest.h"
#include "daemon/core/error.h"
#include "daemon/core/storage_archiver.h"
#include "daemon/secrets/private_file.h"
#include "daemon/store/database_copy.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr uint64_t kBackupStepBytes = uint64_t{1} << 20U;
constexpr size_t kMaxBackupWarnings = 100;

struct CopiedDatabase {
  ExportedPart file;
  std::vector<Asset> assets;
};

// No file if there is none.
absl::StatusOr<ExportedPart> OpenWhole(const std::filesystem::path& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid() && errno == ENOENT) return ExportedPart();
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return FileError("open", path);
  return ExportedPart{std::make_shared<UniqueFd>(std::move(fd)),
                      static_cast<uint64_t>(info.st_size)};
}

absl::StatusOr<CopiedDatabase> CopyRecords(const std::filesystem::path& state_directory) {
  // A kind that is not named here stays behind, as befits one that holds a key, or that belongs to
  // running sandboxes or to this one daemon.
  const std::vector<std::string> kept = {
      "image",        "preview_listener", "snapshot",    "tenant", "token",
      "usage_cursor", "usage_stretch",    "usage_total", "volume"};
  const std::filesystem::path scratch = state_directory / "backup.db";
  unlink(scratch.c_str());
  const absl::Cleanup remove = [&] { unlink(scratch.c_str()); };
  ASSIGN_OR_RETURN(const std::vector<Document> documents,
                   CopyDatabase(state_directory / kDatabaseMember, scratch, kept));
  CopiedDatabase copied;
  ASSIGN_OR_RETURN(copied.file, OpenWhole(scratch));
  for (const AssetKind kind : {AssetKind::kVolume, AssetKind::kSnapshot, AssetKind::kImage}) {
    for (const Document& document : documents) {
      if (document.kind != NameOf(kind)) continue;
      ASSIGN_OR_RETURN(copied.assets.emplace_back(), ReadAssetDocument(kind, document));
    }
  }
  return copied;
}

// From the state folder.
absl::StatusOr<std::vector<std::string>> ListSecretFiles(const std::filesystem::path& state) {
  std::vector<std::string> names;
  std::error_code error;
  if (!std::filesystem::exists(state / kSecretMembers, error)) return names;
  std::filesystem::recursive_directory_iterator next(state / kSecretMembers, error);
  for (; !error && next != std::filesystem::end(next); next.increment(error)) {
    if (next->path().extension() == ".json")
      names.push_back(next->path().lexically_relative(state));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "list the tenants' secrets");
  return names;
}

std::string Named(const Asset& asset) {
  return absl::StrCat("the ", NameOf(asset.kind), " ",
                      Quoted(asset.name.empty() ? asset.id : asset.name), " of tenant ",
                      Quoted(asset.tenant));
}

// What the worker uses, which may go on after the backup is cancelled.
struct BackupWork {
  std::unique_ptr<BackupWriter> writer;
  std::atomic<bool> cancelled = false;
  ExportedPart exported;
};

class BackupRun {
 public:
  BackupRun(const Backups::Parts& parts, WorkerPool& worker, BackupOptions options,
            Sink<std::string> output)
      : parts_(parts), worker_(worker), options_(options), output_(std::move(output)) {}
  BackupRun(const BackupRun&) = delete;
  BackupRun& operator=(const BackupRun&) = delete;
  ~BackupRun() { work_->cancelled = true; }

  Task<absl::StatusOr<BackupSummary>> Run() {
    const std::shared_ptr<void> suspension = parts_.catalog.SuspendCollecting();
    const std::string manifest = WriteBackupManifest(
        {absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone()),
         options_.with_secrets});
    auto copy = std::bind_front(CopyRecords, parts_.state_directory);
    CO_ASSIGN_OR_RETURN(CopiedDatabase database, co_await worker_.Run(std::move(copy)));
    // After the database, so that it has the record of all that is in there.
    CO_ASSIGN_OR_RETURN(TrailCopy trail, CopyTrail(parts_.audit_settings, parts_.state_directory));
    CO_ASSIGN_OR_RETURN(const Archivers archivers, FindArchivers(database.assets));

    CO_ASSIGN_OR_RETURN(work_->writer, BackupWriter::Make());
    CO_RETURN_IF_ERROR(co_await AddText(kManifestMember, manifest));
    CO_RETURN_IF_ERROR(co_await AddFile(kDatabaseMember, std::move(database.file)));
    if (options_.with_secrets) CO_RETURN_IF_ERROR(co_await AddSecrets());
    CO_RETURN_IF_ERROR(co_await AddTrail(std::move(trail)));
    for (const Asset& asset : database.assets) {
      ++summary_.assets[asset.kind];
      StorageArchiver* const archiver = archivers.at(asset.backend);
      if (archiver != nullptr) CO_RETURN_IF_ERROR(co_await AddContents(asset, *archiver));
    }
    CO_RETURN_IF_ERROR(co_await Step(&BackupWriter::Finish));
    co_return summary_;
  }

 private:
  using Archivers = std::map<std::string, StorageArchiver*>;  // Null if there is none.
  using Writing = std::function<absl::Status(BackupWriter&)>;

  absl::StatusOr<Archivers> FindArchivers(const std::vector<Asset>& assets) {
    Archivers archivers;
    for (const Asset& asset : assets) {
      if (archivers.contains(asset.backend)) continue;
      const auto registered = parts_.registry.FindAvailable(asset.backend);
      Storage* const storage = registered.ok() ? (*registered)->backend->storage() : nullptr;
      archivers[asset.backend] = storage != nullptr ? storage->archiver() : nullptr;
      const std::string backend = "backend " + Quoted(asset.backend);
      if (storage == nullptr) {
        RETURN_IF_ERROR(Tolerate(Error(
            Reason::kBackendUnavailable, "the contents on ", backend, " cannot be reached: ",
            registered.ok() ? "`sandboxctl doctor` says why" : registered.status().message())));
      } else if (storage->archiver() == nullptr) {
        Warn(backend + " keeps its contents itself, so the backup has only their records");
      }
    }
    return archivers;
  }

  Task<absl::Status> AddSecrets() {
    auto list = std::bind_front(ListSecretFiles, parts_.state_directory);
    CO_ASSIGN_OR_RETURN(std::vector<std::string> names, co_await worker_.Run(std::move(list)));
    names.emplace_back(kEgressKeyMember);
    if (parts_.audit_settings.key_file.empty()) names.emplace_back(kAuditKeyMember);
    for (const std::string& name : names) {
      CO_ASSIGN_OR_RETURN(ExportedPart file, OpenWhole(parts_.state_directory / name));
      if (file.file) CO_RETURN_IF_ERROR(co_await AddFile(name, std::move(file)));
    }
    co_return absl::OkStatus();
  }

  Task<absl::Status> AddTrail(TrailCopy trail) {
    for (TrailCopy::File& file : trail.files) {
      ExportedPart part = {std::make_shared<UniqueFd>(std::move(file.fd)), file.size};
      CO_RETURN_IF_ERROR(co_await AddFile(file.name, std::move(part)));
    }
    if (trail.head.empty()) co_return absl::OkStatus();
    co_return co_await AddText(kAuditHeadMember, trail.head);
  }

  Task<absl::Status> AddContents(const Asset& asset, StorageArchiver& archiver) {
    CO_ASSIGN_OR_RETURN(const std::vector<std::string> parts, archiver.PartsOf(asset.handle));
    for (const std::string& part : parts) {
      const std::string name = absl::StrCat(kBackendMembers, "/", asset.backend, "/", part);
      if (!added_.insert(name).second) continue;
      const absl::Status exported = co_await ExportAtRest(asset, archiver, part);
      if (!exported.ok()) {
        co_return Error(ReasonOf(exported).value_or(Reason::kBackendFailed), Named(asset), ": ",
                        exported.message());
      }
      for (const std::string& skipped : work_->exported.skipped) {
        Warn(absl::StrCat(Named(asset), " lacks ", skipped));
      }
      CO_RETURN_IF_ERROR(co_await AddFile(name, std::move(work_->exported)));
    }
    co_return absl::OkStatus();
  }

  // Only volumes change.
  Task<absl::Status> ExportAtRest(const Asset& asset, StorageArchiver& archiver,
                                  const std::string& part) {
    const auto copy = [work = work_, &archiver, part]() -> absl::Status {
      ASSIGN_OR_RETURN(work->exported, archiver.Export(part, work->cancelled));
      return absl::OkStatus();
    };
    if (asset.kind == AssetKind::kVolume) {
      absl::Status copied = co_await parts_.sandboxes.WithVolumeStill(asset.id, worker_.Run(copy));
      if (ReasonOf(copied) != Reason::kCapabilityMissing) co_return copied;
      if (!options_.allow_partial) co_return Tolerate(copied);
      Warn(Named(asset) + " was copied while a sandbox could write to it");
    }
    co_return co_await worker_.Run(copy);
  }

  Task<absl::Status> AddText(std::string name, std::string text) {
    return Step([name = std::move(name), text = std::move(text)](BackupWriter& writer) {
      RETURN_IF_ERROR(writer.Begin(name, text.size()));
      return writer.Write(text);
    });
  }

  Task<absl::Status> AddFile(std::string name, ExportedPart part) {
    const Writing begin = [name, size = part.size](BackupWriter& writer) {
      return writer.Begin(name, size);
    };
    CO_RETURN_IF_ERROR(co_await Step(begin));
    for (uint64_t offset = 0; offset < part.size; offset += kBackupStepBytes) {
      const Writing copy =
          [name, file = part.file, offset = static_cast<off_t>(offset),
           count = std::min(part.size - offset, kBackupStepBytes)](BackupWriter& writer) {
            std::string bytes(count, '\0');
            errno = ENODATA;  // For a file that has shrunk.
            const bool whole = pread(file->get(), bytes.data(), count, offset) == std::ssize(bytes);
            return whole ? writer.Write(bytes) : FileError("read", name);
          };
      CO_RETURN_IF_ERROR(co_await Step(copy));
    }
    co_return absl::OkStatus();
  }

  Task<absl::Status> Step(Writing writing) {
    auto write = [work = work_, writing = std::move(writing)]() -> absl::StatusOr<std::string> {
      RETURN_IF_ERROR(writing(*work->writer));
      return work->writer->TakeOutput();
    };
    CO_ASSIGN_OR_RETURN(const std::string bytes, co_await worker_.Run(std::move(write)));
    summary_.size_bytes += bytes.size();
    for (size_t offset = 0; offset < bytes.size(); offset += kBackupStepBytes) {
      CO_RETURN_IF_ERROR(co_await output_(bytes.substr(offset, kBackupStepBytes)));
    }
    co_return absl::OkStatus();
  }

  absl::Status Tolerate(const absl::Status& lack) {
    if (!options_.allow_partial) {
      return Error(ReasonOf(lack).value_or(Reason::kInternal), lack.message(),
                   "; to go on all the same, allow a partial backup");
    }
    Warn(std::string(lack.message()));
    return absl::OkStatus();
  }

  void Warn(std::string warning) {
    std::vector<std::string>& warnings = summary_.warnings;
    if (warnings.size() < kMaxBackupWarnings) {
      warnings.push_back(std::move(warning));
    } else {
      warnings.back() = "there are more warnings";
    }
  }

  const Backups::Parts& parts_;
  WorkerPool& worker_;
  const BackupOptions options_;
  const Sink<std::string> output_;
  const std::shared_ptr<BackupWork> work_ = std::make_shared<BackupWork>();
  std::set<std::string> added_;
  BackupSummary summary_;
};

}  // namespace

Task<absl::StatusOr<BackupSummary>> Backups::Create(std::string caller, BackupOptions options,
                                                    Sink<std::string> output) {
  if (std::exchange(running_, true)) {
    co_return Error(Reason::kLimitReached, "another backup is under way; retry once it has ended");
  }
  const absl::Cleanup done = [this] { running_ = false; };
  const AuditRecord intent = {.action = "backup.create",
                              .caller = caller,
                              .details = {{"with_secrets", options.with_secrets},
                                          {"allow_partial", options.allow_partial}}};
  CO_ASSIGN_OR_RETURN(AuditedAction action, AuditedAction::Begin(parts_.audit, intent));
  // The newest usage is only in memory. Its save must not be cut short with this call.
  saving_.Spawn(parts_.usage.Save());
  co_await saving_.Join();
  BackupRun run(parts_, worker_ ? *worker_ : worker_.emplace(1), options, std::move(output));
  absl::StatusOr<BackupSummary> summary = co_await run.Run();
  if (summary.ok()) {
    action.Finish(kSucceeded, {{"bytes", static_cast<int64_t>(summary->size_bytes)},
                               {"warnings", std::ssize(summary->warnings)}});
    co_return summary;
  }
  const absl::Status& cause = summary.status();
  action.Finish(cause);
  Log(LogLevel::kError, "a backup failed", {{"error", cause.message()}});
  co_return Error(ReasonOf(cause).value_or(Reason::kStateUnavailable),
                  "no backup was made: ", cause.message());
}

}  // namespace sandboxd
