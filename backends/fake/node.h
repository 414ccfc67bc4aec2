#ifndef BACKENDS_FAKE_NODE_H_
#define BACKENDS_FAKE_NODE_H_

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "backends/fake/quota.h"
#include "daemon/core/file_values.h"

namespace sandboxd::fake {

// The uid and gid of a sandbox's one user.
inline constexpr uint32_t kUserId = 1000;

// Kinds of access, as the permission bits for others.
inline constexpr uint32_t kRead = S_IROTH;
inline constexpr uint32_t kWrite = S_IWOTH;
inline constexpr uint32_t kSearch = S_IXOTH;

// A file of any type, like an inode. Holding one is like holding it open. A write makes a new node,
// so the contents of one that has a name never change.
struct Node {
  struct Entry {
    std::shared_ptr<Node> node;
    Charge charge;
  };

  Node(FileType type, uint32_t mode, Quota& quota) : type(type), mode(mode), charge(quota) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  bool is_directory() const { return type == FileType::kDirectory; }

  // Whether the user has all of `access`.
  bool Allows(uint32_t access) const;

  // Null if this directory has no such entry.
  std::shared_ptr<Node> Find(std::string_view entry) const;

  // Adds to the contents, if there is space.
  absl::Status Append(std::string bytes);

  FileInfo Describe(std::string_view shown_name) const;

  FileType type;
  uint32_t mode;
  uint32_t owner = kUserId;
  uint32_t links = 0;
  std::chrono::system_clock::time_point modify_time = std::chrono::system_clock::now();
  absl::Cord contents;  // Of a regular file, or the target of a symbolic link.
  Charge charge;        // For `contents`.

  // Directories only. The root is its own parent, and one that was removed has none.
  std::map<std::string, Entry, std::less<>> entries;
  std::weak_ptr<Node> parent;
  std::string name;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_NODE_H_
