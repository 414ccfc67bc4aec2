#include "backends/guest/program/path_walk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "backends/guest/program/paths.h"
#include "backends/guest/program/tree_writer.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

std::string WhereItLeads(const Result<UniqueFd>& opened) {
  if (!opened.ok()) return opened.status().message;
  return std::filesystem::read_symlink(PathOfFd(opened->get()));
}

// Every path of up to three of these names, with each ending.
std::vector<std::string> ManyPaths(const std::vector<std::string>& names) {
  std::vector<std::string> paths = names;
  for (size_t i = 0; i < names.size() * (names.size() + 1); ++i) {
    for (const std::string& name : names) paths.push_back(paths[i] + '/' + name);
  }
  for (size_t i = 0, count = paths.size(); i < count; ++i) paths.push_back(paths[i] + '/');
  return paths;
}

TEST(WalkPath, AgreesWithTheKernel) {
  std::string folder = testing::TempDir() + "walk.XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::filesystem::path top = folder + "/top";
  std::filesystem::create_directories(top / "dir/dir");
  const Result<UniqueFd> start = OpenAt(AT_FDCWD, top, O_PATH | O_DIRECTORY);
  for (const std::filesystem::path& place : {top, top / "dir"}) {
    std::ofstream(place / "file") << "text";
    std::filesystem::create_symlink("dir/", place / "down");
    std::filesystem::create_symlink("..", place / "up");
    std::filesystem::create_symlink("down/../file", place / "round");
    std::filesystem::create_symlink(top / "dir", place / "whole");
    std::filesystem::create_symlink("loop", place / "loop");
    std::filesystem::create_symlink("missing", place / "dangling");
    std::filesystem::create_symlink(PathOfFd(start->get()), place / "magic");
  }
  std::vector<std::string> paths = ManyPaths({".", "..", "dir", "file", "down", "up", "round",
                                              "whole", "loop", "dangling", "magic", "missing"});
  paths.insert(paths.end(), {"", "/", "//", "/..", "/proc/self/status", "/proc/self/cwd",
                             "/proc/self/ns/net", "/proc/mounts", std::string(5000, '/')});

  for (const bool beneath : {false, true}) {
    for (const int flags :
         {O_PATH, O_PATH | O_NOFOLLOW, O_PATH | O_DIRECTORY, O_RDONLY | O_DIRECTORY | O_NOFOLLOW}) {
      for (const std::string& path : paths) {
        ASSERT_EQ(
            WhereItLeads(WalkPath(start->get(), path, flags, beneath)),
            WhereItLeads(OpenResolved(start->get(), path, flags,
                                      RESOLVE_NO_MAGICLINKS | (beneath ? RESOLVE_BENEATH : 0))))
            << path << " with flags " << flags << (beneath ? ", beneath" : "");
      }
    }
  }
  std::filesystem::remove_all(folder);
}

// A directory tree in memory. Paths begin with a slash, and the root's is empty. The values are
// "dir", "file CONTENTS" and "link TARGET".
struct ModelTree {
  bool IsDirectory(const std::optional<std::string>& path) const {
    return path && nodes.contains(*path) && nodes.at(*path) == "dir";
  }

  // Where `path` leads, unless that is nowhere or the way leaves the root.
  std::optional<std::string> Resolve(const std::string& path, std::string here = "",
                                     int depth = 0) const {
    if (path.starts_with('/') || depth > 12) return std::nullopt;
    for (const std::string_view name : Fields(path, '/')) {
      if (!IsDirectory(here) || (name == ".." && here.empty())) return std::nullopt;
      if (name == "..") here.resize(here.rfind('/'));
      if (name == ".." || name == "." || name.empty()) continue;
      const auto node = nodes.find(here + '/' + std::string(name));
      if (node == nodes.end()) return std::nullopt;
      const std::optional<std::string> next = node->second.starts_with("link ")
                                                  ? Resolve(node->second.substr(5), here, depth + 1)
                                                  : node->first;
      if (!next) return std::nullopt;
      here = *next;
    }
    return here;
  }

  // As an archive's entry: missing directories are made, and all but a directory is replaced.
  bool Unpack(const TreeEntry& entry, const std::string& contents) {
    const PathParts parts = SplitPath(entry.info.name);
    std::optional<std::string> parent = "";
    for (const std::string_view name : Fields(parts.parent, '/')) {
      if (name != ".") nodes.emplace(*parent + '/' + std::string(name), "dir");
      parent = Resolve(std::string(name), *parent);
      if (!IsDirectory(parent)) return false;
    }
    std::string node = entry.info.type == FileType::kDirectory ? "dir"
                       : entry.info.type == FileType::kSymlink ? "link " + entry.info.link_target
                                                               : "file " + contents;
    if (!entry.hard_link.empty()) {
      const PathParts original = SplitPath(entry.hard_link);
      const std::string path = Resolve(original.parent).value_or("nowhere") + '/' + original.name;
      if (!nodes.contains(path) || IsDirectory(path)) return false;
      node = nodes[path];
    }
    const std::string path = *parent + '/' + parts.name;
    if (IsDirectory(path)) return node == "dir";
    nodes[path] = node;
    return true;
  }

  std::map<std::string, std::string> nodes = {{"", "dir"}};
};

std::map<std::string, std::string> NodesOnDisk(const std::string& root) {
  std::map<std::string, std::string> nodes = {{"", "dir"}};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    std::string& node = nodes[entry.path().string().substr(root.size())];
    if (entry.is_symlink()) {
      node = "link " + std::filesystem::read_symlink(entry).string();
    } else {
      node = entry.is_directory() ? "dir" : "file " + *ReadSmallFile(AT_FDCWD, entry.path());
    }
  }
  return nodes;
}

class RandomTree : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    folder_ = std::filesystem::canonical(folder_);
    // So deep that a fault could not lead out of the test's folder.
    root_ = folder_ + "/1/2/3/4/5/6/7/8/a";
    std::filesystem::create_directories(root_);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string SomePath(const std::vector<std::string>& names) {
    std::string path = names[random_() % 3];
    for (size_t more = random_() % 3; more > 0; --more)
      path += '/' + names[random_() % names.size()];
    return path;
  }

  TreeEntry SomeEntry() {
    TreeEntry entry = {{.name = SomePath({"a", "b", "c"}), .mode = 0755}};
    const size_t kind = random_() % 6;
    if (kind == 0) entry.info.type = FileType::kDirectory;
    if (kind == 1) entry.hard_link = SomePath({"a", "b", "c"});
    if (kind == 2) entry.info.size = 1;
    if (kind < 3) return entry;
    entry.info.type = FileType::kSymlink;
    entry.info.link_target = random_() % 8 == 0 ? root_ : SomePath({"a", "b", "..", "c", ".", ""});
    return entry;
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  std::string folder_ = testing::TempDir() + "tree.XXXXXX";
  std::string root_;
};

TEST_P(RandomTree, IsUnpackedAndResolvedAsTheModelSays) {
  const Result<UniqueFd> root = OpenAt(AT_FDCWD, root_, O_PATH | O_DIRECTORY);
  const size_t outside = NodesOnDisk(folder_).size() - 1;
  TreeWriter writer({.uid = geteuid(), .gid = getegid()}, UniqueFd(dup(root->get())));
  ModelTree model;
  for (int step = 0; step < 40; ++step) {
    const TreeEntry entry = SomeEntry();
    const std::string contents(entry.info.size, static_cast<char>('A' + step));
    const bool added = writer.Add(entry).ok() && (contents.empty() || writer.Add(contents).ok());
    ASSERT_EQ(added, model.Unpack(entry, contents)) << entry.info.name << " at step " << step;
    for (int i = 0; i < 10; ++i) {
      const std::string path = SomePath({"a", "b", "c", "..", ".", ""});
      const std::optional<std::string> expected = model.Resolve(path);
      for (const auto& opened : {OpenPath(root->get(), path, O_PATH, Reach::kBeneath),
                                 WalkPath(root->get(), path, O_PATH, /*beneath=*/true)}) {
        ASSERT_EQ(opened.ok() ? WhereItLeads(opened) : "", expected ? root_ + *expected : "")
            << path;
      }
    }
  }
  EXPECT_EQ(NodesOnDisk(root_), model.nodes);
  EXPECT_EQ(NodesOnDisk(folder_).size(), outside + model.nodes.size()) << "one has landed outside";
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomTree, testing::Range(0, 40));

}  // namespace
}  // namespace sandboxd
