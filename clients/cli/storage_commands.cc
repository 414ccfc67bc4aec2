#include "clients/cli/storage_commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "base/units.h"
#include "clients/cli/cells.h"
#include "clients/cli/copy/archive.h"
#include "clients/cli/copy/progress.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cli/table.h"
#include "clients/cpp/storage.h"

namespace sandboxd::cli {
namespace {

using client::Storage;

std::string TextOf(const v1::Image& image) { return Printable(image.reference()) + "\n"; }
std::string TextOf(const v1::Volume& volume) { return Printable(volume.name()) + "\n"; }

std::string TextOf(const v1::PruneImagesResponse& pruned) {
  std::string text;
  for (const std::string& reference : pruned.references()) text += Printable(reference) + "\n";
  return text;
}

std::string TextOf(const v1::ListImagesResponse& list) {
  Table rows = {{"IMAGE", "BACKEND", "SIZE", "IN_USE", "FETCHED"}};
  for (const v1::Image& image : list.images()) {
    rows.push_back({image.reference(), image.backend(), FormatSize(image.size_bytes()),
                    image.in_use() ? "yes" : "no", Date(image.create_time())});
  }
  return FormatTable(std::move(rows));
}

std::string TextOf(const v1::Snapshot& snapshot) {
  Table rows = {{"id", snapshot.id()},
                {"name", snapshot.name()},
                {"backend", snapshot.backend()},
                {"labels", Labels(snapshot.labels())},
                {"sandbox", snapshot.sandbox_id()},
                {"image", snapshot.image()},
                {"size", FormatSize(snapshot.size_bytes())},
                {"created", Date(snapshot.create_time())}};
  for (const std::string& line : snapshot.skipped()) rows.push_back({"skipped", line});
  return FormatTable(std::move(rows));
}

std::string TextOf(const v1::ListSnapshotsResponse& list) {
  Table rows = {{"ID", "NAME", "BACKEND", "SIZE", "CREATED", "LABELS"}};
  for (const v1::Snapshot& snapshot : list.snapshots()) {
    rows.push_back({snapshot.id(), snapshot.name(), snapshot.backend(),
                    FormatSize(snapshot.size_bytes()), Date(snapshot.create_time()),
                    Labels(snapshot.labels())});
  }
  return FormatTable(std::move(rows));
}

std::string TextOf(const v1::ListVolumesResponse& list) {
  Table rows = {{"NAME", "BACKEND", "IN_USE", "CREATED", "LABELS"}};
  for (const v1::Volume& volume : list.volumes()) {
    rows.push_back({volume.name(), volume.backend(), volume.in_use() ? "yes" : "no",
                    Date(volume.create_time()), Labels(volume.labels())});
  }
  return FormatTable(std::move(rows));
}

template <typename Message>
absl::Status ShowStored(const absl::StatusOr<Message>& message, const Arguments& arguments) {
  RETURN_IF_ERROR(message);
  return arguments.json ? PrintJson(*message) : Print(TextOf(*message));
}

absl::Status WarnIfAbsent(const absl::StatusOr<bool>& existed, const std::string& name) {
  if (existed.ok() && !*existed) Warn(absl::StrCat("there was no ", Quoted(name), " to delete"));
  return existed.status();
}

template <typename Request>
Request WithLabels(const Arguments& arguments) {
  Request request;
  request.mutable_labels()->insert(arguments.labels.begin(), arguments.labels.end());
  return request;
}

absl::StatusOr<v1::Image> PullWithProgress(const Storage& storage, const std::string& reference,
                                           const std::string& backend) {
  Progress progress;
  uint64_t shown = 0;
  return storage.PullImage(reference, backend, [&](const v1::PullImageResponse& step) {
    progress.set_total(step.total_bytes());
    // After a restart of the daemon it counts from zero again.
    if (step.done_bytes() > shown) progress.Add(step.done_bytes() - shown);
    shown = step.done_bytes();
  });
}

absl::StatusOr<v1::Image> ImportArchive(const Storage& storage, const Arguments& arguments) {
  const std::string& path = arguments.source;
  const UniqueFd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat found = {};
  if (!file.valid() || fstat(file.get(), &found) != 0) return FileError("read", path);
  if (S_ISDIR(found.st_mode)) {
    return storage.ImportImage([&](const Sink& write) { return Pack(path, write); },
                               arguments.image, arguments.backend);
  }
  Progress progress;
  progress.set_total(found.st_size);
  std::vector<char> buffer(256 << 10);
  const auto send = [&](const Sink& write) {
    return Pour([&] { return ReadSome(file.get(), buffer, {}); },
                [&](std::string_view piece) {
                  progress.Add(piece.size());
                  return write(piece);
                });
  };
  return storage.ImportImage(send, arguments.image, arguments.backend);
}

absl::Status TakeSnapshot(const Storage& storage, const Arguments& arguments) {
  auto request = WithLabels<v1::CreateSnapshotRequest>(arguments);
  request.set_sandbox_id(arguments.sandbox_id);
  request.set_name(arguments.name);
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, storage.CreateSnapshot(request));
  if (arguments.json) return PrintJson(snapshot);
  for (const std::string& line : snapshot.skipped()) Warn("left out " + line);
  if (const uint64_t more = snapshot.skipped_total() - snapshot.skipped().size(); more > 0) {
    Warn(absl::StrCat("left out ", more, " more"));
  }
  return Print(Printable(snapshot.id()) + "\n");
}

absl::StatusOr<v1::Volume> MakeVolume(const Storage& storage, const Arguments& arguments) {
  auto request = WithLabels<v1::CreateVolumeRequest>(arguments);
  request.set_name(arguments.name);
  request.set_backend(arguments.backend);
  return storage.CreateVolume(request);
}

}  // namespace

bool IsStorageAction(Action action) {
  return action >= Action::kPullImage && action <= Action::kRemoveVolume;
}

absl::Status PerformStorageCommand(const client::Client& client, const Arguments& arguments) {
  const Storage storage(client);
  switch (arguments.action) {
    case Action::kPullImage:
      return ShowStored(PullWithProgress(storage, arguments.image, arguments.backend), arguments);
    case Action::kImportImage:
      return ShowStored(ImportArchive(storage, arguments), arguments);
    case Action::kListImages:
      return ShowStored(storage.ListImages(), arguments);
    case Action::kRemoveImage:
      return WarnIfAbsent(storage.DeleteImage(arguments.image, arguments.backend), arguments.image);
    case Action::kPruneImages:
      return ShowStored(storage.PruneImages(), arguments);
    case Action::kCreateSnapshot:
      return TakeSnapshot(storage, arguments);
    case Action::kGetSnapshot:
      return ShowStored(storage.GetSnapshot(arguments.snapshot), arguments);
    case Action::kListSnapshots:
      return ShowStored(storage.ListSnapshots(WithLabels<v1::ListSnapshotsRequest>(arguments)),
                        arguments);
    case Action::kRemoveSnapshot:
      return WarnIfAbsent(storage.DeleteSnapshot(arguments.snapshot), arguments.snapshot);
    case Action::kCreateVolume:
      return ShowStored(MakeVolume(storage, arguments), arguments);
    case Action::kListVolumes:
      return ShowStored(storage.ListVolumes(WithLabels<v1::ListVolumesRequest>(arguments)),
                        arguments);
    default:
      return WarnIfAbsent(storage.DeleteVolume(arguments.name), arguments.name);
  }
}

absl::Status PullInView(const client::Client& client, const v1::CreateSandboxRequest& request) {
  if (request.image().empty() || !request.template_name().empty() || isatty(STDERR_FILENO) != 1) {
    return absl::OkStatus();
  }
  const Storage storage(client);
  if (storage.GetImage(request.image(), request.backend()).ok()) return absl::OkStatus();
  Warn("pulling " + request.image());
  return PullWithProgress(storage, request.image(), request.backend()).status();
}

}  // namespace sandboxd::cli
