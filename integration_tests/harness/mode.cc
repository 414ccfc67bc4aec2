#include "integration_tests/harness/mode.h"

#include <grp.h>
#include <link.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <format>

#include "integration_tests/harness/subprocess.h"
#include "integration_tests/harness/test_cgroup.h"

namespace sandboxd::test {
namespace {

namespace fs = std::filesystem;

constexpr std::array kAccountFiles = {"passwd", "group", "subuid", "subgid"};

// The daemon links the same gRPC as the tests do.
const fs::path& LibraryFolder() {
  static const auto* const folder = [] {
    auto* found = new fs::path;
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void* result) {
          const fs::path path = library->dlpi_name;
          if (!path.filename().string().starts_with("libgrpc")) return 0;
          *static_cast<fs::path*>(result) = path.parent_path();
          return 1;
        },
        found);
    return found;
  }();
  return *folder;
}

void Bind(const fs::path& source, const fs::path& target) {
  CheckInChild(mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) == 0,
               target.c_str());
}

}  // namespace

std::string NameOf(Mode mode) {
  constexpr std::array kNames = {"own", "root", "subids", "one_id", "no_cgroup"};
  return std::string("linux_") + kNames.at(static_cast<size_t>(mode));
}

std::vector<Mode> AllModes() { return {Mode::kRoot, Mode::kSubids, Mode::kOneId, Mode::kNoCgroup}; }

Missing NeedMode(Mode mode) {
  if (mode == Mode::kOwn) return std::nullopt;
  if (Missing root = NeedRoot()) return root;
  if (mode == Mode::kSubids) {
    if (Missing program = NeedProgram("newuidmap")) return program;
    if (!fs::exists("/etc/subuid") || !fs::exists("/etc/subgid")) {
      return "/etc/subuid and /etc/subgid to exist";
    }
  }
  return mode == Mode::kNoCgroup ? std::nullopt : TestCgroup::Need();
}

std::vector<Mode> AvailableModes() {
  std::vector<Mode> modes;
  if (NeedMode(Mode::kRoot)) modes.push_back(Mode::kOwn);
  for (const Mode mode : AllModes()) {
    if (!NeedMode(mode)) modes.push_back(mode);
  }
  return modes;
}

Mode UnprivilegedMode() { return NeedRoot() ? Mode::kOwn : Mode::kNoCgroup; }

bool UsesMadeUpUser(Mode mode) { return mode != Mode::kOwn && mode != Mode::kRoot; }

void PrepareMadeUpUser(Mode mode, const fs::path& folder) {
  const std::string range = mode == Mode::kSubids ? "tester:1900000000:65536\n" : "";
  const std::array<std::string, kAccountFiles.size()> contents = {
      std::format("root:x:0:0::/root:/bin/sh\ntester:x:{0}:{0}::{1}/home:/bin/sh\n", kMadeUpId,
                  folder.string()),
      std::format("root:x:0:\ntester:x:{}:\n", kMadeUpId), range, range};
  for (size_t i = 0; i < contents.size(); ++i) {
    EXPECT_TRUE(WriteHostFile(folder / kAccountFiles.at(i), contents.at(i)));
    fs::permissions(folder / kAccountFiles.at(i), fs::perms(0644));
  }
  EXPECT_TRUE(WriteHostFile(folder / "sandboxd", ""));
  fs::create_directory(folder / "lib");
  // Also looks the folder up now: the loader's lock is not safe to take after a fork.
  EXPECT_FALSE(LibraryFolder().empty());
}

void BecomeMadeUpUser(const fs::path& folder) {
  EnterPrivateMountNamespace();
  for (const char* name : kAccountFiles) {
    const fs::path real = fs::path("/etc") / name;
    if (fs::exists(real)) Bind(folder / name, real);
  }
  Bind(DaemonProgram(), folder / "sandboxd");
  Bind(LibraryFolder(), folder / "lib");
  CheckInChild(setgroups(0, nullptr) == 0 && setgid(kMadeUpId) == 0 && setuid(kMadeUpId) == 0,
               "become the made-up user");
  // A change of user hands /proc/self to root until the next exec.
  prctl(PR_SET_DUMPABLE, 1);
}

void EnterPrivateMountNamespace() {
  CheckInChild(
      unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0,
      "make a private mount namespace");
}

}  // namespace sandboxd::test
