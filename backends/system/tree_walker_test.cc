#include "backends/system/tree_walker.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "backends/system/files.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

namespace fs = std::filesystem;

class TreeWalkerTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "walk-XXXXXX";
    root_ = mkdtemp(pattern.data());
    fs::create_directories(root_ / "tree");
    fs::create_directories(root_ / "outside");
    ASSERT_TRUE(WriteSmallFile(AT_FDCWD, root_ / "outside/kept", std::string(100'000, 'x')).ok());
  }
  void TearDown() override { fs::remove_all(root_); }

  fs::path root_;
};

TEST_F(TreeWalkerTest, RemovesClosedDirectoriesAndFollowsNoLink) {
  fs::create_directories(root_ / "tree/closed/inner");
  fs::create_directory_symlink(root_ / "outside", root_ / "tree/link");
  fs::permissions(root_ / "tree/closed", fs::perms::none);
  ASSERT_TRUE(RemoveTree(AT_FDCWD, root_ / "tree").ok());
  EXPECT_FALSE(fs::exists(root_ / "tree"));
  EXPECT_TRUE(fs::exists(root_ / "outside/kept"));
  EXPECT_TRUE(RemoveTree(AT_FDCWD, root_ / "tree").ok());
}

TEST_F(TreeWalkerTest, RemovesATreeDeeperThanPathsAndDescriptorsReach) {
  UniqueFd level = *OpenAt(AT_FDCWD, root_ / "tree", O_PATH);
  for (int depth = 0; depth < 3000; ++depth) {
    ASSERT_EQ(mkdirat(level.get(), "deeper", 0700), 0);
    level = *OpenAt(level.get(), "deeper", O_PATH);
  }
  rlimit usual = {};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit few = {64, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  const Result<> removed = RemoveTree(AT_FDCWD, root_ / "tree");
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_TRUE(removed.ok());
  EXPECT_FALSE(fs::exists(root_ / "tree"));
}

TEST_F(TreeWalkerTest, ADirectorySwappedForALinkIsNotEntered) {
  TreeWalker walker(*OpenAt(AT_FDCWD, root_, O_PATH), {"tree"});
  ASSERT_EQ(*walker.Next(), TreeWalker::Step::kEnterDirectory);
  fs::remove(root_ / "tree");
  fs::create_directory_symlink(root_ / "outside", root_ / "tree");
  EXPECT_FALSE(walker.Next().ok());
}

TEST_F(TreeWalkerTest, MeasuresHardLinksOnceAndHolesNotAtAll) {
  for (const char* name : {"tree/a", "tree/b"})
    fs::create_hard_link(root_ / "outside/kept", root_ / name);
  fs::resize_file(root_ / "tree/a", 1'000'000'000);
  const Result<uint64_t> bytes = MeasureTree(AT_FDCWD, root_ / "tree");
  ASSERT_TRUE(bytes.ok());
  EXPECT_GE(*bytes, 100'000);
  EXPECT_LT(*bytes, 200'000);
}

}  // namespace
}  // namespace sandboxd
