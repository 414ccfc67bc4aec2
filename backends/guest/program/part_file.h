#ifndef BACKENDS_GUEST_PROGRAM_PART_FILE_H_
#define BACKENDS_GUEST_PROGRAM_PART_FILE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "backends/system/result.h"

namespace sandboxd {

// The file in which the parts of one call wait, on their way through a provider's own transfer.
// It lies in a folder of the guest's, and is removed with this object. `path` may be empty.
class PartFile {
 public:
  explicit PartFile(std::string path) : path_(std::move(path)) {}
  PartFile(const PartFile&) = delete;
  PartFile& operator=(const PartFile&) = delete;
  ~PartFile();

  // Makes it hold up to `size` bytes of `file` from `offset`, and returns how many. Zero if it
  // cannot.
  uint64_t Fill(int file, uint64_t offset, uint64_t size) const;

  // Appends what was uploaded to `file`, whose name is `name`. It must have `size` bytes.
  Result<> Drain(uint64_t size, int file, const std::string& name) const;

 private:
  const std::string path_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_PART_FILE_H_
