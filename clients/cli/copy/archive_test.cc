#include "clients/cli/copy/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

struct Entry {
  std::string name;
  mode_t mode = AE_IFREG | 0644;
  std::string contents;
  std::string symlink;
  std::string hardlink;
};

std::string TarOf(const std::vector<Entry>& entries) {
  std::string bytes(1 << 20, '\0');
  size_t used = 0;
  archive* tar = archive_write_new();
  archive_write_set_format_pax(tar);
  archive_write_open_memory(tar, bytes.data(), bytes.size(), &used);
  for (const Entry& entry : entries) {
    archive_entry* header = archive_entry_new();
    archive_entry_set_pathname(header, entry.name.c_str());
    archive_entry_set_mode(header, entry.mode);
    archive_entry_set_uid(header, 1234);
    archive_entry_set_size(header, static_cast<int64_t>(entry.contents.size()));
    if (!entry.symlink.empty()) archive_entry_set_symlink(header, entry.symlink.c_str());
    if (!entry.hardlink.empty()) archive_entry_set_hardlink(header, entry.hardlink.c_str());
    EXPECT_EQ(archive_write_header(tar, header), ARCHIVE_OK);
    archive_write_data(tar, entry.contents.data(), entry.contents.size());
    archive_entry_free(header);
  }
  archive_write_free(tar);
  return bytes.substr(0, used);
}

std::string ContentsOf(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

struct stat StatOf(const fs::path& path) {
  struct stat found = {};
  EXPECT_EQ(lstat(path.c_str(), &found), 0) << path;
  return found;
}

class ArchiveTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "/archive-XXXXXX";
    root_ = mkdtemp(pattern.data());
    inside_ = root_ / "inside";
    outside_ = root_ / "outside";
    fs::create_directory(inside_);
    fs::create_directory(outside_);
    std::ofstream(outside_ / "canary") << "canary";
  }

  void TearDown() override { fs::remove_all(root_); }

  absl::Status UnpackInside(std::string_view tar) {
    return Unpack([&] { return std::exchange(tar, ""); }, inside_);
  }

  void ExpectOutsideUntouched() {
    EXPECT_EQ(ContentsOf(outside_ / "canary"), "canary");
    EXPECT_EQ(StatOf(outside_ / "canary").st_nlink, 1U);
    EXPECT_EQ(std::distance(fs::directory_iterator(outside_), {}), 1);
  }

  fs::path root_;
  fs::path inside_;
  fs::path outside_;
};

TEST_F(ArchiveTest, ATreeSurvivesTheRoundTrip) {
  const fs::path tree = root_ / "tree";
  const std::vector<std::string> names = {"caf\xe9", "caf\u00e9", "cafe\u0301", "a\nb",
                                          std::string(250, '\xff')};
  fs::create_directories(tree / "empty");
  for (const std::string& name : names) std::ofstream(tree / name) << name;
  fs::permissions(tree / names[0], fs::perms(0751));
  fs::permissions(tree / "empty", fs::perms(0500));
  fs::create_hard_link(tree / names[0], tree / "twin");
  fs::create_symlink("/nowhere/\xff", tree / "link");
  ASSERT_EQ(mkfifo((tree / "fifo").c_str(), 0600), 0);

  std::string tar;
  ASSERT_EQ(Pack(tree,
                 [&](std::string_view piece) {
                   tar += piece;
                   return absl::OkStatus();
                 }),
            absl::OkStatus());
  ASSERT_EQ(UnpackInside(tar), absl::OkStatus());
  ASSERT_EQ(UnpackInside(tar), absl::OkStatus());

  for (const std::string& name : names) EXPECT_EQ(ContentsOf(inside_ / name), name);
  EXPECT_EQ(StatOf(inside_ / "twin").st_mode, S_IFREG | 0751U);
  EXPECT_EQ(StatOf(inside_ / "twin").st_nlink, 2U);
  EXPECT_EQ(StatOf(inside_ / "empty").st_mode, S_IFDIR | 0500U);
  EXPECT_EQ(fs::last_write_time(inside_ / "twin"), fs::last_write_time(tree / "twin"));
  EXPECT_EQ(fs::read_symlink(inside_ / "link"), "/nowhere/\xff");
  EXPECT_TRUE(fs::is_fifo(inside_ / "fifo"));
  EXPECT_EQ(std::distance(fs::directory_iterator(inside_), {}), 9);
}

TEST_F(ArchiveTest, NothingLandsOutside) {
  const Entry link = {.name = "link", .mode = AE_IFLNK | 0777, .symlink = outside_};
  const std::vector<std::vector<Entry>> archives = {
      {{.name = "../outside/new"}},
      {{.name = outside_ / "new"}},
      {link, {.name = "link/canary"}},
      {link, {.name = "link", .mode = AE_IFDIR | 0777}},
      {{.name = "twin", .hardlink = "../outside/canary"}},
      {link, {.name = "twin", .hardlink = "link/canary"}},
      {{.name = "device", .mode = AE_IFCHR | 0666}},
  };
  for (const std::vector<Entry>& entries : archives) {
    EXPECT_THAT(UnpackInside(TarOf(entries)).message(), HasSubstr("refused"));
    ExpectOutsideUntouched();
  }
}

TEST_F(ArchiveTest, AFileReplacesALinkAndIsNotWrittenThroughIt) {
  fs::create_symlink(outside_ / "canary", inside_ / "a");
  ASSERT_EQ(UnpackInside(TarOf({{.name = "a", .contents = "new"}})), absl::OkStatus());
  EXPECT_EQ(ContentsOf(inside_ / "a"), "new");
  ExpectOutsideUntouched();
}

TEST_F(ArchiveTest, OwnersAndSetuidBitsAreDropped) {
  ASSERT_EQ(UnpackInside(TarOf({{"d", AE_IFDIR | 03755}, {"d/a", AE_IFREG | 06755}})),
            absl::OkStatus());
  EXPECT_EQ(StatOf(inside_ / "d").st_mode, S_IFDIR | 0755U);
  EXPECT_EQ(StatOf(inside_ / "d/a").st_mode, S_IFREG | 0755U);
  EXPECT_EQ(StatOf(inside_ / "d/a").st_uid, geteuid());
}

TEST_F(ArchiveTest, ACutArchiveKeepsTheOldFile) {
  std::ofstream(inside_ / "a") << "old";
  const std::string tar = TarOf({{.name = "a", .contents = std::string(100'000, 'x')}});
  EXPECT_THAT(UnpackInside(tar.substr(0, 50'000)).message(), HasSubstr("broken"));
  EXPECT_EQ(ContentsOf(inside_ / "a"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(inside_), {}), 1);
}

}  // namespace
}  // namespace sandboxd::cli
