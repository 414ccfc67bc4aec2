#include "integration_tests/bench/host.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace sandboxd::bench {
namespace {

// In a file with lines of "FIELD: VALUE".
absl::StatusOr<std::string> ReadField(const std::string& path, std::string_view field) {
  std::ifstream lines(path);
  for (std::string text; std::getline(lines, text);) {
    const std::string_view line = text;
    const size_t colon = line.find(':');
    if (absl::StripAsciiWhitespace(line.substr(0, colon)) != field) continue;
    return std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
  }
  return absl::NotFoundError(absl::StrCat("cannot read ", field, " in ", path));
}

absl::StatusOr<int64_t> ReadNumber(const std::string& path, std::string_view field) {
  ASSIGN_OR_RETURN(const std::string value, ReadField(path, field));
  int64_t number = 0;
  if (absl::SimpleAtoi(value.substr(0, value.find(' ')), &number)) return number;
  return absl::InternalError(absl::StrCat(field, " in ", path, " is no number"));
}

absl::StatusOr<double> ReadSize(const std::string& path, std::string_view field) {
  ASSIGN_OR_RETURN(const int64_t kibibytes, ReadNumber(path, field));
  return static_cast<double>(kibibytes) / 1024;
}

std::multimap<pid_t, pid_t> ChildrenByParent() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string status = entry.path() / "status";
    pid_t pid = 0;
    // A zombie has no memory, and so no VmRSS.
    if (absl::SimpleAtoi(entry.path().filename().string(), &pid) &&
        ReadField(status, "VmRSS").ok()) {
      children.emplace(ReadNumber(status, "PPid").value_or(0), pid);
    }
  }
  return children;
}

}  // namespace

Hardware ReadHardware() {
  utsname system = {};
  uname(&system);
  return {.cpu = ReadField("/proc/cpuinfo", "model name").value_or("unknown"),
          .cores = std::thread::hardware_concurrency(),
          .memory_mebibytes = ReadNumber("/proc/meminfo", "MemTotal").value_or(0) / 1024,
          .kernel = system.release,
          .cgroup_version = access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0 ? 2 : 1,
          .as_root = geteuid() == 0};
}

absl::StatusOr<double> ReadMebibytes(pid_t pid, std::string_view file, std::string_view field) {
  return ReadSize(absl::StrCat("/proc/", pid, "/", file), field);
}

std::vector<pid_t> WithDescendants(std::vector<pid_t> roots) {
  const std::multimap<pid_t, pid_t> children = ChildrenByParent();
  std::set<pid_t> found;
  while (!roots.empty()) {
    const pid_t pid = roots.back();
    roots.pop_back();
    if (!found.insert(pid).second) continue;
    for (auto [child, end] = children.equal_range(pid); child != end; ++child) {
      roots.push_back(child->second);
    }
  }
  return {found.begin(), found.end()};
}

absl::StatusOr<double> PssMebibytes(const std::vector<pid_t>& processes) {
  double total = 0;
  for (const pid_t pid : processes) {
    ASSIGN_OR_RETURN(const double own, ReadMebibytes(pid, "smaps_rollup", "Pss"));
    total += own;
  }
  return total;
}

absl::StatusOr<double> KernelMebibytes() {
  double total = 0;
  for (const char* const field : {"SUnreclaim", "KernelStack", "PageTables", "Percpu"}) {
    ASSIGN_OR_RETURN(const double part, ReadSize("/proc/meminfo", field));
    total += part;
  }
  return total;
}

absl::StatusOr<absl::Duration> CpuTime(const std::vector<pid_t>& processes) {
  absl::Duration total;
  for (const pid_t pid : processes) {
    clockid_t clock = 0;
    timespec spent = {};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &spent) != 0) {
      return absl::NotFoundError(absl::StrCat("cannot read the CPU time of process ", pid));
    }
    total += absl::DurationFromTimespec(spent);
  }
  return total;
}

}  // namespace sandboxd::bench
