#include "backends/guest/program/output_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "daemon/core/exec_values.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxSmallBytes = 2048;
constexpr size_t kBlockBytes = kMaxOutputChunkBytes;
// A reader frees a window of blocks at a time, and fresh pages cost more than filling them.
constexpr size_t kMaxSpareBlocks = 8;

}  // namespace

bool OutputBuffer::AddBlock() {
  if (!spare_.empty()) {
    blocks_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    return true;
  }
  // A stream that has filled one block will fill the next, and faulting in bulk is cheaper.
  const int populate = blocks_.empty() ? 0 : MAP_POPULATE;
  void* const block = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (block == MAP_FAILED) return false;
  madvise(block, kBlockBytes, MADV_DONTFORK);
  blocks_.emplace_back(static_cast<char*>(block), [](char* full) { munmap(full, kBlockBytes); });
  return true;
}

std::span<char> OutputBuffer::Room() {
  const uint64_t used = end_ - blocks_begin_;
  if (blocks_.empty() || (used == blocks_.size() * kBlockBytes && !AddBlock())) return {};
  return std::span(blocks_.back().get(), kBlockBytes).subspan(used % kBlockBytes);
}

void OutputBuffer::Append(std::string_view data) {
  if (small_.size() == end_ && end_ + data.size() <= kMaxSmallBytes) {
    small_ += data;
    blocks_begin_ = end_ = small_.size();
    return;
  }
  while (!data.empty()) {
    if (blocks_.empty()) AddBlock();
    const std::span<char> room = Room();
    if (room.empty()) {
      end_ += data.size();
      DropBefore(end_);
      return;
    }
    const size_t count = std::min(data.size(), room.size());
    if (data.data() != room.data()) data.copy(room.data(), count);
    end_ += count;
    data.remove_prefix(count);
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
    const bool is_lent = blocks_.front().use_count() > 1;
    if (!is_lent && spare_.size() < kMaxSpareBlocks) spare_.push_back(std::move(blocks_.front()));
    blocks_.erase(blocks_.begin());
    blocks_begin_ += kBlockBytes;
  }
}

LentBytes OutputBuffer::Lend(uint64_t offset) const {
  if (offset == end_) return {};
  if (offset < small_.size()) {
    const auto copy = std::make_shared<const std::string>(small_, offset);
    return {{copy, copy->data()}, *copy};
  }
  const Block& block = blocks_[(offset - blocks_begin_) / kBlockBytes];
  const std::string_view whole(block.get(), kBlockBytes);
  return {block, whole.substr((offset - blocks_begin_) % kBlockBytes, end_ - offset)};
}

}  // namespace sandboxd
