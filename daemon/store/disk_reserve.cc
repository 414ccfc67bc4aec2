#include "daemon/store/disk_reserve.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

#include "base/unique_fd.h"

namespace sandboxd {
namespace {

// What is given back is anybody's to take, so it goes in many parts.
constexpr uint64_t kReserveParts = 32;

// The most that can be if it cannot be found out.
uint64_t RoomBeside(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::space(file.parent_path(), ignored).available;
}

}  // namespace

void DiskReserve::Replenish() {
  if (whole_ || bytes_ == 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_attempt_) return;
  next_attempt_ = now + std::chrono::seconds(1);
  if (RoomBeside(file_) < 2 * bytes_) return;
  const UniqueFd fd(open(file_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  whole_ = fd.valid() && fallocate(fd.get(), 0, 0, static_cast<off_t>(bytes_)) == 0;
}

bool DiskReserve::ReleaseSome(uint64_t wanted) {
  std::error_code error;
  const uint64_t held = std::filesystem::file_size(file_, error);
  if (error || held == 0 || RoomBeside(file_) >= wanted) return false;
  whole_ = false;
  std::filesystem::resize_file(file_, held - std::min(held, bytes_ / kReserveParts), error);
  return !error;
}

}  // namespace sandboxd
