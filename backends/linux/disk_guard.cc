#include "backends/linux/disk_guard.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/system/files.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

using std::chrono::milliseconds;

// Looking is cheap, so it is done before even a fast writer could have reached the floor.
milliseconds TimeToFill(uint64_t bytes) {
  return std::clamp(DiskGuard::TimeToWrite(bytes), milliseconds(25), milliseconds(1000));
}

}  // namespace

DiskGuard::DiskGuard(std::filesystem::path directory, uint64_t floor_bytes, Measure measure)
    : directory_(std::move(directory)), floor_bytes_(floor_bytes), measure_(std::move(measure)) {}

milliseconds DiskGuard::TimeToWrite(uint64_t bytes) {
  constexpr uint64_t kBytesPerMillisecond = uint64_t{4} << 20U;
  return milliseconds(bytes / kBytesPerMillisecond);
}

DiskGuard::Space DiskGuard::ReadSpace() const {
  struct statvfs disk = {};
  if (statvfs(directory_.c_str(), &disk) != 0) return {};
  return {FreeSpace(disk), std::min<uint64_t>(floor_bytes_, disk.f_blocks * disk.f_frsize / 10),
          (disk.f_blocks - disk.f_bfree) * disk.f_frsize};
}

absl::Status DiskGuard::CheckRoom() const {
  const Space space = ReadSpace();
  if (space.free >= space.floor) return absl::OkStatus();
  return Error(Reason::kNoSpace, "the state folder's disk has ", FormatSize(space.free),
               " free, less than the ", FormatSize(space.floor),
               " of backends.linux.min_free_space; delete sandboxes or free some space");
}

void DiskGuard::Add(const std::string& id) {
  sandboxes_.try_emplace(id);
  if (patrol_.empty()) patrol_.Spawn(Patrol());
}

void DiskGuard::Remove(const std::string& id) {
  sandboxes_.erase(id);
  removed_.NotifyAll();
}

void DiskGuard::Evict(const std::string& id, std::string why) {
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end() || found->second.eviction) return;
  found->second.eviction = {EndReason::kDiskPressure, std::move(why)};
  evicted_.NotifyAll();
}

Task<Ending> DiskGuard::AwaitEviction(std::string id) {
  while (true) {
    const auto found = sandboxes_.find(id);
    if (found != sandboxes_.end()) {
      if (const std::optional<Ending>& eviction = found->second.eviction) co_return *eviction;
    }
    co_await evicted_.Wait();
  }
}

Task<> DiskGuard::Patrol() {
  while (!sandboxes_.empty()) {
    const Space space = ReadSpace();
    if (space.free >= space.floor) {
      co_await Sleep(TimeToFill(space.free - space.floor));
      continue;
    }
    const auto began = std::chrono::steady_clock::now();
    if (std::optional<std::string> evicted = co_await EvictOne(space.floor)) {
      co_await WithTimeout(std::chrono::minutes(1), AwaitRemoval(*std::move(evicted)));
    } else {
      // Something else fills the disk. Measuring is dear, so it takes a tenth of the time at most.
      co_await Sleep(milliseconds(250) + 10 * (std::chrono::steady_clock::now() - began));
    }
  }
}

Task<std::optional<std::string>> DiskGuard::EvictOne(uint64_t floor) {
  std::vector<std::string> ids;
  for (const auto& [id, guarded] : sandboxes_) {
    if (!guarded.eviction) ids.push_back(id);
  }
  const Result<std::vector<uint64_t>> sizes = co_await measure_(ids);
  if (!sizes.ok()) {
    Log(LogLevel::kWarning, "cannot measure sandboxes", {{"error", sizes.status().message}});
    co_return std::nullopt;
  }
  // Ending a sandbox that has hardly grown would lose its work and gain nothing.
  uint64_t most_growth = std::max<uint64_t>(floor / 16, uint64_t{1} << 20U);
  std::optional<std::string> culprit;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto found = sandboxes_.find(ids[i]);
    if (found == sandboxes_.end() || (*sizes)[i] <= found->second.baseline + most_growth) continue;
    most_growth = (*sizes)[i] - found->second.baseline;
    culprit = ids[i];
  }
  // A delete may have made room meanwhile.
  if (!culprit || CheckRoom().ok()) co_return std::nullopt;

  for (size_t i = 0; i < ids.size(); ++i) {
    if (sandboxes_.contains(ids[i])) sandboxes_[ids[i]].baseline = (*sizes)[i];
  }
  Evict(*culprit, absl::StrCat("the host's free disk space fell below ", FormatSize(floor),
                               ", and this sandbox had grown most, by ", FormatSize(most_growth)));
  co_return culprit;
}

Task<> DiskGuard::AwaitRemoval(std::string id) {
  while (sandboxes_.contains(id)) co_await removed_.Wait();
}

}  // namespace sandboxd
