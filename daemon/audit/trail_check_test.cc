#include "daemon/audit/trail_check.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "daemon/audit/trail_fixture.h"

namespace sandboxd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

// Ten records in one file.
class TrailCheckTest : public TrailFixture {
 protected:
  void SetUp() override {
    settings_.max_file_bytes = 4096;
    ASSERT_THAT(Open(), IsOk());
    Add(9);
  }
};

TEST_F(TrailCheckTest, AnUntouchedTrailIsIntact) {
  Add(90);
  const AuditReport report = Await(trail_->Verify()).value();
  EXPECT_THAT(report.faults, IsEmpty());
  EXPECT_GT(Files().size(), 3);
  EXPECT_EQ(report.records, 99 + Files().size());
  EXPECT_EQ(report.first_sequence, 1);
  EXPECT_EQ(report.last_sequence, report.records);
}

TEST_F(TrailCheckTest, ReadsAFileThatTheListingMissed) {
  Add(90);
  ChainKey key = ChainKey::Load(WithUsualPaths(settings_, state_.path()).key_file).value();
  TrailSnapshot snapshot = {.dir = dir(),
                            .files = Files(),
                            .end = {.file = Files().back(), .offset = kNoEnd},
                            .head = ParseHead(key, ContentsOf(head())).value_or(ChainHead())};
  snapshot.files.erase(snapshot.files.begin() + 1);
  const AuditReport report = TrailCheck(snapshot, key).Step().value().value_or(AuditReport());
  EXPECT_THAT(report.faults, IsEmpty());
  EXPECT_EQ(report.records, 99 + Files().size());
}

TEST_F(TrailCheckTest, FindsAChangeToAnyByte) {
  const std::string original = ContentsOf(File(1));
  const size_t second_line = original.find('\n') + 1;
  for (size_t at = second_line; original[at] != '\n'; ++at) {
    std::string changed = original;
    changed[at] ^= 1;
    std::ofstream(File(1)) << changed;
    ASSERT_THAT(Faults(), ElementsAre("edited 1:2")) << at;
  }
}

TEST_F(TrailCheckTest, FindsAddedLines) {
  Edit(1, [](Lines& lines) {
    lines.insert(lines.begin() + 3, std::string(size_t{3} << 20U, 'x'));
    lines.push_back(absl::StrReplaceAll(lines.back(), {{":10,", ":11,"}}));
  });
  EXPECT_THAT(Faults(), ElementsAre("edited 1:4", "edited 1:12"));
}

TEST_F(TrailCheckTest, FindsAGapAtTheStartAndInTheMiddle) {
  Edit(1, [](Lines& lines) {
    lines.erase(lines.begin() + 4, lines.begin() + 7);
    lines.erase(lines.begin());
  });
  EXPECT_THAT(Faults(), ElementsAre("gap 1:1", "gap 1:4"));
  EXPECT_EQ(Await(trail_->Verify())->faults.at(1).message, "records 5 to 7 are missing");
}

TEST_F(TrailCheckTest, FindsMissingFiles) {
  Add(90);
  const std::vector<uint64_t> files = Files();
  fs::remove(File(files[0]));
  fs::remove(File(files[2]));
  EXPECT_THAT(Faults(), ElementsAre(absl::StrCat("gap ", files[1], ":1"),
                                    absl::StrCat("gap ", files[3], ":1")));
}

TEST_F(TrailCheckTest, TellsAReorderingFromAGap) {
  Edit(1, [](Lines& lines) { std::rotate(&lines[2], &lines[5], &lines[7]); });
  EXPECT_THAT(Faults(), ElementsAre("reordered 1:5"));
}

TEST_F(TrailCheckTest, FindsARepeat) {
  Edit(1, [](Lines& lines) { lines.push_back(lines[4]); });
  EXPECT_THAT(Faults(), ElementsAre("reordered 1:11"));
}

TEST_F(TrailCheckTest, FindsACutTailAlsoOnceMoreIsAdded) {
  Edit(1, [](Lines& lines) { lines.resize(7); });
  EXPECT_THAT(WithFullDisk([&] { return Faults(); }), ElementsAre("cut 1:8"));
  Add(5);
  EXPECT_THAT(Faults(), ElementsAre("cut 1:8"));
}

TEST_F(TrailCheckTest, FindsACutInTheMiddleOfALine) {
  fs::resize_file(File(1), fs::file_size(File(1)) - 1);
  EXPECT_THAT(Faults(), ElementsAre("cut 1:10"));
}

TEST_F(TrailCheckTest, FindsRecordsOfAnotherTrailUnderTheSameKey) {
  const ScratchDirectory other;
  AuditSettings settings = {.key_file = state_ / "audit.key"};
  const auto twin = AuditTrail::Open(settings, other.path(), false).value();
  for (int i = 0; i < 9; ++i) twin->Note({.action = "exec", .caller = "uid:2"});
  const Lines theirs = absl::StrSplit(ContentsOf(other / "audit" / TrailFileName(1)), '\n');
  Edit(1, [&](Lines& lines) { lines[4] = theirs[4]; });
  EXPECT_THAT(Faults(), ElementsAre("edited 1:5", "edited 1:6"));
  Edit(1, [&](Lines& lines) { lines.assign(theirs.begin(), theirs.end() - 1); });
  EXPECT_THAT(Faults(), ElementsAre("edited 1:10"));
}

TEST_F(TrailCheckTest, FindsAPlantedFile) {
  fs::copy_file(File(1), File(500));
  EXPECT_THAT(Faults(), ElementsAre("edited 500:0"));
}

TEST_F(TrailCheckTest, FindsAHeadThatIsRemovedOrPutBack) {
  const std::string old_head = ContentsOf(head());
  fs::remove(head());
  EXPECT_THAT(WithFullDisk([&] { return Faults(); }), ElementsAre("head 0:0"));
  EXPECT_THAT(Faults(), ElementsAre("head 11:1"));
  std::ofstream(head()) << old_head;
  EXPECT_THAT(Faults(), ElementsAre("head 11:1", "head 12:1"));
}

TEST_F(TrailCheckTest, ReportsAHundredFaultsAtMost) {
  Edit(1, [](Lines& lines) { lines.resize(5000, "x"); });
  EXPECT_EQ(Faults().size(), 100);
}

TEST_F(TrailCheckTest, GapsThatCloseAgainHideNoOtherFault) {
  settings_.max_file_bytes = uint64_t{16} << 20U;
  ASSERT_THAT(Open(), IsOk());
  Add(2100);
  // Every second one of 2,001 records first: 1,000 gaps, which the others then fill.
  Edit(Files().back(), [](Lines& lines) {
    size_t index = 0;
    std::stable_partition(lines.begin(), lines.begin() + 2001,
                          [&](const std::string& /*line*/) { return index++ % 2 == 0; });
  });
  EXPECT_THAT(Faults(), testing::Not(IsEmpty()));
}

TEST_F(TrailCheckTest, AFileBeforeTheFirstIsNoPartOfTheTrail) {
  const Lines genuine = Read();
  std::ofstream(File(0)) << absl::StrReplaceAll(genuine.back(), {{"uid:1", "uid:2"}}) << "\n";
  EXPECT_THAT(Faults(), ElementsAre("edited 0:1"));
  EXPECT_EQ(Read(), genuine);
}

Task<> KeepAdding(AuditTrail* trail) {
  const AuditRecord record = {.action = "exec", .caller = "uid:1"};
  while (true) {
    trail->Note(record);
    co_await Sleep(std::chrono::microseconds(200));
  }
}

TEST_F(TrailCheckTest, FindsNothingWhileRecordsAreAddedAndFilesRemoved) {
  settings_.max_files = 3;
  ASSERT_THAT(Open(), IsOk());
  TaskGroup writer;
  writer.Spawn(KeepAdding(trail_.get()));
  for (AuditReport report; report.first_sequence <= 1; Await(Sleep(std::chrono::milliseconds(5)))) {
    report = Await(trail_->Verify()).value();
    ASSERT_THAT(report.faults, IsEmpty()) << report.faults.front().message;
  }
}

}  // namespace
}  // namespace sandboxd
