#ifndef BACKENDS_GUEST_PROGRAM_BULK_ITEMS_H_
#define BACKENDS_GUEST_PROGRAM_BULK_ITEMS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/task.h"
#include "base/unique_fd.h"

namespace sandboxd {

// The items of a call that moves a file or a tree, in one direction. If `staging` is not empty,
// they may travel in parts as staged_part.h says. That file is removed with this object.
class BulkItems {
 public:
  BulkItems(CallStream& stream, std::string staging)
      : stream_(stream), path_(std::move(staging)), may_stage_(!path_.empty()) {}
  BulkItems(const BulkItems&) = delete;
  BulkItems& operator=(const BulkItems&) = delete;
  ~BulkItems();

  // An item may be held back until Flush.
  Task<Result<>> Send(Frame item);
  Task<Result<>> Flush();

  // Empty after the last item.
  Task<Result<std::optional<Frame>>> Receive();

 private:
  Result<> AddToPart(const Frame& item);
  Result<> OpenUpload(const Frame& offer);
  Result<Frame> TakeFromPart();
  void DropPart();

  CallStream& stream_;
  const std::string path_;
  bool may_stage_;
  uint64_t sent_bytes_ = 0;  // Through the channel.
  UniqueFd part_;            // Items stay on the disk, as the guest's memory is the sandbox's.
  uint64_t part_bytes_ = 0;
  uint64_t taken_bytes_ = 0;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_BULK_ITEMS_H_
