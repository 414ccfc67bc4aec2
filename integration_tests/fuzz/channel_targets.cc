// The framings that carry a Channel's exact bytes over something else.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "backends/docker/stdio_stream.h"
#include "backends/guest/program/web_socket_channel.h"
#include "backends/guest/protocol/link_marks.h"
#include "backends/guest/protocol/text_channel.h"
#include "backends/hosted/link_mark.h"
#include "backends/hosted/pipe_channel.h"
#include "base/async/task_group.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

std::string FromText(std::string_view text, size_t pace) {
  Playback peer(text, pace);
  return RunLoopUntilDone(ReadUntilClosed(*MakeTextChannel(peer.AsChannel())));
}

// As a payload, the input survives repeats and white space, and a lost line ends it.
void CheckTextRoundTrip(std::string_view payload, size_t pace) {
  Playback peer("", pace);
  const std::unique_ptr<Channel> writer = MakeTextChannel(peer.AsChannel());
  std::string lines[3];
  Tape parts(payload);
  for (std::string& line : lines) {
    CHECK(RunLoopUntilDone(WriteAll(*writer, parts.Take((payload.size() + 2) / 3))));
    line = std::exchange(peer.written, {});
  }
  const std::string mangled = absl::StrReplaceAll(lines[0] + lines[1] + lines[0] + lines[2],
                                                  {{"\n", "\r\n"}, {"A", "\nA "}});
  CHECK(FromText(mangled, pace) == payload);
  CHECK(FromText(lines[0] + lines[2], pace) == payload.substr(0, (payload.size() + 2) / 3));
}

bool RunTextChannel(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  CheckTextRoundTrip(tape.rest(), pace);
  const std::string bytes = FromText(tape.rest(), pace);
  CHECK(bytes == FromText(tape.rest(), SIZE_MAX));
  // It delivers whole lines, each of which says how much there is.
  const std::string bare = absl::StrReplaceAll(tape.rest(), {{"\n", ""}, {"\r", ""}, {" ", ""}});
  CHECK(bytes.empty() || absl::StrContains(bare, absl::StrCat(bytes.size(), ";")));
  return !bytes.empty();
}

bool RunWebSocketChannel(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  std::string expected;
  std::string pongs;
  for (const SocketFrame& frame : SocketFrame::AllIn(tape.rest())) {
    const bool is_ping = frame.opcode() == SocketFrame::kPing;
    if (!frame.masked) break;
    if (frame.opcode() <= SocketFrame::kBinary) {
      expected += frame.payload;
    } else if (!frame.whole || frame.payload.size() > 125 ||
               (!is_ping && frame.opcode() != SocketFrame::kPong)) {
      break;
    } else if (is_ping) {
      pongs += SocketFrame::Of(SocketFrame::kFinal | SocketFrame::kPong, frame.payload);
    }
  }
  Playback peer(tape.rest(), pace);
  const std::unique_ptr<Channel> channel = MakeWebSocketChannel(peer.AsChannel());
  CHECK(RunLoopUntilDone(ReadUntilClosed(*channel)) == expected);
  CHECK(std::exchange(peer.written, {}) == pongs);

  CHECK(RunLoopUntilDone(WriteAll(*channel, input)));
  const std::vector<SocketFrame> sent = SocketFrame::AllIn(peer.written);
  CHECK(sent.size() == 1 && sent[0].whole && sent[0].payload == input);
  return !expected.empty();
}

std::string DockerFrame(uint8_t stream, std::string_view bytes) {
  return BigEndian(stream) + Counted(bytes, 7);
}

bool RunDockerStdio(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  std::string out;
  std::string others;
  for (Tape frames = tape; frames.rest().size() >= 8;) {
    const bool is_stdout = frames.Number() == 1;
    const uint64_t length = frames.Number(7);
    const std::string_view bytes = frames.Take(length);
    if (bytes.size() < length) break;
    // The guest's first frame has a NUL, and the engine's complaint is a line of text.
    const bool is_complaint =
        is_stdout && out.empty() && bytes.ends_with('\n') && !absl::StrContains(bytes, '\0');
    (is_stdout && !is_complaint ? out : others) += bytes;
    if (is_complaint) break;
  }
  Playback peer(tape.rest(), pace);
  const auto complaint = std::make_shared<std::string>();
  const std::unique_ptr<Channel> channel = docker::MakeStdioStream(peer.AsChannel(), complaint);
  CHECK(RunLoopUntilDone(ReadUntilClosed(*channel)) == out);
  CHECK(*complaint == others.substr(0, 1024));
  return !out.empty();
}

// Every other read is empty, as a provider's keep-alive is.
class PlaybackPipe : public hosted::Pipe {
 public:
  PlaybackPipe(std::string_view bytes, size_t pace) : unread_(bytes), pace_(pace) {}

  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    if (unread_.empty()) co_return std::nullopt;
    is_idle_ = !is_idle_;
    co_return std::string(unread_.Take(is_idle_ ? 0 : pace_));
  }
  Task<absl::Status> Write(std::string /*bytes*/) override { co_return absl::OkStatus(); }

 private:
  Tape unread_;
  const size_t pace_;
  bool is_idle_ = false;
};

bool RunHostedLink(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  const std::string_view said = tape.rest();
  const hosted::Config config;
  auto pipe = std::make_unique<PlaybackPipe>(said, pace);
  std::string unread;
  const absl::StatusOr<std::string> word = RunLoopUntilDone(AwaitMark(config, *pipe, unread));
  const size_t mark = said.find(kLinkMark);
  const size_t end = said.find(';', mark);
  CHECK(IsOkOrHasReason(word.status()) == (end != std::string_view::npos));
  if (!word.ok()) return false;
  CHECK(absl::StrCat(kLinkMark, *word) == said.substr(mark, end - mark));
  const std::unique_ptr<Channel> channel = MakePipeChannel(
      std::make_shared<hosted::Site>(config, "id", nullptr), std::move(pipe), std::move(unread));
  CHECK(RunLoopUntilDone(ReadUntilClosed(*channel)) == said.substr(end + 1));
  return true;
}

}  // namespace

Targets ChannelTargets() {
  using std::string_literals::operator""s;
  const auto masked = [](unsigned first, std::string_view payload) {
    return SocketFrame::Of(first, payload, /*masked=*/true);
  };
  return {
      {"text_channel",
       RunTextChannel,
       {Paced(0, "aGVsbG8=.5;\n"), Paced(3, "aGk=.2;\r\naGk=.2; dGhl\ncmU=.7;\nbG9zdA==.99;")},
       {Paced(0, "aGk=.3;"), Paced(1, "aG!=.2;"), Paced(0, "aGk=.99999999999999999999;")}},
      {"web_socket_channel",
       RunWebSocketChannel,
       {Paced(1, masked(0x02, "one") + masked(0x89, "ping") + masked(0x80, std::string(130, 'x')) +
                     masked(0x8A, "") + masked(0x88, "") + masked(0x82, "late")),
        Paced(0, "\x82\xFF\0\0\0\0\0\0\0\3maskabc"s)},
       {Paced(0, SocketFrame::Of(0x82, "no mask")), Paced(2, masked(0xC2, "compressed"))}},
      {"docker_stdio",
       RunDockerStdio,
       {Paced(5, DockerFrame(2, "warning\n") + DockerFrame(1, "\1\0\0\0\n"s) + DockerFrame(1, "") +
                     DockerFrame(1, "more\n"))},
       {Paced(0, DockerFrame(1, "exec failed\r\n")), Paced(0, "\1\0\0\0\xFF\xFF\xFF\xFFx"s)}},
      {"hosted_link",
       RunHostedLink,
       {Paced(4, "$ exec; sandboxd-lin\r\nsandboxd-link:root;\0frames; sandboxd-link:gone;"s)},
       {Paced(0, "sh: \x1B[31mnot found; sandboxd-link:user")}},
  };
}

}  // namespace sandboxd::fuzz
