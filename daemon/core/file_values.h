// The values of file calls. They need only the C++ library, because the guest shares them.
// file.proto says what the fields mean; enums have its numbers. Names and paths are any bytes.

#ifndef DAEMON_CORE_FILE_VALUES_H_
#define DAEMON_CORE_FILE_VALUES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sandboxd {

inline constexpr size_t kFileChunkBytes = size_t{256} << 10U;
// A page of a directory ends once its names and link targets have this many bytes.
inline constexpr size_t kMaxDirectoryPageBytes = size_t{512} << 10U;

// A path, and who uses it.
struct FileRef {
  std::string path;
  std::string user;  // The sandbox's if empty.
};

enum class FileType : uint8_t {
  kRegular = 1,
  kDirectory = 2,
  kSymlink = 3,
  kFifo = 4,
  kSocket = 5,
  kDevice = 6,
};

struct FileInfo {
  std::string name;
  FileType type = FileType::kRegular;
  uint64_t size = 0;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::chrono::system_clock::time_point modify_time;
  std::string link_target;
};

struct ByteRange {
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

struct DirectoryQuery {
  uint32_t limit = 0;  // At least 1.
  std::string after;   // The `next` of the page before.
};

struct DirectoryPage {
  std::vector<FileInfo> entries;
  std::string next;  // The last name that this page covers; empty on the last page.
};

struct MakeDirectoryOptions {
  bool parents = false;
  uint32_t mode = 0755;
};

struct MoveOptions {
  std::string destination;
  bool overwrite = false;
};

struct RemoveOptions {
  bool recursive = false;
  bool allow_missing = false;
};

// One file of a tree: a regular file, directory, symbolic link or FIFO.
struct TreeEntry {
  // `info.name` is the path beneath the tree's root, with no empty, "." or ".." part.
  FileInfo info;
  // If set, this is a hard link to that earlier entry, and has no contents.
  std::string hard_link;
};

// A tree is a sequence of these. Strings that add up to `info.size` follow each regular file.
using TreeItem = std::variant<TreeEntry, std::string>;

struct TreeSummary {
  uint64_t entries = 0;
  uint64_t content_bytes = 0;
};

// Whether ReadTree leaves out the entry at the relative `path`.
bool IsExcluded(const std::string& path, const std::vector<std::string>& patterns);

enum class ChangeType : uint8_t { kCreated = 1, kModified = 2, kRemoved = 3, kOverflow = 4 };

struct FileChange {
  ChangeType type = ChangeType::kModified;
  std::string path;
  bool is_directory = false;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_FILE_VALUES_H_
