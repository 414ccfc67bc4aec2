#ifndef DAEMON_STORE_DISK_RESERVE_H_
#define DAEMON_STORE_DISK_RESERVE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <utility>

namespace sandboxd {

// A file that only takes up room, to be given back when its disk is full. Every call blocks.
class DiskReserve {
 public:
  DiskReserve(std::filesystem::path file, uint64_t bytes) : file_(std::move(file)), bytes_(bytes) {}

  // Brings it to its size, if the disk has room to spare. Cheap enough to call at every write.
  void Replenish();

  // Gives back a part, unless the disk has `wanted` bytes free or nothing is left.
  bool ReleaseSome(uint64_t wanted);

 private:
  std::filesystem::path file_;
  uint64_t bytes_;
  bool whole_ = false;
  std::chrono::steady_clock::time_point next_attempt_;
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_DISK_RESERVE_H_
