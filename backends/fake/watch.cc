#include "backends/fake/watch.h"

#include <climits>
#include <string>

#include "absl/strings/str_cat.h"

namespace sandboxd::fake {
namespace {

constexpr size_t kMaxPendingBytes = size_t{512} << 10U;

}  // namespace

void Watch::Notice(ChangeType type, const Node& parent, std::string_view name, const Node& node) {
  if (gone_) return;
  if (&node == directory_.get()) {
    gone_ = type == ChangeType::kRemoved;
    Add({.type = type, .path = ".", .is_directory = true});
    return;
  }
  std::string path(name);
  for (const Node* above = &parent; above != directory_.get();) {
    const Node* const next = above->parent.lock().get();
    if (!recursive_ || next == nullptr || next == above || path.size() >= PATH_MAX) return;
    path = absl::StrCat(above->name, "/", path);
    above = next;
  }
  Add({.type = type, .path = std::move(path), .is_directory = node.is_directory()});
}

void Watch::Add(FileChange change) {
  if (pending_bytes_ < kMaxPendingBytes) {
    pending_bytes_ += sizeof(change) + change.path.size();
    pending_.push_back(std::move(change));
  } else if (pending_.back().type != ChangeType::kOverflow) {
    pending_.push_back({.type = ChangeType::kOverflow, .path = ".", .is_directory = true});
  }
  changed_.NotifyAll();
}

Task<std::vector<FileChange>> Watch::Take() {
  while (pending_.empty() && !gone_) co_await changed_.Wait();
  pending_bytes_ = 0;
  co_return std::exchange(pending_, {});
}

}  // namespace sandboxd::fake
