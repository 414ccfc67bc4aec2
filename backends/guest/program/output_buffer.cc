#include "backends/guest/program/output_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace sandboxd {
namespace {

constexpr size_t kMaxSmallBytes = 2048;
constexpr size_t kBlockBytes = size_t{256} << 10U;
// A reader frees a window of blocks at a time, and fresh pages cost more than filling them.
constexpr size_t kMaxSpareBlocks = 8;

}  // namespace

void OutputBuffer::Unmap::operator()(char* block) const { munmap(block, kBlockBytes); }

OutputBuffer::Block OutputBuffer::TakeBlock() {
  if (!spare_.empty()) {
    Block block = std::move(spare_.back());
    spare_.pop_back();
    return block;
  }
  // A stream that has filled one block will fill the next, and faulting in bulk is cheaper.
  const int populate = blocks_.empty() ? 0 : MAP_POPULATE;
  void* const block = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, kBlockBytes, MADV_DONTFORK);
  return Block(static_cast<char*>(block));
}

void OutputBuffer::Append(std::string_view data) {
  if (small_.size() == end_ && end_ + data.size() <= kMaxSmallBytes) {
    small_ += data;
    blocks_begin_ = end_ = small_.size();
    return;
  }
  while (!data.empty()) {
    const size_t used = (end_ - blocks_begin_) % kBlockBytes;
    if (used == 0) {
      Block block = TakeBlock();
      if (!block) {
        end_ += data.size();
        DropBefore(end_);
        return;
      }
      blocks_.push_back(std::move(block));
    }
    const size_t copied = data.copy(blocks_.back().get() + used, kBlockBytes - used);
    end_ += copied;
    data.remove_prefix(copied);
  }
}

void OutputBuffer::DropBefore(uint64_t offset) {
  begin_ = std::clamp(offset, begin_, end_);
  if (begin_ >= small_.size()) std::string().swap(small_);
  if (begin_ == end_) {
    blocks_.clear();
    spare_.clear();
    blocks_begin_ = end_;
  }
  while (begin_ >= blocks_begin_ + kBlockBytes) {
    if (spare_.size() < kMaxSpareBlocks) spare_.push_back(std::move(blocks_.front()));
    blocks_.erase(blocks_.begin());
    blocks_begin_ += kBlockBytes;
  }
}

std::string OutputBuffer::Copy(uint64_t offset, size_t max_bytes) const {
  const uint64_t stop = offset + std::min<uint64_t>(max_bytes, end_ - offset);
  std::string data;
  data.reserve(stop - offset);
  if (offset < small_.size()) data.append(small_, offset, max_bytes);
  for (offset += data.size(); offset < stop;) {
    const size_t within = (offset - blocks_begin_) % kBlockBytes;
    const size_t count = std::min<uint64_t>(stop - offset, kBlockBytes - within);
    data.append(blocks_[(offset - blocks_begin_) / kBlockBytes].get() + within, count);
    offset += count;
  }
  return data;
}

}  // namespace sandboxd
