#include "backends/linux/volume_guard.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {

VolumeGuard::VolumeGuard(uint64_t max_bytes, std::string key, DiskGuard& disk, Measure measure)
    : max_bytes_(max_bytes), key_(std::move(key)), disk_(disk), measure_(std::move(measure)) {}

absl::Status VolumeGuard::CheckRoom(const std::vector<Volume>& volumes) const {
  for (const Volume& volume : volumes) {
    const auto found = too_large_.find(volume.tree);
    if (found == too_large_.end()) continue;
    return Error(Reason::kNoSpace, Describe(volume.name, found->second),
                 "; mount it read-only to copy what you need, and delete it");
  }
  return absl::OkStatus();
}

void VolumeGuard::Add(const std::string& id, const std::vector<Volume>& volumes) {
  for (const Volume& volume : volumes) {
    Watched& watched = watched_[volume.tree];
    watched.name = volume.name;
    watched.writers.insert(id);
    ++watched.admitted;
  }
  if (!watched_.empty() && patrol_.empty()) patrol_.Spawn(Patrol());
}

void VolumeGuard::Remove(const std::string& id) {
  for (auto& [tree, watched] : watched_) watched.writers.erase(id);
}

Task<> VolumeGuard::Patrol() {
  while (!watched_.empty()) {
    co_await Sleep(std::chrono::milliseconds(250));
    for (auto next = watched_.begin(); next != watched_.end();) {
      Watched& watched = next->second;
      if (watched.due > std::chrono::steady_clock::now()) {
        ++next;
        continue;
      }
      // It is measured once more after its last writer, however short that one's life was.
      const bool was_at_rest = watched.writers.empty();
      const uint64_t admitted = watched.admitted;
      co_await Inspect(next->first);
      next = was_at_rest && admitted == watched.admitted ? watched_.erase(next) : std::next(next);
    }
  }
}

Task<> VolumeGuard::Inspect(std::string tree) {
  const auto began = std::chrono::steady_clock::now();
  // No volume is larger than all that its disk holds, which costs nothing to find out.
  Result<uint64_t> bytes = disk_.used();
  if (*bytes > max_bytes_) bytes = co_await measure_(tree);
  if (!bytes.ok()) {
    Log(LogLevel::kWarning, "cannot measure a volume", {{"error", bytes.status().message}});
  }
  Watched& watched = watched_.at(tree);
  const uint64_t size = bytes.ok() ? *bytes : 0;
  // Measuring is dear, so it takes a tenth of the time at most.
  const auto now = std::chrono::steady_clock::now();
  watched.due = now + std::max<std::chrono::nanoseconds>(
                          10 * (now - began),
                          DiskGuard::TimeToWrite(max_bytes_ - std::min(size, max_bytes_)));
  if (size <= max_bytes_) co_return;
  too_large_[tree] = size;
  for (const std::string& id : watched.writers) disk_.Evict(id, Describe(watched.name, size));
}

std::string VolumeGuard::Describe(const std::string& name, uint64_t bytes) const {
  return absl::StrCat("the volume ", Quoted(name), " has grown to ", FormatSize(bytes),
                      ", but may take ", FormatSize(max_bytes_), " (", key_, ")");
}

}  // namespace sandboxd
