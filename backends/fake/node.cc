#include "backends/fake/node.h"

#include <utility>
#include <vector>

#include "base/status_macros.h"

namespace sandboxd::fake {

// Moves can nest directories to any depth, so this must not recurse.
Node::~Node() {
  std::vector<std::shared_ptr<Node>> orphans;
  const auto take_entries = [&](Node& directory) {
    for (auto& [unused, entry] : directory.entries) orphans.push_back(std::move(entry.node));
    directory.entries.clear();
  };
  take_entries(*this);
  while (!orphans.empty()) {
    const std::shared_ptr<Node> orphan = std::move(orphans.back());
    orphans.pop_back();
    take_entries(*orphan);
  }
}

bool Node::Allows(uint32_t access) const {
  constexpr uint32_t kOwnerShift = 6;
  return ((owner == kUserId ? mode >> kOwnerShift : mode) & access) == access;
}

std::shared_ptr<Node> Node::Find(std::string_view entry) const {
  const auto found = entries.find(entry);
  return found == entries.end() ? nullptr : found->second.node;
}

absl::Status Node::Append(std::string bytes) {
  RETURN_IF_ERROR(charge.Add(bytes.size()));
  contents.Append(std::move(bytes));
  return absl::OkStatus();
}

FileInfo Node::Describe(std::string_view shown_name) const {
  constexpr uint64_t kDirectorySize = 4096;
  return {
      .name = std::string(shown_name),
      .type = type,
      .size = is_directory() ? kDirectorySize : contents.size(),
      .mode = mode,
      .uid = owner,
      .gid = owner,
      .modify_time = modify_time,
      .link_target = type == FileType::kSymlink ? std::string(contents) : "",
  };
}

}  // namespace sandboxd::fake
