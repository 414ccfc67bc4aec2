// The daemon's side against the real guest, for the rules of a dial, and against a scripted peer,
// for what the real guest never sends.

#include "backends/guest/client/guest_sandbox.h"

#include <sys/socket.h>

#include <functional>
#include <utility>

#include "absl/strings/escaping.h"
#include "backends/guest/client/guest_fixture.h"
#include "backends/guest/client/guest_link.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/guest/protocol/network_rules.h"
#include "backends/guest/protocol/socket_channel.h"
#include "backends/guest/protocol/tree_frames.h"
#include "backends/local/helper_process.h"
#include "base/async/task_group.h"
#include "daemon/core/error.h"
#include "daemon/core/ports.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

class RealGuestTest : public GuestFixture {
 protected:
  void SetUp() override { StartGuest(); }

  std::unique_ptr<Channel> DialWith(const std::string& key) {
    std::unique_ptr<Channel> channel = *folder_.Dial();
    const std::array<std::string_view, 2> proof = {kDialMagic, key};
    EXPECT_TRUE(Await(channel->Write(proof)));
    return channel;
  }

  static bool Closes(Channel& channel) {
    char byte = 0;
    return Await(channel.Read({&byte, 1})) == 0;
  }
};

TEST_F(RealGuestTest, AWrongKeyIsTurnedAwayAndDisplacesNobody) {
  int dials = 0;
  const auto sandbox = Await(MeetGuest(std::make_unique<TestBox>([&] {
                                         ++dials;
                                         return folder_.Dial();
                                       }),
                                       config_.key, ""));
  ASSERT_TRUE(sandbox.ok());
  EXPECT_TRUE(Closes(*DialWith(std::string(kGuestKeyBytes, '0'))));
  EXPECT_TRUE(Await((*sandbox)->files().Stat({"."}, false)).ok());
  EXPECT_EQ(dials, 1);
}

TEST_F(RealGuestTest, SilentDialsDoNotKeepTheDaemonOut) {
  const std::unique_ptr<Channel> oldest = *folder_.Dial();
  std::vector<std::unique_ptr<Channel>> silent;
  while (silent.size() < 100) {
    // The socket's queue may be full for a moment.
    if (auto channel = folder_.Dial(); channel.ok()) silent.push_back(*std::move(channel));
  }
  EXPECT_TRUE(Closes(*oldest));
  EXPECT_TRUE(Await(MeetGuest(NewBox(), config_.key, "")).ok());
}

TEST_F(RealGuestTest, ADialDisplacesTheOneBefore) {
  const std::unique_ptr<Channel> first = DialWith(config_.key);
  const auto sandbox = Await(MeetGuest(NewBox(), config_.key, ""));
  ASSERT_TRUE(sandbox.ok());
  EXPECT_TRUE(Closes(*first));
}

// State folders hold this text, so every later version must read it.
TEST_F(RealGuestTest, IsRejoinedByAHandleOfTheFirstFormat) {
  const auto met = Await(MeetGuest(NewBox(), config_.key, ""));
  ASSERT_TRUE(met.ok());
  const std::string boot_id = absl::BytesToHexString((*met)->link().description().boot_id);
  const auto sandbox = RejoinGuest(NewBox(), {.handle = "1 " + config_.key + " " + boot_id});
  ASSERT_TRUE(sandbox.ok());
  EXPECT_TRUE(Await((*sandbox)->files().Stat({"."}, false)).ok());
}

TEST_F(RealGuestTest, AnotherBootIdIsAnotherSandbox) {
  Placement placement = (*Await(MeetGuest(NewBox(), config_.key, "")))->placement();
  placement.handle += "00";
  const auto sandbox = RejoinGuest(NewBox(), placement);
  ASSERT_TRUE(sandbox.ok());
  EXPECT_EQ(Await((*sandbox)->AwaitEnding()).reason, EndReason::kLost);
  EXPECT_EQ(ReasonOf(Await((*sandbox)->files().Stat({"."}, false)).status()),
            Reason::kSandboxEnded);
}

TEST_F(RealGuestTest, WithoutANetworkOfItsOwnItOpensNone) {
  const auto sandbox = Await(MeetGuest(NewBox(), config_.key, ""));
  ASSERT_TRUE(sandbox.ok());
  EXPECT_EQ(ReasonOf(Await((*sandbox)->network().Accept()).status()), Reason::kCapabilityMissing);
}

// Describes itself as a guest does, and answers the next call with the frames that it is given.
class ScriptedGuestTest : public testing::Test {
 protected:
  static std::string Bytes(uint32_t stream, const Frame& frame) {
    return Encode(stream) + Encode<uint32_t>(frame.head.size()) +
           Encode<uint32_t>(frame.body.size()) + Encode(static_cast<uint32_t>(frame.kind)) +
           frame.head + frame.body;
  }

  static Task<> Send(Channel& channel, std::string bytes) {
    const std::array<std::string_view, 1> pieces = {bytes};
    co_await channel.Write(pieces);
  }

  static Task<> Describe(Channel& channel) {
    std::array<char, 256> heard{};
    // Anything after the proof is the question.
    for (size_t count = 0; count <= kDialMagic.size() + std::string_view("key").size();) {
      count += co_await channel.Read(heard);
    }
    const Frame description = {FrameKind::kReply, Encode(GuestDescription{1, "boot"})};
    co_await Send(channel, Bytes(1, description));
  }

  // `call` must fail because the sandbox was given up.
  void ExpectDistrust(const std::function<Task<absl::Status>(Sandbox&)>& call,
                      const std::vector<Frame>& answer) {
    SocketPair pair = *MakeSocketPair();
    const std::unique_ptr<Channel> peer = *MakeSocketChannel(std::move(pair.theirs));
    TaskGroup answering;
    answering.Spawn(Describe(*peer));
    const auto dial = [&] { return *MakeSocketChannel(std::move(pair.ours)); };
    const auto sandbox = Await(MeetGuest(std::make_unique<TestBox>(dial), "key", ""));
    ASSERT_TRUE(sandbox.ok());

    std::string bytes;
    for (const Frame& frame : answer) bytes += Bytes(2, frame);
    absl::Status status;
    const auto make_call = [&]() -> Task<> { status = co_await call(**sandbox); };
    TaskGroup calling;
    calling.Spawn(make_call());
    answering.Spawn(Send(*peer, bytes));
    EXPECT_EQ(Await((*sandbox)->AwaitEnding()).reason, EndReason::kGuestDied);
    reader_may_go_on_.NotifyAll();
    Await(calling.Join());
    EXPECT_EQ(ReasonOf(status), Reason::kSandboxEnded) << status;
  }

  static Task<absl::Status> ReadTree(Sandbox& sandbox) {
    return sandbox.files().ReadTree(
        {"."}, {}, [](TreeItem) -> Task<absl::Status> { co_return absl::OkStatus(); });
  }

  Condition reader_may_go_on_;
  const Frame done_ = {FrameKind::kReply, Encode(Nothing())};
};

TEST_F(ScriptedGuestTest, ATreeCannotLeadOutside) {
  for (const char* name : {"../x", "/etc/x", "a//b", ""}) {
    ExpectDistrust(ReadTree, {ToFrame(TreeEntry{{name}}), done_});
  }
  ExpectDistrust(ReadTree, {ToFrame(TreeEntry{{"x"}, "../y"}), done_});
  ExpectDistrust(ReadTree, {ToFrame(TreeEntry{{"x", FileType::kDevice}}), done_});
}

TEST_F(ScriptedGuestTest, ContentsMustMatchTheirSize) {
  const Frame entry = ToFrame(TreeEntry{{"x", FileType::kRegular, 2}});
  ExpectDistrust(ReadTree, {entry, {.body = "1"}, done_});
  ExpectDistrust(ReadTree, {entry, {.body = "123"}, done_});
}

TEST_F(ScriptedGuestTest, MalformedFramesAndForgedReasonsEndTheSandbox) {
  ExpectDistrust(ReadTree, {{static_cast<FrameKind>(99)}});
  ExpectDistrust(ReadTree, {{.body = std::string(kMaxFrameBytesToDaemon + 1, 'x')}});
  ExpectDistrust(ReadTree, {{FrameKind::kCredit, Encode(uint32_t{1})}});
  ExpectDistrust(ReadTree, {{FrameKind::kFailure, Encode(Failure{Reason::kSandboxNotFound})}});
}

TEST_F(ScriptedGuestTest, AGuestCannotPileUpDataBeyondItsWindow) {
  bool stalled = false;
  const Sink<FileItem> slow_reader = [&](FileItem) -> Task<absl::Status> {
    if (!std::exchange(stalled, true)) co_await reader_may_go_on_.Wait();
    co_return absl::OkStatus();
  };
  std::vector<Frame> flood(6, {.body = std::string(kFileChunkBytes, 'x')});
  flood[0] = {.head = Encode(FileInfo())};
  ExpectDistrust([&](Sandbox& sandbox) { return sandbox.files().Read({"x"}, {}, slow_reader); },
                 flood);
}

Task<absl::Status> ReadConnection(Sandbox& sandbox) {
  CO_ASSIGN_OR_RETURN(const OutboundConnection connection, co_await sandbox.network().Accept());
  co_return (co_await connection.stream->Read()).status();
}

TEST_F(ScriptedGuestTest, AConnectionMustGoToANameAndAPort) {
  for (const char* host : {"a.test\r\nX: y", "A.test", "10.0.0.1", "a..test", "a.test:22"}) {
    ExpectDistrust(ReadConnection, {{.head = Encode(ConnectionTarget{host, 443})}});
  }
  ExpectDistrust(ReadConnection, {{.head = Encode(ConnectionTarget{"a.test", 0})}});
  ExpectDistrust(ReadConnection, {done_});
}

TEST_F(ScriptedGuestTest, AConnectionsPiecesAreBounded) {
  const Frame first = {.head = Encode(ConnectionTarget{"a.test", 443})};
  ExpectDistrust(ReadConnection, {first, {.body = std::string(kConnectionChunkBytes + 1, 'x')}});
}

TEST_F(ScriptedGuestTest, AnOlderGuestIsSaidToLackPorts) {
  SocketPair pair = *MakeSocketPair();
  const std::unique_ptr<Channel> peer = *MakeSocketChannel(std::move(pair.theirs));
  TaskGroup answering;
  answering.Spawn(Describe(*peer));
  const auto dial = [&] { return *MakeSocketChannel(std::move(pair.ours)); };
  const auto sandbox = Await(MeetGuest(std::make_unique<TestBox>(dial), "key", ""));
  ASSERT_TRUE(sandbox.ok());
  Ports& ports = *(*sandbox)->ports();
  EXPECT_EQ(ReasonOf(Await(ports.Connect(3000)).status()), Reason::kCapabilityMissing);
  EXPECT_EQ(ReasonOf(Await(ports.Listening()).status()), Reason::kCapabilityMissing);
}

Task<absl::Status> AskForName(Sandbox& sandbox) {
  co_return (co_await sandbox.network().NameBehind("127.128.0.1")).status();
}

TEST_F(ScriptedGuestTest, TheNameBehindAnAddressMustBeAName) {
  ExpectDistrust(AskForName, {{FrameKind::kReply, Encode(std::string("a.test/\n"))}});
}

}  // namespace
}  // namespace sandboxd
