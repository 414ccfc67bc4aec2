#include "backends/linux/cgroups.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backends/linux/own_cgroups.h"
#include "backends/system/files.h"
#include "backends/system/kernel_limits.h"
#include "backends/system/kernel_text.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr uint64_t kCpuPeriodMicroseconds = 100'000;

Result<> MakeCgroup(const std::string& path) {
  return mkdir(path.c_str(), 0755) == 0 || errno == EEXIST ? Ok()
                                                           : SystemFailure("make the cgroup", path);
}

Result<> Set(const std::string& cgroup, const char* file, const absl::AlphaNum& value) {
  return WriteControlFile(AT_FDCWD, cgroup + '/' + file, value.Piece());
}

uint64_t CpuQuota(double cpus) { return std::llround(cpus * kCpuPeriodMicroseconds); }

// On v2 a cgroup that hands controllers down can hold no process, so the daemon moves to a leaf.
Result<> VacateForControllers(const std::string& cgroup, const std::string& controllers) {
  Result<> enabled = Set(cgroup, "cgroup.subtree_control", controllers);
  if (!enabled.FailedWith(EBUSY)) return enabled;
  ASSIGN_OR_RETURN(const std::string members, ReadSmallFile(AT_FDCWD, cgroup + "/cgroup.procs"));
  if (ParseNumber(members) != getpid()) {
    return Failure{.message = "the daemon shares the cgroup " + Quoted(cgroup) + " with others"};
  }
  RETURN_IF_ERROR(MakeCgroup(cgroup + "/daemon"));
  RETURN_IF_ERROR(Set(cgroup + "/daemon", "cgroup.procs", getpid()));
  return Set(cgroup, "cgroup.subtree_control", controllers);
}

// As /proc/self/cgroup has it. A service manager can delegate a v2 cgroup that outlives the
// daemon's own, and name it in SANDBOXD_CGROUP.
Result<std::string> ReadMembership() {
  const char* const named = std::getenv("SANDBOXD_CGROUP");
  if (named == nullptr || *named == '\0') return ReadSmallFile(AT_FDCWD, "/proc/self/cgroup");
  const std::string_view path = named;
  if (!path.starts_with('/') || absl::StrContains(path, "/..") || absl::StrContains(path, '\n')) {
    return Failure{.message = "SANDBOXD_CGROUP is " + Quoted(path) +
                              ", not a cgroup's path as /proc/self/cgroup shows them"};
  }
  return absl::StrCat("0::", path);
}

Result<> RemoveCgroup(const std::string& path) {
  // A process leaves its cgroup a moment after it is seen to be dead.
  constexpr int kMaxAttempts = 2000;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (rmdir(path.c_str()) == 0 || errno == ENOENT) return Ok();
    if (errno != EBUSY) return SystemFailure("remove the cgroup", path);
    bool had_children = false;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error);
         entry != std::filesystem::directory_iterator(); entry.increment(error)) {
      if (!entry->is_directory(error)) continue;
      had_children = true;
      RETURN_IF_ERROR(RemoveCgroup(entry->path()));
    }
    if (!had_children) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return SystemFailure(EBUSY, "remove the cgroup", path);
}

}  // namespace

Result<std::unique_ptr<Cgroups>> Cgroups::Claim(const std::string& instance_id) {
  ASSIGN_OR_RETURN(const std::string membership, ReadMembership());
  ASSIGN_OR_RETURN(const std::string mounts, ReadSmallFile(AT_FDCWD, "/proc/self/mountinfo"));
  const std::map<std::string, std::string> own = FindOwnCgroups(membership, mounts);
  const std::string name = "/sandboxd-" + instance_id;
  std::unique_ptr<Cgroups> cgroups(new Cgroups());
  // A hybrid host has v2 too, but keeps its controllers in v1.
  if (own.contains("memory")) {
    RETURN_IF_ERROR(cgroups->ClaimV1(own, name));
  } else if (own.contains("")) {
    RETURN_IF_ERROR(cgroups->ClaimV2(own.at(""), name));
  } else {
    return Failure{.message = "no cgroup file system is mounted"};
  }
  return cgroups;
}

Result<> Cgroups::ClaimV1(const std::map<std::string, std::string>& own, const std::string& name) {
  version_ = CgroupVersion::kV1;
  const auto claim = [&](const std::string& controller, std::string& directory) -> Result<> {
    if (!own.contains(controller)) return Failure{.message = controller + " is not mounted"};
    RETURN_IF_ERROR(MakeCgroup(own.at(controller) + name));
    directory = own.at(controller) + name;
    return Ok();
  };
  RETURN_IF_ERROR(claim("memory", memory_));
  RETURN_IF_ERROR(claim("pids", pids_));
  // The rest are optional.
  static_cast<void>(claim("freezer", freezer_));
  static_cast<void>(claim("cpuacct", cpu_accounting_));
  if (own.contains("cpu") && access((own.at("cpu") + "/cpu.cfs_quota_us").c_str(), F_OK) == 0) {
    static_cast<void>(claim("cpu", cpu_));
  }
  return Ok();
}

Result<> Cgroups::ClaimV2(std::string own, const std::string& name) {
  version_ = CgroupVersion::kV2;
  // An earlier run, or systemd's DelegateSubgroup=daemon, has made the leaf.
  if (own.ends_with("/daemon")) own.erase(own.rfind('/'));
  ASSIGN_OR_RETURN(std::string listed, ReadSmallFile(AT_FDCWD, own + "/cgroup.controllers"));
  std::ranges::replace(listed, '\n', ' ');
  const auto has = [&](std::string_view controller) {
    return std::ranges::count(Tokens(listed, ' '), controller) > 0;
  };
  if (!has("memory") || !has("pids")) {
    return Failure{.message = Quoted(own) + " lacks the memory or the pids controller"};
  }
  const std::string controllers = has("cpu") ? "+memory +pids +cpu" : "+memory +pids";
  RETURN_IF_ERROR(VacateForControllers(own, controllers));
  RETURN_IF_ERROR(MakeCgroup(own + name));
  memory_ = pids_ = freezer_ = own + name;
  if (has("cpu") && access((memory_ + "/cpu.max").c_str(), F_OK) == 0) cpu_ = memory_;
  return Set(memory_, "cgroup.subtree_control", controllers);
}

Cgroups::~Cgroups() {
  for (const std::string& directory : DirectoriesOf("")) rmdir(directory.c_str());
}

std::vector<std::string> Cgroups::DirectoriesOf(const std::string& id) const {
  std::vector<std::string> directories;
  for (const std::string& parent : std::set{memory_, pids_, cpu_, cpu_accounting_, freezer_}) {
    if (!parent.empty()) directories.push_back(absl::StrCat(parent, "/", id));
  }
  return directories;
}

Result<CgroupPlan> Cgroups::Make(const std::string& id, const Resources& limits) const {
  for (const std::string& directory : DirectoriesOf(id)) RETURN_IF_ERROR(MakeCgroup(directory));
  return version_ == CgroupVersion::kV1 ? MakeV1(id, limits) : MakeV2(id, limits);
}

Result<CgroupPlan> Cgroups::MakeForWhole(const std::string& id, const Resources& limits) const {
  ASSIGN_OR_RETURN(const CgroupPlan split, Make(id, limits));
  if (version_ == CgroupVersion::kV1) return CgroupPlan{version_, DirectoriesOf(id)};
  const std::string leaf = split.commands + "/kernel";
  RETURN_IF_ERROR(MakeCgroup(leaf));
  return CgroupPlan{.version = version_, .guest = {leaf}};
}

Result<CgroupPlan> Cgroups::MakeV1(const std::string& id, const Resources& limits) const {
  const std::string memory = memory_ + '/' + id;
  const std::string pids = pids_ + '/' + id;
  const std::string cpu = cpu_ + '/' + id;
  CgroupPlan plan = {.version = version_, .commands = memory, .delegated = {memory}};
  for (const std::string& directory : DirectoriesOf(id)) {
    const bool spares_guest = directory == cpu || directory == freezer_ + '/' + id;
    if (directory != memory) (spares_guest ? plan.joined : plan.guest).push_back(directory);
  }
  if (limits.memory_bytes != 0) {
    RETURN_IF_ERROR(Set(memory, "memory.limit_in_bytes", limits.memory_bytes));
    const Result<> swap = Set(memory, "memory.memsw.limit_in_bytes", limits.memory_bytes);
    RETURN_IF_ERROR(swap.FailedWith(ENOENT) ? Set(memory, "memory.swappiness", 0) : swap);
  }
  if (limits.max_processes != 0) {
    // Moving into a cgroup ignores its limit, so the guest is inside this one, and counts.
    const uint64_t guests = std::ranges::count(plan.guest, pids);
    RETURN_IF_ERROR(Set(pids, "pids.max", std::min(limits.max_processes + guests, kMostPids)));
  }
  if (limits.cpus != 0) RETURN_IF_ERROR(Set(cpu, "cpu.cfs_quota_us", CpuQuota(limits.cpus)));
  return plan;
}

Result<CgroupPlan> Cgroups::MakeV2(const std::string& id, const Resources& limits) const {
  const std::string sandbox = memory_ + '/' + id;
  const std::string work = sandbox + "/work";
  RETURN_IF_ERROR(Set(sandbox, "cgroup.subtree_control",
                      limits_cpu() ? "+memory +pids +cpu" : "+memory +pids"));
  RETURN_IF_ERROR(MakeCgroup(sandbox + "/guest"));
  RETURN_IF_ERROR(MakeCgroup(work));
  // Each command then counts its own out-of-memory kills.
  RETURN_IF_ERROR(Set(work, "cgroup.subtree_control", "+memory"));
  if (limits.memory_bytes != 0) {
    RETURN_IF_ERROR(Set(work, "memory.max", limits.memory_bytes));
    const Result<> swap = Set(work, "memory.swap.max", 0);
    if (!swap.FailedWith(ENOENT)) RETURN_IF_ERROR(swap);
  }
  if (limits.max_processes != 0) {
    RETURN_IF_ERROR(Set(work, "pids.max", std::min<uint64_t>(limits.max_processes, kMostPids)));
  }
  if (limits.cpus != 0) RETURN_IF_ERROR(Set(work, "cpu.max", CpuQuota(limits.cpus)));
  // Cloning into a cgroup needs the right to write to cgroup.procs of the common ancestor.
  return CgroupPlan{.version = version_,
                    .guest = {sandbox + "/guest"},
                    .commands = work,
                    .delegated = {work, sandbox + "/cgroup.procs"}};
}

Result<> RemoveCgroups(const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) RETURN_IF_ERROR(RemoveCgroup(directory));
  return Ok();
}

void AddCgroupUsage(const std::vector<std::string>& directories, Usage& usage) {
  const auto read = [&](const char* file) -> std::string {
    for (const std::string& directory : directories) {
      if (auto text = ReadSmallFile(AT_FDCWD, directory + '/' + file); text.ok()) return *text;
    }
    return "";
  };
  for (const char* file : {"work/memory.current", "memory.usage_in_bytes"}) {
    usage.memory_bytes = ParseNumber(read(file)).value_or(usage.memory_bytes);
  }
  for (const char* file : {"work/memory.peak", "memory.max_usage_in_bytes"}) {
    if (const auto peak = ParseNumber(read(file))) usage.peak_memory_bytes = peak;
  }
  if (const auto microseconds = KeyedNumber(read("work/cpu.stat"), "usage_usec")) {
    usage.cpu_time = std::chrono::microseconds(*microseconds);
  } else if (const auto nanoseconds = ParseNumber(read("cpuacct.usage"))) {
    usage.cpu_time = std::chrono::nanoseconds(*nanoseconds);
  }
}

Shortage FindShortage(const std::vector<std::string>& directories) {
  const auto counted = [&](const char* file, std::string_view event) {
    return std::ranges::any_of(directories, [&](const std::string& directory) {
      const Result<std::string> events = ReadSmallFile(AT_FDCWD, directory + file);
      return events.ok() && KeyedNumber(*events, event) > 0U;
    });
  };
  if (counted("/work/memory.events", "oom_kill") || counted("/memory.oom_control", "oom_kill")) {
    return Shortage::kMemory;
  }
  const bool refused = counted("/work/pids.events", "max") || counted("/pids.events", "max");
  return refused ? Shortage::kThreads : Shortage::kNone;
}

}  // namespace sandboxd
