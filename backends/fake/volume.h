#ifndef BACKENDS_FAKE_VOLUME_H_
#define BACKENDS_FAKE_VOLUME_H_

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/fake/node.h"
#include "backends/fake/quota.h"
#include "backends/fake/watch.h"
#include "daemon/core/file_values.h"

namespace sandboxd::fake {

inline constexpr std::string_view kWorkspace = "/workspace";

// The error that Linux's `error_number` for `path` becomes.
absl::Status PathError(int error_number, std::string_view path);

// Where a path leads. Valid until the task next waits.
struct Place {
  std::string path;  // As the caller gave it, for messages.
  std::shared_ptr<Node> directory;
  std::string name;            // Empty for "/" and for a path that ends in "." or "..".
  std::shared_ptr<Node> node;  // Null if `directory` has no such entry.
};

struct Lookup {
  bool follow_last = false;
  bool make_parents = false;
  // If set, the path starts here, and one that leads outside is kInvalidArchive.
  std::shared_ptr<Node> beneath;
};

// The directories of one sandbox, with the rules that Linux has for a user who is not root. Each
// change happens whole or not at all.
class Volume {
 public:
  explicit Volume(Quota& quota);

  // Where relative paths start. Absolute.
  const std::string& working_directory() const { return working_directory_; }
  void set_working_directory(std::string path) { working_directory_ = std::move(path); }

  absl::StatusOr<Place> Resolve(std::string_view path, const Lookup& lookup);

  // As Resolve, but there must be a file.
  absl::StatusOr<Place> Find(std::string_view path, bool follow_last);

  // A directory that the user may list.
  absl::StatusOr<std::shared_ptr<Node>> OpenDirectory(std::string_view path);

  // As `mkdir -p`.
  absl::StatusOr<std::shared_ptr<Node>> MakeDirectories(std::string_view path, uint32_t mode);

  // A file that has no name yet.
  std::shared_ptr<Node> NewNode(FileType type, uint32_t mode);

  // Whether Link could put a file of `type` at `place`, given the space.
  static absl::Status CheckLink(const Place& place, FileType type);

  // Puts `node` at `place`, instead of a file or an empty directory that is there.
  absl::Status Link(const Place& place, const std::shared_ptr<Node>& node);

  // Removes a file or an empty directory.
  absl::Status Unlink(const Place& place);

  absl::Status Rename(const Place& from, const Place& to);
  absl::Status Chmod(const Place& place, uint32_t mode);

  // Tells `watch` of every change for as long as it lives.
  void Subscribe(Watch& watch) { watches_.push_back(watch); }

 private:
  class Walk;

  void Insert(const Place& place, Node::Entry entry);
  Node::Entry Extract(const Place& place);
  void Announce(ChangeType type, const Place& place, const Node& node);

  Quota& quota_;
  std::shared_ptr<Node> root_;
  std::string working_directory_{kWorkspace};
  boost::intrusive::list<Watch, boost::intrusive::constant_time_size<false>> watches_;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_VOLUME_H_
