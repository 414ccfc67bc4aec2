#include "backends/guest/program/file_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "backends/guest/program/atomic_file.h"
#include "backends/guest/program/bulk_items.h"
#include "backends/guest/program/directory_watch.h"
#include "backends/guest/program/items.h"
#include "backends/guest/program/move_and_remove.h"
#include "backends/guest/program/paths.h"
#include "backends/guest/program/tree_reader.h"
#include "backends/guest/program/tree_writer.h"
#include "backends/guest/protocol/tree_frames.h"
#include "backends/system/files.h"
#include "base/async/event_loop.h"
#include "base/bulk_bytes.h"

namespace sandboxd {
namespace {

// Where a write to `path` lands, and what is there now.
struct Destination {
  Entry entry;
  std::optional<FileInfo> existing;
};

Result<Destination> FindDestination(const std::string& requested) {
  constexpr int kMaxLinks = 40;
  std::string path = requested;
  for (int links = 0; links <= kMaxLinks; ++links) {
    PathParts parts = SplitPath(path);
    if (path.ends_with('/') || parts.name == "." || parts.name == "..") {
      return SystemFailure(EISDIR, "write", requested);
    }
    ASSIGN_OR_RETURN(UniqueFd parent, MakeDirectories(AT_FDCWD, parts.parent));
    struct stat status = {};
    if (fstatat(parent.get(), parts.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno != ENOENT) return SystemFailure("write", requested);
      return Destination{{std::move(parent), std::move(parts.name)}, std::nullopt};
    }
    ASSIGN_OR_RETURN(FileInfo existing, Describe(parent.get(), parts.name, status));
    if (existing.type == FileType::kSymlink) {
      const std::string& target = existing.link_target;
      path = target.starts_with('/') ? target : parts.parent + '/' + target;
      continue;
    }
    RETURN_IF_ERROR(RequireRegular(status.st_mode, requested));
    // Renaming asks only the directory, but a read-only file should stay so.
    RETURN_IF_ERROR(
        Checked(faccessat(parent.get(), parts.name.c_str(), W_OK, AT_EACCESS), "write", requested));
    return Destination{{std::move(parent), std::move(parts.name)}, std::move(existing)};
  }
  return SystemFailure(ELOOP, "write", requested);
}

Result<FileInfo> DescribeOpen(int fd, const std::string& path) {
  ASSIGN_OR_RETURN(FileInfo info, Describe(fd, ""));
  info.name = SplitPath(path).name;
  return info;
}

Result<TreeWalker> WalkContents(const std::string& path) {
  ASSIGN_OR_RETURN(UniqueFd directory, OpenPath(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListNames(directory.get(), path));
  return TreeWalker(std::move(directory), std::move(names));
}

}  // namespace

Result<FileCalls::Target> FileCalls::Resolve(const FileRef& file) const {
  ASSIGN_OR_RETURN(Account account, defaults_.AccountFor(file.user));
  return Target{std::move(account), defaults_.Absolute(file.path)};
}

Task<Result<>> FileCalls::Serve(ReadFileCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  CO_ASSIGN_OR_RETURN(const UniqueFd file,
                      As(target.account, [&] { return OpenForReading(AT_FDCWD, target.path); }));
  CO_ASSIGN_OR_RETURN(const FileInfo info, DescribeOpen(file.get(), target.path));
  CO_RETURN_IF_ERROR(co_await SendItem(stream, {.head = Encode(info)}));

  uint64_t offset = std::min<uint64_t>(call.range.offset, INT64_MAX);
  const uint64_t end =
      offset + std::min(call.range.length.value_or(UINT64_MAX), INT64_MAX - offset);
  BulkItems items(stream, std::move(call.staging));
  while (offset < end) {
    // Files of /proc have no size, and others grow, so the size is only a hint.
    const uint64_t expected = std::max<uint64_t>(info.size - std::min(info.size, offset), 16384);
    std::string piece =
        UnfilledString(std::min<uint64_t>({end - offset, expected, kFileChunkBytes}));
    const ssize_t count = pread(file.get(), piece.data(), piece.size(), static_cast<off_t>(offset));
    CO_RETURN_IF_ERROR(Checked(count, "read", target.path));
    if (count == 0) break;
    piece.resize(count);
    offset += count;
    CO_RETURN_IF_ERROR(co_await items.Send({.body = std::move(piece)}));
    if (count == kFileChunkBytes) co_await Yield();
  }
  co_return co_await items.Flush();
}

Task<Result<FileInfo>> FileCalls::Serve(WriteFileCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  CO_ASSIGN_OR_RETURN(Destination destination,
                      As(target.account, [&] { return FindDestination(target.path); }));
  CO_ASSIGN_OR_RETURN(const std::unique_ptr<AtomicFile> file,
                      AtomicFile::Begin(target.account, std::move(destination.entry), target.path));
  BulkItems items(stream, std::move(call.staging));
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::optional<Frame> piece, co_await items.Receive());
    if (!piece) break;
    CO_RETURN_IF_ERROR(file->Append(piece->body));
  }
  const std::optional<FileInfo>& old = destination.existing;
  if (old) {
    // The file keeps its owner if the writer may give it away, as root may.
    As(target.account, [&] { return fchown(file->fd(), old->uid, old->gid); });
  }
  CO_RETURN_IF_ERROR(file->Commit(call.mode.value_or(old ? old->mode : 0644)));
  co_return DescribeOpen(file->fd(), target.path);
}

Task<Result<FileInfo>> FileCalls::Serve(StatCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  const ActingAs acting(target.account);
  const int flags = O_PATH | (call.follow_links ? 0 : O_NOFOLLOW);
  CO_ASSIGN_OR_RETURN(const UniqueFd file, OpenPath(AT_FDCWD, target.path, flags));
  co_return DescribeOpen(file.get(), target.path);
}

Task<Result<DirectoryPage>> FileCalls::Serve(ListDirectoryCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  const ActingAs acting(target.account);
  CO_ASSIGN_OR_RETURN(const UniqueFd directory,
                      OpenPath(AT_FDCWD, target.path, O_RDONLY | O_DIRECTORY));
  struct stat status = {};
  CO_RETURN_IF_ERROR(Checked(fstat(directory.get(), &status), "stat", target.path));
  Listing listing = {status.st_dev, status.st_ino};
  if (!call.query.after.empty() && call.query.after == listing_.next &&
      listing.device == listing_.device && listing.inode == listing_.inode) {
    listing = std::exchange(listing_, {});
  } else {
    CO_ASSIGN_OR_RETURN(listing.names, ListNames(directory.get(), target.path));
    std::erase_if(listing.names, IsTemporaryName);
  }

  DirectoryPage page;
  size_t bytes = 0;
  auto name = std::ranges::upper_bound(listing.names, call.query.after);
  for (; name != listing.names.end(); ++name) {
    if (page.entries.size() >= std::max(call.query.limit, 1U) || bytes >= kMaxDirectoryPageBytes) {
      page.next = listing.next = *(name - 1);
      listing_ = std::move(listing);
      break;
    }
    Result<FileInfo> info = Describe(directory.get(), *name);
    if (info.FailedWith(ENOENT)) continue;
    CO_RETURN_IF_ERROR(info);
    bytes += info->name.size() + info->link_target.size();
    page.entries.push_back(*std::move(info));
  }
  co_return page;
}

Task<Result<>> FileCalls::Serve(MakeDirectoryCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  const ActingAs acting(target.account);
  const PathParts parts = SplitPath(target.path);
  CO_ASSIGN_OR_RETURN(const UniqueFd parent,
                      call.options.parents
                          ? MakeDirectories(AT_FDCWD, parts.parent)
                          : OpenPath(AT_FDCWD, parts.parent, O_PATH | O_DIRECTORY));
  const Result<> made = Checked(mkdirat(parent.get(), parts.name.c_str(), call.options.mode),
                                "make the directory", target.path);
  if (made.FailedWith(EEXIST) && call.options.parents &&
      OpenPath(AT_FDCWD, target.path, O_PATH | O_DIRECTORY).ok()) {
    co_return Ok();
  }
  CO_RETURN_IF_ERROR(made);
  // The umask has had a say so far.
  CO_ASSIGN_OR_RETURN(const UniqueFd directory,
                      OpenPath(parent.get(), parts.name, O_PATH | O_NOFOLLOW));
  co_return Checked(chmod(PathOfFd(directory.get()).c_str(), call.options.mode), "chmod",
                    target.path);
}

Task<Result<>> FileCalls::Serve(MoveCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  call.options.destination = defaults_.Absolute(call.options.destination);
  co_return co_await MovePath(target.account, target.path, call.options);
}

Task<Result<>> FileCalls::Serve(RemoveCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  const Result<> removed = co_await RemovePath(target.account, target.path, call.options.recursive);
  co_return removed.FailedWith(ENOENT) && call.options.allow_missing ? Ok() : removed;
}

Task<Result<>> FileCalls::Serve(ChmodCall call) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  const ActingAs acting(target.account);
  CO_ASSIGN_OR_RETURN(const UniqueFd file, OpenPath(AT_FDCWD, target.path, O_PATH));
  co_return Checked(chmod(PathOfFd(file.get()).c_str(), call.mode), "chmod", target.path);
}

Task<Result<>> FileCalls::Serve(ReadTreeCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  CO_ASSIGN_OR_RETURN(TreeWalker walker,
                      As(target.account, [&] { return WalkContents(target.path); }));
  TreeReader reader(target.account, std::move(walker), std::move(call.exclude));
  BulkItems items(stream, std::move(call.staging));
  while (true) {
    CO_ASSIGN_OR_RETURN(std::optional<std::vector<TreeItem>> batch, reader.NextBatch());
    if (!batch) co_return co_await items.Flush();
    for (TreeItem& item : *batch) {
      CO_RETURN_IF_ERROR(co_await items.Send(ToFrame(std::move(item))));
    }
    co_await Yield();
  }
}

Task<Result<TreeSummary>> FileCalls::Serve(WriteTreeCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  CO_ASSIGN_OR_RETURN(UniqueFd root,
                      As(target.account, [&] { return MakeDirectories(AT_FDCWD, target.path); }));
  TreeWriter writer(target.account, std::move(root));
  BulkItems items(stream, std::move(call.staging));
  // Thousands of entries may be waiting, and a guest that stays silent for long loses its channel.
  constexpr std::chrono::milliseconds kLongestTurn{20};
  auto yielded = std::chrono::steady_clock::now();
  while (true) {
    if (std::chrono::steady_clock::now() - yielded > kLongestTurn) {
      co_await Yield();
      yielded = std::chrono::steady_clock::now();
    }
    CO_ASSIGN_OR_RETURN(std::optional<Frame> frame, co_await items.Receive());
    if (!frame) co_return writer.Finish();
    const std::optional<TreeItem> item = ToTreeItem(*std::move(frame));
    if (!item) co_return Failure{Reason::kInternal, "the guest got a malformed tree entry"};
    CO_RETURN_IF_ERROR(writer.Add(*item));
  }
}

Task<Result<>> FileCalls::Serve(WatchCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const Target target, Resolve(call.file));
  CO_ASSIGN_OR_RETURN(const std::unique_ptr<DirectoryWatch> watch,
                      co_await DirectoryWatch::Start(target.account, target.path, call.recursive));
  std::vector<FileChange> changes;
  do {
    CO_RETURN_IF_ERROR(co_await SendItem(stream, {.head = Encode(changes)}));
    CO_ASSIGN_OR_RETURN(changes, co_await watch->Next());
  } while (!changes.empty());
  co_return Ok();
}

}  // namespace sandboxd
