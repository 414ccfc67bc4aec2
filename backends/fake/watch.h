#ifndef BACKENDS_FAKE_WATCH_H_
#define BACKENDS_FAKE_WATCH_H_

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/fake/node.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/core/file_values.h"

namespace sandboxd::fake {

// Collects the changes in one directory until its reader takes them.
class Watch : public boost::intrusive::list_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Watch(std::shared_ptr<Node> directory, bool recursive)
      : directory_(std::move(directory)), recursive_(recursive) {}

  // Hears that `type` happened to `node`, the entry `name` of `parent`, wherever that is.
  void Notice(ChangeType type, const Node& parent, std::string_view name, const Node& node);

  // Waits for changes. Empty once the directory is gone and all have been taken.
  Task<std::vector<FileChange>> Take();

 private:
  void Add(FileChange change);

  std::shared_ptr<Node> directory_;
  bool recursive_;
  bool gone_ = false;
  std::vector<FileChange> pending_;
  size_t pending_bytes_ = 0;
  Condition changed_;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_WATCH_H_
