#ifndef BACKENDS_GUEST_PROGRAM_OUTPUT_BUFFER_H_
#define BACKENDS_GUEST_PROGRAM_OUTPUT_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bulk_bytes.h"

namespace sandboxd {

// The bytes [begin, end) of a stream. The bulk lies in mappings that a fork leaves out, so that
// starting a command costs the same however much output is kept.
class OutputBuffer {
 public:
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }

  // Where the next bytes go, or empty if there is no place for them yet. Append does not copy
  // what has been put there.
  std::span<char> Room();
  // If memory runs out, all bytes so far count as dropped.
  void Append(std::string_view data);
  void DropBefore(uint64_t offset);

  // Some bytes from `offset`, which lies in [begin, end]. None only at the end.
  LentBytes Lend(uint64_t offset) const;

 private:
  using Block = std::shared_ptr<char>;

  bool AddBlock();

  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  std::string small_;  // The whole stream, until that outgrows it.
  uint64_t blocks_begin_ = 0;
  std::vector<Block> blocks_;
  std::vector<Block> spare_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_OUTPUT_BUFFER_H_
