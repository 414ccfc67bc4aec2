// What the guest reads: dials, frames and calls from a daemon, and a workload's lookups. Calls are
// decoded and echoed, and never carried out.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/guest/program/dial_opening.h"
#include "backends/guest/program/dns_message.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/staged_part.h"
#include "backends/guest/protocol/tree_frames.h"
#include "base/async/task_group.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

// Whatever decodes has one encoding that stands for it, and that is not much longer.
template <typename T>
bool DecodesStably(std::string_view bytes) {
  const std::optional<T> value = Decode<T>(bytes);
  if (!value) return false;
  const std::string encoded = Encode(*value);
  const std::optional<T> again = Decode<T>(encoded);
  CHECK(again && Encode(*again) == encoded);
  CHECK(encoded.size() <= bytes.size() + 256);
  return true;
}

std::string GuestKey() { return std::string(kGuestKeyBytes, 'k'); }

bool RunGuestDial(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  Tape model = tape;
  std::string_view config;
  if (model.rest().starts_with(kSetupMagic)) {
    model.Take(kSetupMagic.size());
    const uint32_t length = Decode<uint32_t>(model.Take(4)).value_or(0);
    config = model.Take(length);
    if (config.size() < length) config = {};
    if (config.empty()) model.Take(SIZE_MAX);
  }
  const std::string proof = absl::StrCat(kDialMagic, GuestKey());

  Playback dial(tape.rest(), pace);
  const bool proven = RunLoopUntilDone(Proves(*dial.AsChannel(), GuestKey()));
  CHECK(proven == (model.Take(proof.size()) == proof));
  CHECK(!proven || dial.unread.rest() == model.rest()) << "it took bytes of the first frame";

  Playback first_dial(tape.rest(), pace);
  const Setup setup = RunLoopUntilDone(ReadSetup(*first_dial.AsChannel()));
  CHECK(setup.is_redial == tape.rest().starts_with(kDialMagic));
  CHECK(!setup.config ||
        (DecodesStably<GuestConfig>(config) && setup.config->key.size() == kGuestKeyBytes));
  return proven;
}

template <typename... Calls>
bool IsOneOf(const Frame& open) {
  return ((open.call == Calls::kNumber && DecodesStably<Calls>(open.head)) || ...);
}

bool IsKnownCall(const Frame& open) {
  return IsOneOf<DescribeCall, SetBackstopCall, MeasureUsageCall, AddEnvironmentCall, HoldCall,
                 ReadEnvironmentCall, StartCall, AttachCall, WriteInputCall, ResizeCall, SignalCall,
                 WaitCall, ListExecsCall, ReadFileCall, WriteFileCall, StatCall, ListDirectoryCall,
                 MakeDirectoryCall, MoveCall, RemoveCall, ChmodCall, ReadTreeCall, WriteTreeCall,
                 WatchCall, OpenNetworkCall, CloseNetworkCall, CarryConnectionCall, NameBehindCall,
                 ConnectPortCall, ListeningPortsCall>(open);
}

// The items of a staged part pack to the bytes that they came from.
void CheckAsPart(std::string_view part) {
  Tape rest(part);
  const auto fill = [&](std::span<char> wanted) {
    return rest.Take(wanted.size()).copy(wanted.data(), wanted.size()) == wanted.size();
  };
  std::string packed;
  while (const std::optional<Frame> item = UnpackItem(fill)) PackItem(*item, packed);
  CHECK(part.starts_with(packed));
}

Task<> Echo(std::unique_ptr<CallStream> call, bool is_known) {
  while (is_known) {
    std::optional<Frame> frame = co_await call->Receive();
    if (!frame) co_return;
    if (frame->kind == FrameKind::kEnd) break;
    CHECK(frame->kind == FrameKind::kItem);
    CHECK(ToTreeItem(*frame).has_value() ==
          (frame->head.empty() || DecodesStably<TreeEntry>(frame->head)));
    CheckAsPart(frame->body);
    co_await call->Send(*std::move(frame));
  }
  Frame answer = {.kind = is_known ? FrameKind::kReply : FrameKind::kFailure};
  co_await call->Send(std::move(answer));
}

// Lets the calls run between two reads, and finish before the end.
class UnhurriedChannel : public Channel {
 public:
  explicit UnhurriedChannel(Playback& peer) : peer_(peer), inner_(peer.AsChannel()) {}

  Task<size_t> Read(std::span<char> buffer) override {
    for (int turns = peer_.unread.empty() ? 8 : 1; turns > 0; --turns) co_await Yield();
    co_return co_await inner_->Read(buffer);
  }
  Task<bool> Write(std::span<const std::string_view> pieces) override {
    return inner_->Write(pieces);
  }

 private:
  Playback& peer_;
  const std::unique_ptr<Channel> inner_;
};

// Each echo is of an item on the same stream, in order, and each answer is to an opening.
void CheckEchoes(const std::vector<GuestFrame>& asked, const std::vector<GuestFrame>& answered) {
  std::map<uint32_t, size_t> echoed;
  std::map<uint32_t, int> unanswered;
  for (const GuestFrame& frame : asked) unanswered[frame.stream] += frame.kind == FrameKind::kOpen;
  for (const GuestFrame& frame : answered) {
    if (frame.kind == FrameKind::kItem) {
      size_t& next = echoed[frame.stream];
      while (next < asked.size() && asked[next].Bytes() != frame.Bytes()) ++next;
      CHECK(next++ < asked.size());
    } else if (frame.kind != FrameKind::kCredit) {
      CHECK(frame.kind == FrameKind::kReply || frame.kind == FrameKind::kFailure);
      CHECK(--unanswered[frame.stream] >= 0);
    }
  }
}

bool RunGuestCalls(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  Playback daemon(tape.rest(), pace);
  TaskGroup calls;
  bool all_known = true;
  const auto multiplexer =
      std::make_shared<Multiplexer>(std::make_unique<UnhurriedChannel>(daemon),
                                    [&](std::unique_ptr<CallStream> call, const Frame& open) {
                                      CHECK(open.kind == FrameKind::kOpen);
                                      const bool is_known = IsKnownCall(open);
                                      all_known = all_known && is_known;
                                      calls.Spawn(Echo(std::move(call), is_known));
                                    });
  const bool closed = RunLoopUntilDone(multiplexer->Run()) == Multiplexer::Closure::kChannelClosed;
  RunLoopUntilDone(calls.Join());
  CHECK(multiplexer->open_streams() == 0);

  const std::vector<GuestFrame> asked = GuestFrame::TakeAll(tape);
  CHECK(!closed || multiplexer->frames_received() == asked.size());
  Tape written(daemon.written);
  CheckEchoes(asked, GuestFrame::TakeAll(written));
  CHECK(written.empty());
  return closed && all_known && tape.empty();
}

bool RunDns(std::string_view query) {
  std::optional<std::string> asked;
  const std::optional<std::string> response = AnswerDnsQuery(query, [&](const std::string& name) {
    asked = name;
    return 0x7F800102;
  });
  CHECK(response || !asked);
  if (!response) return false;
  Tape question(query);
  question.Take(12);
  std::vector<std::string_view> labels;
  for (std::string_view label; !(label = question.Text(1)).empty();) labels.push_back(label);
  const bool wants_address = question.Number(4) == 0x00010001;
  const size_t question_end = query.size() - question.rest().size();

  Tape answer(*response);
  CHECK(answer.Take(2) == query.substr(0, 2));
  answer.Take(2);
  CHECK(answer.Number(8) == (asked ? 0x0001'0001'0000'0000 : 0x0001'0000'0000'0000));
  CHECK(answer.Take(question_end - 12) == query.substr(12, question_end - 12));
  CHECK(answer.rest().size() == (asked ? 16 : 0) && response->size() <= 512);
  CHECK(!AnswerDnsQuery(*response, nullptr)) << "two servers could answer each other for ever";
  if (!asked) return true;
  CHECK(wants_address && response->ends_with("\x7F\x80\x01\x02"));
  CHECK(*asked == absl::AsciiStrToLower(absl::StrJoin(labels, ".")));
  CHECK(asked->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos);
  CHECK(std::ranges::count(*asked, '.') + 1 == std::ssize(labels));
  return true;
}

template <typename Call>
std::string Opening(uint32_t stream, const Call& call) {
  return GuestFrame{stream, FrameKind::kOpen, Encode(call), "", Call::kNumber}.Bytes();
}

std::string DnsQuery(const std::vector<std::string>& labels, uint16_t type) {
  std::string query = BigEndian(0x1234'0100'0001, 6) + BigEndian(0, 6);
  for (const std::string& label : labels) query += Counted(label, 1);
  return query + '\0' + BigEndian(type, 2) + BigEndian(1, 2);
}

Target GuestCallsTarget() {
  const auto bare = [](uint32_t stream, FrameKind kind, std::string head = "") {
    return GuestFrame{stream, kind, std::move(head)}.Bytes();
  };
  const FileRef file = {"/a", "user"};
  const Command command = {
      .id = "id", .argv = {"a", "b"}, .environment = {{"A", "1"}}, .terminal = TerminalSize()};
  std::string part;
  PackItem({.head = "head", .body = "body"}, part);
  const std::string tree = Opening(1, WriteTreeCall{file}) + Opening(2, WriteFileCall{file, 0600}) +
                           bare(1, FrameKind::kItem, Encode(TreeEntry{{.name = "x", .size = 1}})) +
                           GuestFrame{.stream = 2, .body = part}.Bytes() +
                           GuestFrame{.stream = 1, .body = "x"}.Bytes() +
                           bare(2, FrameKind::kCredit, Encode(uint32_t{0})) +
                           bare(1, FrameKind::kEnd) + bare(2, FrameKind::kCancel);
  return {
      "guest_calls",
      RunGuestCalls,
      {Paced(9, tree),
       Paced(0, Opening(1, StartCall{command}) + Opening(2, AttachCall{"id", {1, 2}}) +
                    Opening(3, WriteInputCall{"id", {"in", true, 4}}) +
                    Opening(4, WaitCall{"id", std::chrono::seconds(1)})),
       Paced(40, Opening(1, ReadFileCall{file, {1, 2}}) + Opening(2, ReadTreeCall{file, {"*.o"}}) +
                     Opening(3, MoveCall{file, {"/b"}}) + Opening(4, DescribeCall()) +
                     Opening(5, OpenNetworkCall{{80, 443}, "roots", true, {"a.test"}}))},
      {Paced(0, Opening(1, DescribeCall()) + bare(1, FrameKind::kReply)),
       Paced(0, Opening(1, DescribeCall()) + bare(1, FrameKind::kCredit, Encode(uint32_t{1}))),
       Paced(0, GuestFrame{1, FrameKind::kOpen, "\x7F", "", StartCall::kNumber}.Bytes()),
       Paced(0, std::string(16, '\xFF'))}};
}

}  // namespace

Targets GuestTargets() {
  const GuestConfig config = {.key = GuestKey(), .user = "u", .environment = {{"A", "1"}}};
  const std::string proof = absl::StrCat(kDialMagic, GuestKey());
  const std::string setup = absl::StrCat(kSetupMagic, Encode(Encode(config)));
  return {
      {"guest_dial",
       RunGuestDial,
       {Paced(0, proof + "frames"), Paced(7, setup + proof + "frames")},
       {Paced(0, proof.substr(0, proof.size() - 1) + "x"), Paced(0, setup + setup + proof)}},
      GuestCallsTarget(),
      {"dns",
       RunDns,
       {DnsQuery({"WWW", "example", "test"}, 1) + "options", DnsQuery({"a", "test"}, 28),
        DnsQuery({"a.b", "7"}, 1), DnsQuery(std::vector(4, std::string(62, 'a')), 1)},
       {DnsQuery({std::string(64, 'a')}, 1), DnsQuery({"a"}, 1).substr(0, 16),
        DnsQuery(std::vector(4, std::string(63, 'a')), 1)}},
  };
}

}  // namespace sandboxd::fuzz
