#ifndef BACKENDS_GUEST_PROGRAM_TREE_WRITER_H_
#define BACKENDS_GUEST_PROGRAM_TREE_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/guest/program/account.h"
#include "backends/guest/program/atomic_file.h"
#include "backends/guest/program/paths.h"
#include "backends/system/result.h"
#include "base/unique_fd.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

// Turns TreeItems into files beneath a directory, with an account's permissions. Nothing lands
// outside it, whatever links it holds.
class TreeWriter {
 public:
  // With `keep_owners`, entries get the owners that they name where the account may give them away.
  TreeWriter(Account account, UniqueFd root, bool keep_owners = false);

  Result<> Add(const TreeItem& item);
  Result<TreeSummary> Finish();

 private:
  Result<> AddEntry(const TreeEntry& entry);
  Result<> AddContents(std::string_view data);
  void SetOwner(int directory, const std::string& name, const FileInfo& info) const;
  Result<Entry> Locate(const std::string& path);
  Result<> AddDirectory(const Entry& place, const FileInfo& info);
  Result<> AddLinkOrFifo(const Entry& place, const TreeEntry& entry);

  Account account_;
  UniqueFd root_;
  bool keep_owners_;
  TreeSummary summary_;

  std::unique_ptr<AtomicFile> file_;  // While its contents arrive.
  FileInfo file_info_;
  uint64_t missing_bytes_ = 0;

  // Their modes and times are set last, or their contents would be refused or would change them.
  std::vector<FileInfo> directories_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_TREE_WRITER_H_
