#include "integration_tests/harness/census.h"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace sandboxd::test {
namespace {

namespace fs = std::filesystem;

using Items = std::multiset<std::string>;

// Entries come and go during the count, so errors only shorten it.
std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); !error && it != fs::directory_iterator();
       it.increment(error)) {
    entries.push_back(it->path());
  }
  return entries;
}

void CountFiles(const fs::path& folder, Items& items) {
  for (const fs::path& entry : Entries(folder)) {
    // Each run of the daemon makes one, under a new name, for all of its sandboxes.
    if (folder.string().ends_with("/backends/linux/roots")) {
      items.insert("root template");
      continue;
    }
    items.insert("file " + entry.string());
    std::error_code error;
    if (fs::is_directory(fs::symlink_status(entry, error))) CountFiles(entry, items);
  }
}

void CountDescriptors(const fs::path& process, Items& items) {
  for (const fs::path& entry : Entries(process / "fd")) {
    std::error_code error;
    const std::string target = fs::read_symlink(entry, error);
    // Without the inode number of a socket, pipe or namespace, which a restart changes.
    const size_t end = target.starts_with("anon_inode:") ? target.size() : target.find(":[");
    if (!error) items.insert("descriptor " + target.substr(0, end));
  }
}

void CountThreads(const fs::path& process, Items& items) {
  for (const fs::path& entry : Entries(process / "task")) {
    const std::string name = ReadHostFile(entry / "comm");
    // gRPC grows this pool under load, and shrinks it at its own pace.
    if (!name.empty() && name != "event_engine\n") {
      items.insert("thread " + name.substr(0, name.size() - 1));
    }
  }
}

Items Count(const TestDaemon& daemon) {
  Items items;
  const fs::path process = absl::StrCat("/proc/", daemon.pid());
  const std::string state = daemon.state_dir();
  for (const pid_t pid : daemon.Descendants()) {
    items.insert("process " + ProcessStatus(pid, "Name"));
  }
  const std::string mounts = ReadHostFile(process / "mounts");
  for (const std::string_view line : absl::StrSplit(mounts, '\n')) {
    if (absl::StrContains(line, state)) items.insert(absl::StrCat("mount ", line));
  }
  if (daemon.cgroup() != nullptr) {
    for (const fs::path& cgroup : daemon.cgroup()->Descendants()) {
      items.insert("cgroup " + cgroup.string());
    }
  }
  for (const fs::path& device : Entries("/sys/block")) {
    const std::string image = ReadHostFile(device / "loop/backing_file");
    if (absl::StrContains(image, daemon.folder().filename().string())) {
      items.insert("loop device on " + image);
    }
  }
  CountFiles(state, items);
  CountDescriptors(process, items);
  CountThreads(process, items);
  return items;
}

}  // namespace

Census::Census(const TestDaemon& daemon) : daemon_(daemon), baseline_(Count(daemon)) {}

std::vector<std::string> Census::Additions() const {
  std::vector<std::string> additions;
  std::ranges::set_difference(Count(daemon_), baseline_, std::back_inserter(additions));
  return additions;
}

testing::AssertionResult Census::NothingRemains() const {
  std::vector<std::string> additions;
  const auto none = [&] {
    additions = Additions();
    return additions.empty();
  };
  if (WaitUntil(none)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "these remain:\n" << absl::StrJoin(additions, "\n");
}

}  // namespace sandboxd::test
