#ifndef BACKENDS_GUEST_PROGRAM_TREE_READER_H_
#define BACKENDS_GUEST_PROGRAM_TREE_READER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/guest/program/account.h"
#include "backends/system/result.h"
#include "backends/system/tree_walker.h"
#include "base/unique_fd.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

// Turns a walk into TreeItems, with an account's permissions.
class TreeReader {
 public:
  TreeReader(Account account, TreeWalker walker, std::vector<std::string> exclude);

  // Does a bounded amount of work, so the batch may be empty. No batch means the end.
  Result<std::optional<std::vector<TreeItem>>> NextBatch();

 private:
  Result<std::string> ReadPiece();
  // Empty for an entry that is left out.
  Result<std::optional<TreeEntry>> ReadEntry();

  Account account_;
  TreeWalker walker_;
  std::vector<std::string> exclude_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_links_;
  UniqueFd file_;
  uint64_t unread_bytes_ = 0;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_TREE_READER_H_
