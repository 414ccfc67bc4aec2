#include "backends/guest/client/guest_files.h"

#include <algorithm>
#include <utility>

#include "backends/guest/client/remote_call.h"
#include "backends/guest/protocol/tree_frames.h"
#include "backends/system/kernel_text.h"

namespace sandboxd {
namespace {

bool StaysBeneath(const std::string& path) {
  return std::ranges::none_of(Fields(path, '/'), [](std::string_view part) {
    return part.empty() || part == "." || part == ".." || part.find('\0') != std::string_view::npos;
  });
}

// Holds a guest's tree to what TreeItem promises, since clients will unpack it.
class TreeChecker {
 public:
  bool Accepts(const TreeItem& item) {
    if (const auto* contents = std::get_if<std::string>(&item)) {
      if (contents->size() > std::min<uint64_t>(missing_bytes_, kFileChunkBytes)) return false;
      missing_bytes_ -= contents->size();
      return true;
    }
    const auto& [info, hard_link] = std::get<TreeEntry>(item);
    const bool has_contents = info.type == FileType::kRegular && hard_link.empty();
    return std::exchange(missing_bytes_, info.size) == 0 && (has_contents || info.size == 0) &&
           IsSound(info) && info.type <= FileType::kFifo && StaysBeneath(info.name) &&
           (hard_link.empty() || (StaysBeneath(hard_link) && IsSound(FileInfo{hard_link})));
  }

  bool complete() const { return missing_bytes_ == 0; }

 private:
  uint64_t missing_bytes_ = 0;
};

// The frames of a source of file contents or of TreeItems.
template <typename Item>
Source<Frame> FramesOf(Source<Item> items) {
  return [items = std::move(items)]() -> Task<absl::StatusOr<std::optional<Frame>>> {
    CO_ASSIGN_OR_RETURN(std::optional<Item> item, co_await items());
    if (!item) co_return std::nullopt;
    co_return ToFrame(*std::move(item));
  };
}

template <typename Call>
std::function<Frame(std::string)> OpenerOf(Call call) {
  return [call = std::move(call)](std::string staging) mutable {
    call.staging = std::move(staging);
    return OpeningOf(call);
  };
}

}  // namespace

Task<absl::StatusOr<Frame>> GuestFiles::ExchangeBulk(BulkOpener open, Sink<Frame> from_guest,
                                                     Source<Frame> to_guest) {
  co_return co_await Exchange(link_, open(""), std::move(from_guest), std::move(to_guest));
}

Task<absl::Status> GuestFiles::Read(FileRef file, ByteRange range, Sink<FileItem> reader) {
  bool described = false;
  uint64_t room = range.length.value_or(UINT64_MAX);
  const auto pass_on = [&](Frame item) -> Task<absl::Status> {
    if (!std::exchange(described, true)) {
      CO_ASSIGN_OR_RETURN(FileInfo info, DecodeFromGuest<FileInfo>(link_, item));
      co_return co_await reader(std::move(info));
    }
    if (item.body.size() > std::min<uint64_t>(room, kFileChunkBytes)) co_return link_.Distrust();
    room -= item.body.size();
    co_return co_await reader(std::move(item.body));
  };
  auto reading = ExchangeBulk(OpenerOf(ReadFileCall{std::move(file), range}), pass_on, nullptr);
  CO_RETURN_IF_ERROR(co_await ReplyTo<ReadFileCall>(link_, std::move(reading)));
  co_return described ? absl::OkStatus() : link_.Distrust();
}

Task<absl::StatusOr<FileInfo>> GuestFiles::Write(FileRef file, std::optional<uint32_t> mode,
                                                 Source<std::string> contents) {
  auto writing = ExchangeBulk(OpenerOf(WriteFileCall{std::move(file), mode}), nullptr,
                              FramesOf(std::move(contents)));
  return ReplyTo<WriteFileCall>(link_, std::move(writing));
}

Task<absl::StatusOr<FileInfo>> GuestFiles::Stat(FileRef file, bool follow_links) {
  return CallGuest(link_, StatCall{std::move(file), follow_links});
}

Task<absl::StatusOr<DirectoryPage>> GuestFiles::List(FileRef directory, DirectoryQuery query) {
  const ListDirectoryCall call = {std::move(directory), std::move(query)};
  CO_ASSIGN_OR_RETURN(DirectoryPage page, co_await CallGuest(link_, call));
  if (page.entries.size() > call.query.limit) co_return link_.Distrust();
  co_return page;
}

Task<absl::Status> GuestFiles::MakeDirectory(FileRef directory, MakeDirectoryOptions options) {
  return CallGuest(link_, MakeDirectoryCall{std::move(directory), options});
}

Task<absl::Status> GuestFiles::Move(FileRef file, MoveOptions options) {
  return CallGuest(link_, MoveCall{std::move(file), std::move(options)});
}

Task<absl::Status> GuestFiles::Remove(FileRef file, RemoveOptions options) {
  return CallGuest(link_, RemoveCall{std::move(file), options});
}

Task<absl::Status> GuestFiles::Chmod(FileRef file, uint32_t mode) {
  return CallGuest(link_, ChmodCall{std::move(file), mode});
}

Task<absl::Status> GuestFiles::ReadTree(FileRef root, std::vector<std::string> exclude,
                                        Sink<TreeItem> reader) {
  TreeChecker checker;
  const auto pass_on = [&](Frame frame) -> Task<absl::Status> {
    std::optional<TreeItem> item = ToTreeItem(std::move(frame));
    if (!item || !checker.Accepts(*item)) co_return link_.Distrust();
    co_return co_await reader(*std::move(item));
  };
  auto reading =
      ExchangeBulk(OpenerOf(ReadTreeCall{std::move(root), std::move(exclude)}), pass_on, nullptr);
  CO_RETURN_IF_ERROR(co_await ReplyTo<ReadTreeCall>(link_, std::move(reading)));
  co_return checker.complete() ? absl::OkStatus() : link_.Distrust();
}

Task<absl::StatusOr<TreeSummary>> GuestFiles::WriteTree(FileRef root, Source<TreeItem> items) {
  // Abandoning the call would drop the entries still on their way, which must stay. So a failed
  // source ends the tree; the guest knows each file's size, and discards one that is cut short.
  absl::Status source_status;
  const Source<TreeItem> until_failure = [&]() -> Task<absl::StatusOr<std::optional<TreeItem>>> {
    absl::StatusOr<std::optional<TreeItem>> item = co_await items();
    source_status = item.status();
    co_return std::move(item).value_or(std::nullopt);
  };
  auto writing =
      ExchangeBulk(OpenerOf(WriteTreeCall{std::move(root)}), nullptr, FramesOf(until_failure));
  absl::StatusOr<TreeSummary> summary = co_await ReplyTo<WriteTreeCall>(link_, std::move(writing));
  CO_RETURN_IF_ERROR(source_status);
  co_return summary;
}

Task<absl::Status> GuestFiles::Watch(FileRef directory, bool recursive,
                                     Sink<std::vector<FileChange>> reader) {
  const auto pass_on = [&](Frame item) -> Task<absl::Status> {
    CO_ASSIGN_OR_RETURN(auto changes, DecodeFromGuest<std::vector<FileChange>>(link_, item));
    for (const FileChange& change : changes) {
      if (change.path != "." && !StaysBeneath(change.path)) co_return link_.Distrust();
    }
    co_return co_await reader(std::move(changes));
  };
  co_return co_await CallGuest(link_, WatchCall{std::move(directory), recursive}, pass_on);
}

}  // namespace sandboxd
