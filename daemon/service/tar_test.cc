#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/service/tar_reader.h"
#include "daemon/service/tar_writer.h"
#include "daemon/service/tree_path.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;
using Tree = std::vector<TreeItem>;

Source<std::string> Pieces(std::string bytes, size_t size) {
  return [bytes = std::move(bytes), size,
          at = size_t{0}]() mutable -> Task<absl::StatusOr<std::optional<std::string>>> {
    if (at >= bytes.size()) co_return std::nullopt;
    co_return bytes.substr(std::exchange(at, at + size), size);
  };
}

Task<absl::StatusOr<std::string>> Pack(Tree tree) {
  std::string bytes;
  TarWriter writer([&](std::string piece) -> Task<absl::Status> {
    EXPECT_LE(piece.size(), 1U << 20U);
    bytes += piece;
    co_return absl::OkStatus();
  });
  for (TreeItem& item : tree) CO_RETURN_IF_ERROR(co_await writer.Add(std::move(item)));
  CO_RETURN_IF_ERROR(co_await writer.Finish());
  co_return bytes;
}

// One line for each entry, with its contents.
Task<absl::StatusOr<std::vector<std::string>>> Describe(std::string bytes, size_t piece_size) {
  TarThreads threads;
  TarReader reader(Pieces(std::move(bytes), piece_size), threads);
  std::vector<std::string> lines;
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::optional<TreeItem> item, co_await reader.Next());
    if (!item) co_return lines;
    if (const auto* const entry = std::get_if<TreeEntry>(&*item)) {
      lines.push_back(absl::StrCat(entry->info.name, "|", static_cast<int>(entry->info.type), "|",
                                   entry->info.link_target, "|", entry->hard_link, "|"));
    } else {
      EXPECT_LE(std::get<std::string>(*item).size(), kFileChunkBytes);
      lines.back() += std::get<std::string>(*item);
    }
  }
}

absl::StatusOr<std::vector<std::string>> Unpack(std::string bytes, size_t piece_size = 1U << 21U) {
  return Await(Describe(std::move(bytes), piece_size));
}

TreeEntry File(std::string name, uint64_t size = 0) {
  return {.info = {.name = std::move(name), .size = size, .mode = 0644}};
}

class TarTest : public testing::Test {
 protected:
  // What `script` prints, in a scratch folder.
  std::string Shell(const std::string& script) {
    const std::string command =
        absl::StrCat("set -e; cd ", scratch_.path().native(), "; (", script, ") >out");
    EXPECT_EQ(std::system(command.c_str()), 0) << script;  // NOLINT(bugprone-command-processor)
    return ContentsOf(scratch_ / "out");
  }

  ScratchDirectory scratch_;
};

TEST_F(TarTest, NamesAreExactWhateverTheLocale) {
  const std::vector<std::string> names = {"caf\xE9", "caf\u00E9", "cafe\u0301", "a\nb",
                                          std::string(255, 'x') + "/\xFF" + std::string(200, 'y')};
  for (const char* locale : {"C.UTF-8", "C"}) {
    static_cast<void>(std::setlocale(LC_ALL, locale));
    for (const std::string& name : names) {
      const TreeEntry link = {
          .info = {.name = "s", .type = FileType::kSymlink, .link_target = name}};
      const TreeEntry twin = {.info = {.name = "h"}, .hard_link = name};
      EXPECT_THAT(Unpack(Await(Pack({File(name, 2), "hi", link, twin})).value()).value(),
                  ElementsAre(name + "|1|||hi", "s|3|" + name + "||", "h|1||" + name + "|"));
    }
  }
}

TEST_F(TarTest, TheSystemsTarUnpacksOursWithoutAWarning) {
  TreeEntry file = File("d/\u65E5", 2);
  file.info.mode = 0751;
  file.info.modify_time += 1'000'000'000s;
  const TreeEntry directory = {.info = {.name = "d", .type = FileType::kDirectory, .mode = 0755}};
  scratch_.Write("a.tar", Await(Pack({directory, file, "h", "i"})).value());
  EXPECT_EQ(Shell("LC_ALL=C.UTF-8 tar -xpf a.tar 2>&1; cat d/\u65E5; stat -c ' %a %Y' d/*"),
            "hi 751 1000000000\n");
}

TEST_F(TarTest, ReadsEachFormatOfTheSystemsTarInPiecesOfAnySize) {
  Shell("mkdir -p t/d; printf x >t/d/caf\xE9; ln -s /nowhere t/s; mkfifo t/p");
  for (const std::string format : {"ustar", "gnu", "pax"}) {
    const std::string bytes = Shell("tar -C t -c --format=" + format + " .");
    for (const size_t piece_size : {7, 512, 100'000}) {
      EXPECT_THAT(Unpack(bytes, piece_size).value(),
                  UnorderedElementsAre("d|2|||", "d/caf\xE9|1|||x", "s|3|/nowhere||", "p|4|||"));
    }
  }
}

TEST_F(TarTest, FillsTheHolesOfSparseFiles) {
  Shell("truncate -s 3M f g; printf x >>f; truncate -s 5M f");
  for (const std::string format : {"gnu", "pax"}) {
    const std::string bytes = Shell("tar -cS --format=" + format + " f g");
    const std::vector<std::string> lines = Unpack(bytes).value();
    EXPECT_TRUE(lines.at(0) == "f|1|||" + ContentsOf(scratch_ / "f"));
    EXPECT_TRUE(lines.at(1) == "g|1|||" + ContentsOf(scratch_ / "g"));
  }
}

TEST_F(TarTest, LargeTreesGoRoundInBatches) {
  const std::string contents(3'000'001, 'z');
  Tree tree = {File("big", contents.size()), contents};
  for (int i = 0; i < 1000; ++i) tree.emplace_back(File(absl::StrCat(i)));
  const std::vector<std::string> lines = Unpack(Await(Pack(tree)).value()).value();
  EXPECT_EQ(lines.size(), 1001);
  EXPECT_TRUE(lines[0] == "big|1|||" + contents);
  EXPECT_THAT(Unpack(Await(Pack({})).value()).value(), testing::IsEmpty());
}

TEST_F(TarTest, AnArchiveThatIsCutAnywhereBeforeItsEndMarkerIsAnError) {
  const std::string bytes =
      Await(Pack({File("a", 600), std::string(600, 'x'), File("\u65E5")})).value();
  for (size_t size = 0; size <= bytes.size() - 1024; size += 128) {
    EXPECT_THAT(Unpack(bytes.substr(0, size)), FailsWith(Reason::kInvalidArchive, "")) << size;
  }
}

TEST_F(TarTest, RefusesWithTheCause) {
  Shell("printf x >f; ln f g");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"tar -cz f", "compressed with gzip"},
      {"seq 1000", "no tar archive"},
      {"tar -cP \"$PWD/f\"", "is absolute"},
      {"tar -cP --transform 's,^,a/../../,' f", "has a .. part"},
      {"tar -cP --transform 's,^f,../f,Rh' f g", "has a .. part"},
      {"tar -c --transform 's,f,.,' f", "names the root"},
      {"tar -c -C /dev null", "is a device"},
      {"tar -c f; tar -c g", "data follows its end marker"},
      {"tar -c f | head -c 1024; seq 1000", "damaged"},
  };
  for (const auto& [script, cause] : cases) {
    EXPECT_THAT(Unpack(Shell(script)), FailsWith(Reason::kInvalidArchive, cause)) << script;
  }
}

TEST_F(TarTest, ATreeThatBreaksTheRulesIsNotPacked) {
  const TreeEntry outward = {.info = {.name = "h"}, .hard_link = "/etc/x"};
  for (const Tree& tree : std::vector<Tree>{{File("../x")},
                                            {File("/x")},
                                            {File("")},
                                            {outward},
                                            {"stray"},
                                            {File("a", 1), "xx"},
                                            {File("a", 1), File("b")},
                                            {File("a", uint64_t{1} << 60U)}}) {
    EXPECT_THAT(Await(Pack(tree)), FailsSaying("cannot be packed"));
  }
}

TEST_F(TarTest, ThreadsAreBoundedAndAnAbandonedReaderGivesItsBack) {
  const std::string bytes = Await(Pack(Tree(1000, File("a")))).value();
  TarThreads threads = {.free = 1, .patience = 1ms};
  std::optional<TarReader> first(std::in_place, Pieces(bytes, 4096), threads);
  ASSERT_THAT(Await(first->Next()), IsOk());
  EXPECT_THAT(Await(TarReader(Pieces(bytes, 4096), threads).Next()),
              FailsWith(Reason::kLimitReached, "archives"));
  first.reset();
  EXPECT_THAT(Await(TarReader(Pieces(bytes, 4096), threads).Next()), IsOk());
}

TEST(TreePathTest, RandomNamesAreMadeNormalOrRefusedAndOnlyNormalOnesArePacked) {
  const std::vector<std::string> parts = {
      "a", "b c", "\xFF", ".", "..", "...", "", "..a", std::string(120, 'n')};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  for (int i = 0; i < 2000; ++i) {
    std::string name = parts[random() % parts.size()];
    for (size_t more = random() % 4; more > 0; --more) name += "/" + parts[random() % parts.size()];
    const std::filesystem::path path = name;
    const bool may_lead_out = path.is_absolute() || std::ranges::count(path, "..") > 0;
    std::string normal = ("/" / path).lexically_normal().relative_path();
    if (normal.ends_with('/')) normal.pop_back();
    ASSERT_EQ(NormalTreePath(name).value_or("refused"), may_lead_out ? "refused" : normal) << name;

    const absl::StatusOr<std::string> tar = Await(Pack({File(name)}));
    ASSERT_EQ(tar.ok(), !may_lead_out && !name.empty() && name == normal) << name;
    if (tar.ok()) {
      ASSERT_THAT(Unpack(*tar).value(), ElementsAre(name + "|1|||"));
    }
  }
}

}  // namespace
}  // namespace sandboxd
