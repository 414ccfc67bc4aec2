// FileService: single files and directories. Links and FIFOs are planted by WriteTree, so that a
// backend that runs no commands passes these too.

#include "absl/strings/str_cat.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/contract/tar.h"

namespace sandboxd::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

void PlantLink(const TestSandbox& box, const std::string& path, const std::string& target) {
  EXPECT_OK(box.WriteTree(".", MakeTar({{.path = path, .type = S_IFLNK, .symlink = target}})));
}

TEST_P(Contract, FilesOfEverySizeRoundTrip) {
  for (const size_t size : {size_t{0}, size_t{1}, 200 * kKiB, 256 * kKiB, (4 * kMiB) + 1}) {
    const std::string data = Noise(size);
    EXPECT_EQ(Must(box().Write("file", data)).size(), size);
    EXPECT_TRUE(Must(box().Read("file")) == data) << size;
  }
  v1::WriteFileRequest whole = Proto<v1::WriteFileRequest>("path: 'file' finish: true").message;
  whole.set_data(Noise(2 * kMiB));
  EXPECT_OK(box().Call<rpc::WriteFile>(whole));
  EXPECT_TRUE(Must(box().Read("file")) == whole.data());
}

TEST_P(Contract, ReadTakesARangeAndFirstDescribesTheWholeFile) {
  EXPECT_OK(box().Write("file", "0123456789"));
  EXPECT_EQ(Must(box().Read("file", "offset: 2 length: 3")), "234");
  EXPECT_EQ(Must(box().Read("file", "offset: 7")), "789");
  EXPECT_EQ(Must(box().Read("file", "length: 0")), "");
  EXPECT_EQ(Must(box().Read("file", "offset: 11")), "");
  EXPECT_EQ(Must(box().Read("file", "offset: 8 length: 18446744073709551615")), "89");
  EXPECT_EQ(Must(box().Read("file", "offset: 18446744073709551615")), "");
  const v1::ReadFileResponse first = Must(box().Call<rpc::ReadFile>("path: 'file' length: 1"));
  EXPECT_EQ(first.info().size(), 10);
  EXPECT_EQ(first.data(), "");
}

TEST_P(Contract, WriteMakesParentsAndKeepsTheMode) {
  const v1::FileInfo info = Must(box().Write("a/b/file", "one"));
  EXPECT_EQ(info.name(), "file");
  EXPECT_EQ(info.type(), v1::FILE_TYPE_REGULAR);
  EXPECT_EQ(info.mode(), 0644);
  EXPECT_GE(info.modify_time().seconds(), box().Get().create_time().seconds() - 1);
  EXPECT_EQ(Must(box().Stat("a/b")).type(), v1::FILE_TYPE_DIRECTORY);
  EXPECT_EQ(Must(box().Write("a/b/file", "two", "mode: 0755")).mode(), 0755);
  EXPECT_EQ(Must(box().Write("a/b/file", "three")).mode(), 0755);
  EXPECT_EQ(Must(box().Write("open", "", "mode: 0666")).mode(), 0666);
  EXPECT_EQ(Must(box().Write("closed", "", "mode: 0")).mode(), 0);
}

TEST_P(Contract, AnUnfinishedWriteLeavesTheOldFile) {
  EXPECT_OK(box().Write("file", "old"));
  v1::WriteFileRequest piece;
  piece.set_data(Noise(kMiB));
  for (const bool cancel : {true, false}) {
    Stream<rpc::WriteFile> upload = box().Open<rpc::WriteFile>("path: 'file'");
    for (int i = 0; i < 8; ++i) ASSERT_TRUE(upload.Write(piece));
    EXPECT_EQ(Must(box().Read("file")), "old");
    if (cancel) upload.Cancel();
    EXPECT_THAT(upload.Finish(), cancel ? FailsInTransport(absl::StatusCode::kCancelled)
                                        : FailsWith("INVALID_ARGUMENT", "finish"));
    EXPECT_TRUE(WaitUntil([&] { return box().List(".").size() == 1; }));
    EXPECT_EQ(Must(box().Read("file")), "old");
  }
}

TEST_P(Contract, OverlappingWritesDoNotMix) {
  Stream<rpc::WriteFile> slow = box().Open<rpc::WriteFile>("path: 'file' data: 'slow '");
  EXPECT_OK(box().Write("file", "a quick and longer write"));
  slow.Write(Proto<v1::WriteFileRequest>("data: 'write' finish: true").message);
  EXPECT_OK(slow.Result());
  EXPECT_EQ(Must(box().Read("file")), "slow write");
}

TEST_P(Contract, EachWrongKindOfFileHasItsError) {
  EXPECT_OK(
      box().WriteTree(".", MakeTar({{.path = "dir/file"}, {.path = "fifo", .type = S_IFIFO}})));
  PlantLink(box(), "loop", "loop");
  EXPECT_THAT(box().Read("missing"), FailsWith("FILE_NOT_FOUND", "missing"));
  EXPECT_THAT(box().Stat("missing/file"), FailsWith("FILE_NOT_FOUND", "missing"));
  EXPECT_THAT(box().Read("dir"), FailsWith("IS_A_DIRECTORY", "dir"));
  EXPECT_THAT(box().Write("dir", "x"), FailsWith("IS_A_DIRECTORY", "dir"));
  EXPECT_THAT(box().Read("fifo"), FailsWith("NOT_A_REGULAR_FILE", "fifo"));
  EXPECT_THAT(box().Write("fifo", "x"), FailsWith("NOT_A_REGULAR_FILE", "fifo"));
  EXPECT_THAT(box().Read("dir/file/x"), FailsWith("NOT_A_DIRECTORY"));
  EXPECT_THAT(box().Write("dir/file/x", "x"), FailsWith("NOT_A_DIRECTORY"));
  EXPECT_THAT(box().Call<rpc::ListDirectory>("path: 'fifo'"), FailsWith("NOT_A_DIRECTORY"));
  EXPECT_THAT(box().Call<rpc::ListDirectory>("path: 'missing'"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_THAT(box().Read("loop"), FailsWith("FILE_OPERATION_FAILED", "loop"));
  EXPECT_THAT(box().Write("loop", "x"), FailsWith("FILE_OPERATION_FAILED", "loop"));
  EXPECT_THAT(box().Write(std::string(256, 'n'), "x"), FailsWith("FILE_OPERATION_FAILED"));
  EXPECT_EQ(Must(box().Stat("fifo")).type(), v1::FILE_TYPE_FIFO);
}

TEST_P(Contract, LinksAreFollowedWhereDocumented) {
  EXPECT_OK(box().Write("dir/target", "old"));
  PlantLink(box(), "dir/link", "target");
  EXPECT_EQ(Must(box().Read("dir/link")), "old");
  EXPECT_OK(box().Write("dir/link", "new"));
  EXPECT_OK(box().Call<rpc::Chmod>("path: 'dir/link' mode: 0600"));
  EXPECT_EQ(Must(box().Read("dir/target")), "new");
  EXPECT_EQ(Must(box().Stat("dir/link")).type(), v1::FILE_TYPE_SYMLINK);
  EXPECT_EQ(Must(box().Stat("dir/link")).link_target(), "target");
  EXPECT_EQ(Must(box().Call<rpc::Stat>("path: 'dir/link' follow_links: true")).info().mode(), 0600);

  PlantLink(box(), "dangling", "made");
  EXPECT_OK(box().Write("dangling", "through"));
  EXPECT_EQ(Must(box().Read("made")), "through");

  PlantLink(box(), "to-dir", "dir");
  PlantLink(box(), "tree/to-dir", "../dir");
  EXPECT_OK(box().Call<rpc::Remove>("path: 'to-dir' recursive: true"));
  EXPECT_OK(box().Call<rpc::Remove>("path: 'tree' recursive: true"));
  EXPECT_THAT(box().List("dir"), ElementsAre("link", "target"));
}

TEST_P(Contract, OddNamesStayAsTheyAre) {
  const std::vector<std::string> names = {" a b ",       "$(x);*'\"\\",         "-rf",
                                          "line\nbreak", std::string(255, 'n'), "\u65e5\u672c"};
  for (const std::string& name : names) EXPECT_OK(box().Write(name, name));
  for (const std::string& name : names) EXPECT_EQ(Must(box().Read(name)), name);
  EXPECT_EQ(box().List("."), names);
}

TEST_P(Contract, NamesNeedNotBeUtf8) {
  const v1::FileInfo info = Must(box().Write("caf\xe9", "text"));
  EXPECT_EQ(info.name(), "caf\ufffd");
  EXPECT_EQ(info.raw_name(), "caf\xe9");
  EXPECT_EQ(Must(box().Write("plain", "")).raw_name(), "");
  EXPECT_OK(box().Call<rpc::MakeDirectory>(R"(raw_path: 'd\377')"));
  EXPECT_OK(box().Call<rpc::Move>(R"(raw_path: 'caf\351' raw_destination: 'd\377/\376')"));
  EXPECT_OK(box().Call<rpc::Chmod>(R"(raw_path: 'd\377/\376' mode: 0600)"));
  EXPECT_EQ(Must(box().Read("d\xff/\xfe")), "text");
  EXPECT_THAT(box().List("d\xff"), ElementsAre("\xfe"));
  PlantLink(box(), "link", "d\xff");
  EXPECT_EQ(Must(box().Stat("link")).raw_link_target(), "d\xff");
  EXPECT_OK(box().Call<rpc::Remove>(R"(raw_path: 'd\377' recursive: true)"));
  EXPECT_THAT(box().Read("d\xff"), FailsWith("FILE_NOT_FOUND"));
}

TEST_P(Contract, ListPagesInByteOrder) {
  EXPECT_THAT(box().List("."), IsEmpty());
  for (const char* name : {"b", "\xff", "a/inner", "B", ".hidden"})
    EXPECT_OK(box().Write(name, "xy"));
  EXPECT_THAT(box().List("."), ElementsAre(".hidden", "B", "a", "b", "\xff"));

  v1::ListDirectoryRequest request =
      Proto<v1::ListDirectoryRequest>("path: '.' page_size: 2").message;
  const v1::ListDirectoryResponse first = Must(box().Call<rpc::ListDirectory>(request));
  ASSERT_EQ(first.entries_size(), 2);
  EXPECT_EQ(first.entries(1).size(), 2);
  EXPECT_OK(box().Call<rpc::Remove>("path: 'B'"));
  request.set_page_token(first.next_page_token());
  const v1::ListDirectoryResponse second = Must(box().Call<rpc::ListDirectory>(request));
  ASSERT_EQ(second.entries_size(), 2);
  EXPECT_EQ(second.entries(0).name(), "a");
  EXPECT_EQ(second.entries(0).type(), v1::FILE_TYPE_DIRECTORY);
}

TEST_P(Contract, MakeDirectory) {
  const auto make = [&](const char* request) { return box().Call<rpc::MakeDirectory>(request); };
  EXPECT_OK(make("path: 'a'"));
  EXPECT_EQ(Must(box().Stat("a")).mode(), 0755);
  EXPECT_THAT(make("path: 'a'"), FailsWith("FILE_EXISTS"));
  EXPECT_OK(make("path: 'a' parents: true"));
  EXPECT_THAT(make("path: 'b/c'"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_OK(make("path: 'b/c/' parents: true mode: 0777"));
  EXPECT_EQ(Must(box().Stat("b/c")).mode(), 0777);
  EXPECT_OK(box().Write("file", ""));
  EXPECT_THAT(make("path: 'file' parents: true"), FailsWith("FILE_EXISTS"));
}

TEST_P(Contract, MoveReplacesOnlyWhenAsked) {
  const auto move = [&](const char* from, const char* to, const char* more = "") {
    return box().Call<rpc::Move>(absl::StrCat("path: '", from, "' destination: '", to, "' ", more));
  };
  for (const char* name : {"one", "two", "full/file", "source/file"}) {
    EXPECT_OK(box().Write(name, name));
  }
  EXPECT_OK(box().Call<rpc::MakeDirectory>("path: 'empty'"));
  EXPECT_THAT(move("one", "two"), FailsWith("FILE_EXISTS"));
  EXPECT_THAT(move("missing", "three"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_THAT(move("one", "full", "overwrite: true"), FailsWith("IS_A_DIRECTORY"));
  EXPECT_THAT(move("source", "full", "overwrite: true"), FailsWith("DIRECTORY_NOT_EMPTY"));
  EXPECT_THAT(move("source", "source/inner"), FailsWith("FILE_OPERATION_FAILED"));
  EXPECT_EQ(Must(box().Read("two")), "two");
  EXPECT_OK(move("one", "two", "overwrite: true"));
  EXPECT_OK(move("source", "empty", "overwrite: true"));
  EXPECT_OK(move("two", "full/moved"));
  EXPECT_EQ(Must(box().Read("full/moved")), "one");
  EXPECT_EQ(Must(box().Read("empty/file")), "source/file");
  EXPECT_THAT(box().List("."), ElementsAre("empty", "full"));
}

TEST_P(ExecContract, MoveCrossesFileSystems) {
  const std::string away = "/dev/shm/" + unique();
  box().Output(
      "mkdir -p tree/sub; echo text >tree/sub/f; chmod 750 tree/sub/f; ln -s sub/f tree/l");
  EXPECT_OK(box().Call<rpc::Move>("path: 'tree' destination: '" + away + "'"));
  EXPECT_THAT(box().List("."), IsEmpty());
  EXPECT_OK(box().Call<rpc::Move>("path: '" + away + "' destination: 'back'"));
  EXPECT_EQ(box().Output("cat back/l; readlink back/l; stat -c %a back/sub/f"),
            "text\nsub/f\n750\n");
  EXPECT_THAT(box().Stat(away), FailsWith("FILE_NOT_FOUND"));
}

TEST_P(Contract, Remove) {
  const auto remove = [&](const char* request) { return box().Call<rpc::Remove>(request); };
  for (const char* name : {"file", "tree/a/b/c", "emptied/file"}) EXPECT_OK(box().Write(name, ""));
  EXPECT_OK(remove("path: 'file'"));
  EXPECT_THAT(remove("path: 'file'"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_OK(remove("path: 'file' allow_missing: true"));
  EXPECT_THAT(remove("path: 'tree'"), FailsWith("DIRECTORY_NOT_EMPTY"));
  EXPECT_OK(remove("path: 'tree' recursive: true"));
  EXPECT_OK(remove("path: 'emptied/file'"));
  EXPECT_OK(remove("path: 'emptied'"));
  EXPECT_THAT(box().List("."), IsEmpty());
}

TEST_P(Contract, PermissionsBindTheUser) {
  const v1::FileInfo info = Must(box().Write("dir/file", "text"));
  EXPECT_OK(box().Call<rpc::Chmod>("path: 'dir/file' mode: 0200"));
  EXPECT_OK(box().Call<rpc::Chmod>("path: 'dir' mode: 01500"));
  EXPECT_EQ(Must(box().Stat("dir")).mode(), 01500);
  EXPECT_THAT(box().Call<rpc::Chmod>("path: 'missing' mode: 0"), FailsWith("FILE_NOT_FOUND"));
  // A backend with no isolation runs as the daemon's user, who may be root.
  const StatusMatcher expected = info.uid() == 0 ? IsOk() : FailsWith("FILE_ACCESS_DENIED");
  EXPECT_THAT(box().Read("dir/file"), expected);
  EXPECT_THAT(box().Write("dir/other", ""), expected);
}

}  // namespace
}  // namespace sandboxd::test
