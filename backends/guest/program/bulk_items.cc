#include "backends/guest/program/bulk_items.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>

#include "backends/guest/program/items.h"
#include "backends/guest/protocol/staged_part.h"
#include "backends/system/files.h"

namespace sandboxd {

BulkItems::~BulkItems() { DropPart(); }

Task<Result<>> BulkItems::Send(Frame item) {
  if (part_bytes_ + PackedBytes(item) > kMostStagedBytes) CO_RETURN_IF_ERROR(co_await Flush());
  if (may_stage_ && sent_bytes_ >= kLeastStagedBytes) {
    if (AddToPart(item).ok()) co_return Ok();
    may_stage_ = false;
    CO_RETURN_IF_ERROR(co_await Flush());
  }
  sent_bytes_ += PackedBytes(item);
  co_return co_await SendItem(stream_, std::move(item));
}

Task<Result<>> BulkItems::Flush() {
  if (may_stage_ && part_bytes_ >= kLeastStagedBytes) {
    CO_RETURN_IF_ERROR(co_await SendItem(stream_, PartOffer(part_bytes_)));
    CO_ASSIGN_OR_RETURN(const std::optional<Frame> answer, co_await ReceiveItem(stream_));
    may_stage_ = answer && Decode<bool>(answer->head) == true;
    if (may_stage_) taken_bytes_ = part_bytes_;
  }
  while (taken_bytes_ < part_bytes_) {
    CO_ASSIGN_OR_RETURN(Frame item, TakeFromPart());
    CO_RETURN_IF_ERROR(co_await SendItem(stream_, std::move(item)));
  }
  DropPart();
  co_return Ok();
}

Task<Result<std::optional<Frame>>> BulkItems::Receive() {
  if (part_bytes_ > 0 && taken_bytes_ == part_bytes_) {
    DropPart();
    CO_RETURN_IF_ERROR(co_await SendItem(stream_, {.head = Encode(true)}));
  }
  if (part_bytes_ == 0) {
    CO_ASSIGN_OR_RETURN(std::optional<Frame> item, co_await ReceiveItem(stream_));
    if (!item || item->call != kOfferMark) co_return item;
    CO_RETURN_IF_ERROR(OpenUpload(*item));
  }
  CO_ASSIGN_OR_RETURN(Frame item, TakeFromPart());
  co_return std::optional<Frame>(std::move(item));
}

Result<> BulkItems::AddToPart(const Frame& item) {
  if (part_bytes_ == 0) {
    ASSIGN_OR_RETURN(part_, OpenAt(AT_FDCWD, path_, O_RDWR | O_CREAT | O_EXCL, 0600));
  }
  std::string packed;
  PackItem(item, packed);
  RETURN_IF_ERROR(WriteAll(part_.get(), packed, path_));
  part_bytes_ += packed.size();
  return Ok();
}

Result<> BulkItems::OpenUpload(const Frame& offer) {
  Result<UniqueFd> part = OpenAt(AT_FDCWD, path_, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!part.ok()) return Failure{Reason::kBackendFailed, part.status().message};
  struct stat status = {};
  RETURN_IF_ERROR(Checked(fstat(part->get(), &status), "look at", path_));
  if (Decode<uint64_t>(offer.head) != static_cast<uint64_t>(status.st_size)) {
    return Failure{Reason::kBackendFailed, "the provider has changed the size of an upload"};
  }
  part_ = *std::move(part);
  part_bytes_ = status.st_size;
  return Ok();
}

Result<Frame> BulkItems::TakeFromPart() {
  std::optional<Frame> item = UnpackItem([&](std::span<char> wanted) {
    const auto offset = static_cast<off_t>(taken_bytes_);
    taken_bytes_ += wanted.size();
    return taken_bytes_ <= part_bytes_ &&
           pread(part_.get(), wanted.data(), wanted.size(), offset) == std::ssize(wanted);
  });
  if (!item) return Failure{Reason::kBackendFailed, "a part of the transfer is damaged"};
  return *std::move(item);
}

void BulkItems::DropPart() {
  if (!path_.empty()) unlink(path_.c_str());
  part_ = UniqueFd();
  part_bytes_ = 0;
  taken_bytes_ = 0;
}

}  // namespace sandboxd
