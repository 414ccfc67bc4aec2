#include "backends/guest/program/directory_watch.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "backends/guest/program/paths.h"
#include "backends/system/files.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxBatchBytes = size_t{512} << 10U;

Failure OutOfWatches(std::string_view setting) {
  return {
      Reason::kLimitReached,
      "the host allows no more watches; close some, or raise fs.inotify." + std::string(setting)};
}

}  // namespace

Task<Result<std::unique_ptr<DirectoryWatch>>> DirectoryWatch::Start(Account account,
                                                                    std::string root,
                                                                    bool recursive) {
  std::unique_ptr<DirectoryWatch> self(
      new DirectoryWatch(std::move(account), std::move(root), recursive));
  self->inotify_ = Pollable::Adopt(UniqueFd(inotify_init1(IN_CLOEXEC)));
  if (!self->inotify_) co_return OutOfWatches("max_user_instances");
  CO_RETURN_IF_ERROR(self->Add("", /*report_contents=*/false));
  CO_RETURN_IF_ERROR(co_await self->AddQueued(/*report_contents=*/false));
  co_return self;
}

DirectoryWatch::DirectoryWatch(Account account, std::string root, bool recursive)
    : account_(std::move(account)), root_(std::move(root)), recursive_(recursive) {}

Task<Result<std::vector<FileChange>>> DirectoryWatch::Next() {
  std::vector<char> events(size_t{16} << 10U);
  while (changes_.empty() && !root_gone_) {
    co_await inotify_->Readable();
    const ssize_t count = read(inotify_->fd(), events.data(), events.size());
    for (ssize_t at = 0; at < count && !root_gone_;) {
      const auto* event = reinterpret_cast<const inotify_event*>(events.data() + at);
      Handle(*event);
      at += static_cast<ssize_t>(sizeof(*event) + event->len);
    }
    // What a new directory got before its watch was in place would otherwise be missed.
    CO_RETURN_IF_ERROR(co_await AddQueued(/*report_contents=*/true));
  }
  changes_bytes_ = 0;
  co_return std::exchange(changes_, {});
}

Result<> DirectoryWatch::Add(const std::string& path, bool report_contents) {
  constexpr uint32_t kEvents = IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_MOVE |
                               IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK;
  const ActingAs acting(account_);
  const std::string prefix = path.empty() ? "" : path + '/';
  ASSIGN_OR_RETURN(
      const UniqueFd directory,
      path.empty() ? OpenPath(AT_FDCWD, root_, O_RDONLY | O_DIRECTORY)
                   : OpenPath(AT_FDCWD, root_ + '/' + path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  const int watch = inotify_add_watch(inotify_->fd(), PathOfFd(directory.get()).c_str(), kEvents);
  if (watch < 0) return OutOfWatches("max_user_watches");
  prefixes_[watch] = prefix;
  if (!recursive_) return Ok();

  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(directory.get(), path));
  for (const std::string& name : names) {
    struct stat status = {};
    if (IsTemporaryName(name) ||
        fstatat(directory.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    if (S_ISDIR(status.st_mode)) queued_.push_back(prefix + name);
    if (report_contents) Report(ChangeType::kCreated, prefix + name, S_ISDIR(status.st_mode));
  }
  return Ok();
}

Task<Result<>> DirectoryWatch::AddQueued(bool report_contents) {
  while (!queued_.empty()) {
    const std::string path = std::move(queued_.back());
    queued_.pop_back();
    // A directory that has gone, or that the account cannot read, has nothing to show.
    const Result<> added = Add(path, report_contents);
    if (!added.ok() && added.status().reason == Reason::kLimitReached) co_return added;
    co_await Yield();
  }
  co_return Ok();
}

void DirectoryWatch::Forget(const std::string& path) {
  std::erase_if(prefixes_, [this, prefix = path + '/'](const auto& watch) {
    if (!watch.second.starts_with(prefix)) return false;
    inotify_rm_watch(inotify_->fd(), watch.first);
    return true;
  });
}

void DirectoryWatch::Handle(const inotify_event& event) {
  const auto has = [&](uint32_t bits) { return (event.mask & bits) != 0; };
  if (has(IN_Q_OVERFLOW)) {
    Report(ChangeType::kOverflow, ".", true);
    queued_.emplace_back();  // New directories may be among what was lost.
    return;
  }
  const auto watch = prefixes_.find(event.wd);
  if (watch == prefixes_.end()) return;
  if (event.len == 0) {
    if (watch->second.empty() && has(IN_DELETE_SELF | IN_MOVE_SELF | IN_IGNORED)) {
      root_gone_ = true;
      Report(ChangeType::kRemoved, ".", true);
    }
    if (has(IN_IGNORED)) prefixes_.erase(watch);
    return;
  }
  if (IsTemporaryName(event.name)) return;

  const std::string path = watch->second + event.name;
  if (has(IN_CREATE | IN_MOVED_TO)) {
    Report(ChangeType::kCreated, path, has(IN_ISDIR));
    if (has(IN_ISDIR) && recursive_) queued_.push_back(path);
  } else if (has(IN_DELETE | IN_MOVED_FROM)) {
    Report(ChangeType::kRemoved, path, has(IN_ISDIR));
    if (has(IN_ISDIR) && has(IN_MOVED_FROM)) Forget(path);
  } else {
    Report(ChangeType::kModified, path, has(IN_ISDIR));
  }
}

void DirectoryWatch::Report(ChangeType type, std::string path, bool is_directory) {
  changes_bytes_ += path.size() + sizeof(FileChange);
  FileChange change = {type, std::move(path), is_directory};
  if (changes_bytes_ > kMaxBatchBytes) change = {ChangeType::kOverflow, ".", true};
  if (changes_.empty() || changes_.back().type != change.type ||
      changes_.back().path != change.path) {
    changes_.push_back(std::move(change));
  }
}

}  // namespace sandboxd
