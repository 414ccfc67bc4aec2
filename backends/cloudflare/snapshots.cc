#include "backends/cloudflare/snapshots.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "backends/hosted/errors.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"

namespace sandboxd::cloudflare {
namespace {

constexpr std::string_view kSizeUnit = " bytes";

constexpr size_t kPartBytes = size_t{8} << 20U;
constexpr const char* kPartPrefix = "/workspace/.sandboxd-part-";

constexpr size_t kTarBlockBytes = 512;
constexpr size_t kTarEndBytes = 2 * kTarBlockBytes;  // All zero.

// Patterns for tar, between commas: the channel's files, and the volumes that `mounts` lists in the
// form of /proc/self/mounts.
absl::StatusOr<std::string> ExcludesFor(std::string_view mounts) {
  std::string excludes = ".sandboxd*";
  for (const std::string_view line : absl::StrSplit(mounts, '\n')) {
    std::vector<std::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 2 || !absl::ConsumePrefix(&fields[1], "/workspace/")) continue;
    std::string path;
    if (!absl::CUnescape(fields[1], &path) || absl::StrContains(path, ',')) {
      return Error(Reason::kInvalidArgument, "a snapshot on Cloudflare cannot leave out the mount ",
                   Quoted(fields[1]), "; choose a path without a comma");
    }
    absl::StrReplaceAll({{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}}, &path);
    // The bridge refuses two dots in a row.
    absl::StrAppend(&excludes, ",", absl::StrReplaceAll(path, {{".", "[.]"}}));
  }
  return excludes;
}

Result<> AppendTo(const std::filesystem::path& file, std::string_view bytes, bool is_last) {
  std::error_code reported_below;
  std::filesystem::create_directories(file.parent_path(), reported_below);
  ASSIGN_OR_RETURN(const UniqueFd fd, OpenAt(AT_FDCWD, file, O_WRONLY | O_CREAT | O_APPEND, 0600));
  RETURN_IF_ERROR(WriteAll(fd.get(), bytes, file.native()));
  if (!is_last) return Ok();
  RETURN_IF_ERROR(Checked(fsync(fd.get()), "sync", file.native()));
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenAt(AT_FDCWD, file.parent_path(), O_RDONLY));
  return Checked(fsync(folder.get()), "sync the folder of", file.native());
}

Result<std::string> ReadPart(const std::filesystem::path& file, uint64_t offset, size_t size) {
  ASSIGN_OR_RETURN(const UniqueFd fd, OpenAt(AT_FDCWD, file, O_RDONLY));
  std::string part(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        pread(fd.get(), &part[done], size - done, static_cast<off_t>(offset + done));
    RETURN_IF_ERROR(Checked(got, "read", file.native()));
    if (got == 0) return Failure{Reason::kBackendFailed, file.native() + " has been cut short"};
    done += got;
  }
  return part;
}

}  // namespace

uint64_t Snapshots::SizeOf(const hosted::Asset& asset) {
  std::string_view id = asset.native_id;
  uint64_t size = 0;
  return absl::ConsumeSuffix(&id, kSizeUnit) && absl::SimpleAtoi(id, &size) ? size : 0;
}

Task<absl::StatusOr<std::string>> Snapshots::Take(Container& container, std::string name) {
  const hosted::Config& config = container.config();
  CO_ASSIGN_OR_RETURN(const std::string mounts,
                      co_await container.Run("list its mounts", "cat /proc/self/mounts"));
  CO_ASSIGN_OR_RETURN(const std::string excludes, ExcludesFor(mounts));
  CO_ASSIGN_OR_RETURN(const auto archive, co_await container.Persist(excludes));

  uint64_t size = 0;
  uint64_t zeros_at_end = 0;
  for (bool ended = false; !ended;) {
    auto read = co_await WithTimeout(config.timeout, archive->Read());
    if (!read) co_return Error(Reason::kBackendUnavailable, "Cloudflare's archive has stalled");
    CO_RETURN_IF_ERROR(*read);
    ended = !(*read)->has_value();
    std::string piece = std::move(**read).value_or("");
    size += piece.size();
    if (size > max_bytes_) {
      co_return Error(Reason::kLimitReached, "the workspace holds more than ",
                      FormatSize(max_bytes_), ", the backend's max_snapshot_size");
    }
    const size_t last = piece.find_last_not_of('\0');
    zeros_at_end =
        last == std::string::npos ? zeros_at_end + piece.size() : piece.size() - last - 1;
    auto appending = worker_.Run([file = folder_ / name, piece = std::move(piece), ended] {
      return BackendStatus(AppendTo(file, piece, ended));
    });
    CO_RETURN_IF_ERROR(co_await appending);
  }
  if (size % kTarBlockBytes != 0 || zeros_at_end < kTarEndBytes) {
    co_return hosted::BadReply(config, "it is not a whole tar archive");
  }
  co_return absl::StrCat(size, kSizeUnit);
}

// The route `hydrate` takes only 32 MiB, and its tar applies the umask to every file.
Task<absl::Status> Snapshots::Restore(Container& container, hosted::Asset snapshot) {
  const uint64_t size = SizeOf(snapshot);
  for (uint64_t at = 0; at < size; at += kPartBytes) {
    auto reading = worker_.Run([file = folder_ / snapshot.name, at, size] {
      return BackendStatusOr(ReadPart(file, at, std::min<uint64_t>(kPartBytes, size - at)));
    });
    CO_ASSIGN_OR_RETURN(std::string part, co_await reading);
    std::string path = absl::StrCat(kPartPrefix, absl::Dec(at, absl::kZeroPad20));
    CO_RETURN_IF_ERROR(co_await container.PutFile(std::move(path), std::move(part)));
  }
  std::string script = absl::Substitute(
      R"sh([ "$$(cat $0* | wc -c)" = $1 ] || { echo a part is missing >&2; exit 1; }; )sh"
      "cat $0* | tar -xpf - -C /workspace && rm $0*",
      kPartPrefix, size);
  co_return (co_await container.Run("unpack the snapshot", std::move(script))).status();
}

Task<absl::Status> Snapshots::Delete(const std::string& name) {
  return worker_.Run([file = folder_ / name] {
    const Result<> removed = Checked(unlink(file.c_str()), "remove", file.native());
    return removed.FailedWith(ENOENT) ? absl::OkStatus() : BackendStatus(removed);
  });
}

}  // namespace sandboxd::cloudflare
