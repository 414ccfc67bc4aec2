// The guests that a release leaves running speak the bytes in its guest_protocol.txt for ever.
//
// Never change a sample below, and give a new field a new sample. Fields of one type must differ
// within a sample, or a swap of two would not show.

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/link_marks.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/guest/protocol/staged_part.h"
#include "base/async/task_group.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using std::chrono::nanoseconds;
using Moment = std::chrono::system_clock::time_point;

struct WireSample {
  std::string bytes;
  // Decodes and encodes again. Null for bytes that can never grow.
  std::function<std::optional<std::string>(std::string_view)> reread;
};

class WireSamples {
 public:
  void AddFixed(const std::string& name, std::string bytes) { all_[name] = {std::move(bytes)}; }

  template <typename T>
  void Add(const std::string& name, const T& value) {
    all_[name] = {Encode(value), [](std::string_view bytes) -> std::optional<std::string> {
                    const std::optional<T> read = Decode<T>(bytes);
                    return read ? std::optional(Encode(*read)) : std::nullopt;
                  }};
  }

  template <typename Call>
  void AddCall(const std::string& name, const Call& call, const Call::Reply& reply = {}) {
    AddFixed(name + ".number", Encode(Call::kNumber));
    Add(name, call);
    Add(name + ".reply", reply);
  }

  const std::map<std::string, WireSample>& all() const { return all_; }

 private:
  std::map<std::string, WireSample> all_;
};

void AddGuestSamples(WireSamples& samples) {
  const Environment variables = {{"K", "V"}};
  const GuestConfig config = {.key = "key",
                              .backstop = nanoseconds(1),
                              .max_commands = 2,
                              .default_user = "default",
                              .user = "user",
                              .multiple_users = true,
                              .workspace = "workspace",
                              .working_directory = "directory",
                              .environment = variables,
                              .cgroups = CgroupVersion::kV2,
                              .tasks_files = 3,
                              .trust_directory = "trust",
                              .image_environment = {{"I", "W"}},
                              .boot_id = "boot"};
  samples.Add("GuestConfig", config);
  samples.Add<Failure>("Failure",
                       {.reason = Reason::kFileNotFound, .message = "message", .error_number = 2});
  samples.AddCall<DescribeCall>(
      "DescribeCall", {},
      {.protocol_version = 1, .boot_id = "boot", .user = "user", .working_directory = "directory"});
  samples.AddCall<SetBackstopCall>("SetBackstopCall", {.remaining = nanoseconds(1)});
  samples.AddCall<MeasureUsageCall>("MeasureUsageCall", {},
                                    {.cpu_time = nanoseconds(1),
                                     .memory_bytes = 2,
                                     .peak_memory_bytes = 3,
                                     .processes = 4,
                                     .disk_bytes = 5});
  samples.AddCall<AddEnvironmentCall>("AddEnvironmentCall", {.added = variables});
  samples.AddCall<HoldCall>("HoldCall", {.held = true});
  samples.AddCall<ReadEnvironmentCall>("ReadEnvironmentCall", {}, variables);
}

void AddCommandSamples(WireSamples& samples) {
  const ExecResult result = {.outcome = Outcome::kFailedToStart,
                             .exit_code = 4,
                             .signal = 6,
                             .start_failure = StartFailure::kBadDirectory,
                             .message = "message"};
  const ExecInfo info = {.id = "id",
                         .argv = {"a", "b"},
                         .pid = 1,
                         .terminal = true,
                         .start_time = Moment(nanoseconds(2)),
                         .end_time = Moment(nanoseconds(3)),
                         .result = result,
                         .stdout_bytes = 7,
                         .stderr_bytes = 8,
                         .stdin_bytes = 9};
  const TerminalSize size = {.rows = 3, .columns = 4};
  const Command command = {.id = "id",
                           .fingerprint = 1,
                           .argv = {"a", "b"},
                           .user = "user",
                           .working_directory = "directory",
                           .environment = {{"K", "V"}},
                           .timeout = nanoseconds(2),
                           .input = "input",
                           .keep_input_open = true,
                           .terminal = size};
  samples.Add<Output>("Output", {.stream = OutputStream::kStderr, .offset = 3, .dropped_bytes = 4});
  samples.AddCall<StartCall>("StartCall", {.command = command, .attach = true}, info);
  samples.AddCall<AttachCall>("AttachCall",
                              {.id = "id", .from = {.stdout_offset = 1, .stderr_offset = 2}}, info);
  samples.AddCall<WriteInputCall>(
      "WriteInputCall", {.id = "id", .input = {.data = "data", .close = true, .offset = 2}}, 3);
  samples.AddCall<ResizeCall>("ResizeCall", {.id = "id", .size = size});
  samples.AddCall<SignalCall>("SignalCall",
                              {.id = "id", .options = {.signal = 15, .whole_tree = true}});
  samples.AddCall<WaitCall>("WaitCall", {.id = "id", .timeout = nanoseconds(2)}, info);
  samples.AddCall<ListExecsCall>("ListExecsCall",
                                 {.query = {.running_only = true, .limit = 2, .after = 3}},
                                 {.execs = {info}, .next = 4});
}

void AddFileSamples(WireSamples& samples) {
  const FileRef file = {.path = "path", .user = "user"};
  const FileInfo info = {.name = "name",
                         .type = FileType::kSymlink,
                         .size = 1,
                         .mode = 2,
                         .uid = 4,
                         .gid = 5,
                         .modify_time = Moment(nanoseconds(6)),
                         .link_target = "target"};
  samples.Add<TreeEntry>("TreeEntry", {.info = info, .hard_link = "link"});
  samples.Add<std::vector<FileChange>>(
      "FileChanges", {{.type = ChangeType::kRemoved, .path = "path", .is_directory = true}});
  samples.AddCall<ReadFileCall>(
      "ReadFileCall", {.file = file, .range = {.offset = 2, .length = 3}, .staging = "staging"});
  samples.AddCall<WriteFileCall>("WriteFileCall", {.file = file, .mode = 2, .staging = "staging"},
                                 info);
  samples.AddCall<StatCall>("StatCall", {.file = file, .follow_links = true}, info);
  samples.AddCall<ListDirectoryCall>("ListDirectoryCall",
                                     {.file = file, .query = {.limit = 1, .after = "after"}},
                                     {.entries = {info}, .next = "next"});
  samples.AddCall<MakeDirectoryCall>("MakeDirectoryCall",
                                     {.file = file, .options = {.parents = true, .mode = 2}});
  samples.AddCall<MoveCall>(
      "MoveCall", {.file = file, .options = {.destination = "destination", .overwrite = true}});
  samples.AddCall<RemoveCall>("RemoveCall", {.file = file, .options = {.allow_missing = true}});
  samples.AddCall<ChmodCall>("ChmodCall", {.file = file, .mode = 1});
  samples.AddCall<ReadTreeCall>("ReadTreeCall",
                                {.file = file, .exclude = {"a", "b"}, .staging = "staging"});
  samples.AddCall<WriteTreeCall>("WriteTreeCall", {.file = file, .staging = "staging"},
                                 {.entries = 1, .content_bytes = 2});
  samples.AddCall<WatchCall>("WatchCall", {.file = file, .recursive = true});
}

void AddNetworkSamples(WireSamples& samples) {
  samples.Add<ConnectionTarget>("ConnectionTarget", {.host = "host", .port = 1});
  samples.AddCall<OpenNetworkCall>(
      "OpenNetworkCall",
      {.ports = {80, 443}, .trusted_roots = "roots", .proxy_only = true, .direct_hosts = {"host"}});
  samples.AddCall<CloseNetworkCall>("CloseNetworkCall", {});
  samples.AddCall<CarryConnectionCall>("CarryConnectionCall", {});
  samples.AddCall<NameBehindCall>("NameBehindCall", {.address = 0x7F000002}, "name");
  samples.AddCall<ConnectPortCall>("ConnectPortCall", {.port = 1});
  samples.AddCall<ListeningPortsCall>("ListeningPortsCall", {}, {80, 443});
}

// Once it has been written to, it sends one item of 1 MiB on the first stream.
class ScriptedGuestChannel : public Channel {
 public:
  Task<size_t> Read(std::span<char> buffer) override {
    while (heard.empty() || unsent_.empty()) co_await written.Wait();
    const size_t count = unsent_.copy(buffer.data(), buffer.size());
    unsent_.erase(0, count);
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    for (const std::string_view piece : pieces) heard += piece;
    written.NotifyAll();
    co_return true;
  }

  std::string heard;
  Condition written;

 private:
  std::string unsent_ = std::string(
                            "\1\0\0\0"
                            "\0\0\0\0"
                            "\0\0\x10\0"
                            "\2\0\0\0",
                            16) +
                        std::string(size_t{1} << 20U, 'x');
};

Task<> RunMultiplexer(Multiplexer& multiplexer) { co_await multiplexer.Run(); }

// Every kind of frame that a daemon sends: Open, Credit, Item, End and Cancel.
Task<std::string> DaemonsFrames() {
  auto owned = std::make_unique<ScriptedGuestChannel>();
  ScriptedGuestChannel& guest = *owned;
  const auto multiplexer = std::make_shared<Multiplexer>(std::move(owned), nullptr);
  TaskGroup running;
  running.Spawn(RunMultiplexer(*multiplexer));
  std::unique_ptr<CallStream> call = multiplexer->NewStream();
  std::vector<Frame> frames(3);
  frames[0] = {.kind = FrameKind::kOpen, .head = "open", .call = 9};
  frames[1] = {.kind = FrameKind::kItem, .head = "head", .body = "bytes"};
  frames[2] = {.kind = FrameKind::kEnd};
  co_await call->Send(std::move(frames[0]));
  if (!co_await call->Receive()) co_return "the guest's item was not understood";
  co_await call->Send(std::move(frames[1]));
  co_await call->Send(std::move(frames[2]));
  call.reset();
  // A last call, so that its arrival says that all before it has been written.
  call = multiplexer->NewStream();
  frames[0] = {.kind = FrameKind::kOpen, .head = "last"};
  co_await call->Send(std::move(frames[0]));
  while (!guest.heard.ends_with("last")) co_await guest.written.Wait();
  co_return guest.heard;
}

void AddFramingSamples(WireSamples& samples) {
  samples.AddFixed("frames", RunLoopUntilDone(DaemonsFrames()));
  samples.AddFixed("kinds.from_guest", Encode(FrameKind::kReply) + Encode(FrameKind::kFailure));
  samples.AddFixed("bounds", Encode(std::vector<uint64_t>{kStreamWindowBytes, kMaxFrameBytesToGuest,
                                                          kMaxFrameBytesToDaemon, kGuestKeyBytes}));
  samples.AddFixed("openings", absl::StrCat(kDialMagic, kSetupMagic));
  samples.AddFixed("link_marks",
                   absl::StrCat(kLinkMark, kLinkedAsRoot, kLinkedAsUser, kLinkFoundNoGuest));
  const Frame offer = PartOffer(2);
  std::string part = Encode(offer.call) + offer.head;
  PackItem({.head = "head", .body = "bytes"}, part);
  samples.AddFixed("staged_part", part);
}

std::map<std::string, WireSample> AllWireSamples() {
  WireSamples samples;
  AddGuestSamples(samples);
  AddCommandSamples(samples);
  AddFileSamples(samples);
  AddNetworkSamples(samples);
  AddFramingSamples(samples);
  return samples.all();
}

// What has grown must start with all that it had, in the same order.
void ExpectExtends(const WireSample& sample, const std::string& released) {
  EXPECT_EQ(sample.reread(released), sample.bytes);
  for (size_t i = 0; i < released.size(); ++i) {
    std::string changed = released;
    changed[i] = changed[i] == 0 ? '\1' : '\0';
    EXPECT_NE(sample.reread(changed), sample.bytes) << "byte " << i << " is no longer read";
  }
}

// Its first line is "version N", and each other has a name and bytes in hexadecimal.
void ExpectSpeaks(const std::filesystem::path& file) {
  const std::map<std::string, WireSample> samples = AllWireSamples();
  std::ifstream lines(file);
  std::string name;
  uint32_t version = 0;
  ASSERT_TRUE(lines >> name >> version);
  EXPECT_GE(kGuestProtocolVersion, version);
  size_t count = 0;
  for (std::string hex; lines >> name >> hex; ++count) {
    SCOPED_TRACE(absl::StrCat(name, " in ", file.native()));
    std::string released;
    ASSERT_TRUE(absl::HexStringToBytes(hex, &released));
    ASSERT_TRUE(samples.contains(name));
    const WireSample& sample = samples.at(name);
    if (sample.reread) ExpectExtends(sample, released);
    if (!sample.reread || version == kGuestProtocolVersion) {
      EXPECT_EQ(absl::BytesToHexString(sample.bytes), hex) << "a new field needs a new version";
    }
  }
  EXPECT_GT(count, 0);
}

TEST(ReleasedBytes, AreStillReadAndWritten) {
  size_t releases = 0;
  for (const auto& release : std::filesystem::directory_iterator("integration_tests/releases")) {
    if (!release.is_directory()) continue;
    ExpectSpeaks(release.path() / "guest_protocol.txt");
    ++releases;
  }
  EXPECT_GT(releases, 0);
}

// With SANDBOXD_TEST_RECORD, it also writes the samples to that file.
TEST(ReleasedBytes, HaveASampleOfEveryCall) {
  const std::map<std::string, WireSample> samples = AllWireSamples();
  std::ifstream header("backends/guest/protocol/calls.h");
  ASSERT_TRUE(header.is_open());
  for (std::string keyword, name; header >> keyword;) {
    if (keyword != "struct" || !(header >> name) || !name.ends_with("Call")) continue;
    EXPECT_TRUE(samples.contains(name)) << name;
  }
  const char* const file = std::getenv("SANDBOXD_TEST_RECORD");
  if (file == nullptr) return;
  std::ofstream lines(file);
  lines << "version " << kGuestProtocolVersion << '\n';
  for (const auto& [name, sample] : samples) {
    lines << name << ' ' << absl::BytesToHexString(sample.bytes) << '\n';
  }
  EXPECT_TRUE(lines.flush());
}

}  // namespace
}  // namespace sandboxd
