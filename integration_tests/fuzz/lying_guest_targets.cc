// The daemon's client of the guest, against a guest that says whatever the input says. Each call
// must fail with an error that is safe to pass on, or keep the promises of core's ports.
//
// An input is the guest's greeting and then steps. A step is the number of a call, the guest's
// answer and a staged part. An answer is a row of frames, whose streams count back from the call's.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/staged_part.h"
#include "backends/hosted/staged_files.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/code/reply.h"
#include "daemon/core/ports.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

// In place of a frame's kind: its head is sent as it is.
constexpr FrameKind kUnframed{0};

std::string Lie(FrameKind kind, std::string_view head, std::string_view body = "",
                uint8_t call = 0) {
  return Encode(kind) + BigEndian(0) + BigEndian(call) + Counted(head) + Counted(body);
}

struct Liar {
  void Answer(uint32_t stream) {
    while (!answer.empty()) {
      GuestFrame frame = {.kind = static_cast<FrameKind>(answer.Number())};
      frame.stream = stream - answer.Number();
      frame.call = answer.Number();
      frame.head = answer.Text();
      frame.body = answer.Text();
      unread += frame.kind == kUnframed ? frame.head : frame.Bytes();
    }
    spoke.NotifyAll();
  }

  // Returns once the daemon has had time to act on all that was said.
  Task<> AwaitCalm() {
    for (calm_turns = 0; calm_turns < 12; ++calm_turns) co_await Yield();
  }

  Tape answer{""};  // For the next call that is opened.
  std::string_view part;
  std::string unread;
  int calm_turns = 0;
  Condition spoke;
};

class LiarsChannel : public Channel {
 public:
  explicit LiarsChannel(Liar& liar) : liar_(liar) {}

  Task<size_t> Read(std::span<char> buffer) override {
    while (liar_.unread.empty()) co_await liar_.spoke.Wait();
    const size_t count = liar_.unread.copy(buffer.data(), buffer.size());
    liar_.unread.erase(0, count);
    liar_.calm_turns = 0;
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    if (!std::exchange(has_proof_, true)) co_return true;
    std::string joined;
    for (const std::string_view piece : pieces) joined += piece;
    Tape bytes(joined);
    for (const GuestFrame& frame : GuestFrame::TakeAll(bytes)) {
      CHECK(frame.kind != FrameKind::kReply && frame.kind != FrameKind::kFailure);
      if (frame.kind == FrameKind::kOpen) liar_.Answer(frame.stream);
    }
    CHECK(bytes.empty());
    co_return true;
  }

 private:
  Liar& liar_;
  bool has_proof_ = false;
};

class LiarsBox : public Box {
 public:
  explicit LiarsBox(Liar& liar) : liar_(liar) {}

  Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() override {
    co_return std::make_unique<LiarsChannel>(liar_);
  }
  Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) override { co_return reported; }
  bool HasOwnNetwork() const override { return true; }

 private:
  Liar& liar_;
};

// A provider whose only ability is to hand over the part that the guest has staged.
class LiarsMachine : public hosted::Machine {
 public:
  explicit LiarsMachine(Liar& liar) : liar_(liar) {}

  Task<absl::StatusOr<std::string>> Download(std::string /*path*/) override {
    co_return std::string(liar_.part);
  }
  std::string native_id() const override { return "id"; }
  Task<absl::StatusOr<hosted::Inspection>> Inspect() override { co_return Unable(); }
  Task<absl::Status> Upload(std::string /*path*/, std::string_view /*bytes*/) override {
    co_return Unable();
  }
  Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> Run(std::string /*script*/) override {
    co_return Unable();
  }

 private:
  static absl::Status Unable() { return absl::UnimplementedError("it only downloads"); }

  Liar& liar_;
};

// A guest must not be able to make a caller believe that the daemon, its rules or the caller's
// token are at fault.
bool IsOkOrOfTheSandbox(const absl::Status& status) {
  if (IsOkOrHasReason(status)) return true;
  const Reason reason = *ReasonOf(status);
  using enum Reason;
  const std::array others = {kOffsetOutOfRange, kSandboxEnded,      kSandboxUnreachable,
                             kBackendFailed,    kCapabilityMissing, kPortNotListening};
  CHECK(reason <= kRequestIdReused || (reason >= kExecNotFound && reason <= kInvalidArchive) ||
        std::ranges::count(others, reason) == 1)
      << "reason " << static_cast<int>(reason);
  CHECK(status.message().size() < 10'000);
  return false;
}

void CheckExec(const ExecInfo& info) {
  if (!info.result) return;
  const ExecResult& result = *info.result;
  CHECK(result.outcome >= Outcome::kExited && result.outcome <= Outcome::kFailedToStart);
  CHECK(ShellStatus(result) >= 0 && ShellStatus(result) <= 255);
}

void CheckFile(const FileInfo& info) {
  CHECK(info.type >= FileType::kRegular && info.type <= FileType::kDevice);
  CHECK(info.mode <= 07777 && info.size <= INT64_MAX);
  CHECK(!absl::StrContains(info.name + info.link_target, '\0'));
}

// A sink that calls `check` and takes all.
template <typename T>
Sink<T> Checking(std::function<void(const T&)> check) {
  return [check = std::move(check)](T item) -> Task<absl::Status> {
    check(item);
    co_return absl::OkStatus();
  };
}

struct Victim {
  Sandbox& sandbox;
  FileSystem& files;
};

Task<absl::Status> AttachTo(Victim victim) {
  bool started = false;
  const auto reader = Checking<ExecEvent>([&](const ExecEvent& event) {
    const auto* const output = std::get_if<Output>(&event);
    CHECK(std::exchange(started, true) == (output != nullptr));
    if (output == nullptr) {
      CheckExec(std::get<ExecInfo>(event));
      return;
    }
    CHECK(output->stream == OutputStream::kStdout || output->stream == OutputStream::kStderr);
    CHECK(output->dropped_bytes <= output->offset);
    CHECK(output->offset + output->data.size() >= output->offset) << "the offsets wrap around";
  });
  CO_ASSIGN_OR_RETURN(const ExecInfo info,
                      co_await victim.sandbox.processes().Attach("id", OutputOffsets(), reader));
  CHECK(started && info.result);
  CheckExec(info);
  co_return absl::OkStatus();
}

Task<absl::Status> WaitFor(Victim victim) {
  CO_ASSIGN_OR_RETURN(const ExecInfo info,
                      co_await victim.sandbox.processes().Wait("id", std::nullopt));
  CHECK(info.result) << "a wait with no timeout has ended before the command";
  CheckExec(info);
  co_return absl::OkStatus();
}

Task<absl::Status> ListCommands(Victim victim) {
  const ExecQuery query = {.limit = 2};
  CO_ASSIGN_OR_RETURN(const ExecPage page, co_await victim.sandbox.processes().List(query));
  CHECK(page.execs.size() <= query.limit);
  std::ranges::for_each(page.execs, CheckExec);
  co_return absl::OkStatus();
}

Task<absl::Status> ReadAFile(Victim victim) {
  const ByteRange range = {.length = 16};
  std::optional<uint64_t> bytes;
  const auto reader = Checking<FileItem>([&](const FileItem& item) {
    const auto* const info = std::get_if<FileInfo>(&item);
    CHECK(bytes.has_value() == (info == nullptr));
    if (info != nullptr) CheckFile(*info);
    bytes = info != nullptr ? 0 : *bytes + std::get<std::string>(item).size();
    CHECK(bytes <= range.length) << "more has come than was asked for";
  });
  CO_RETURN_IF_ERROR(co_await victim.files.Read(FileRef(), range, reader));
  CHECK(bytes) << "a file has come without its metadata";
  co_return absl::OkStatus();
}

Task<absl::Status> WriteAFile(Victim victim) {
  int pieces = 3;
  const Source<std::string> contents = [&]() -> Task<absl::StatusOr<std::optional<std::string>>> {
    if (pieces-- == 0) co_return std::nullopt;
    co_await Yield();
    co_return "piece";
  };
  CO_ASSIGN_OR_RETURN(const FileInfo info,
                      co_await victim.files.Write(FileRef(), std::nullopt, contents));
  CheckFile(info);
  co_return absl::OkStatus();
}

Task<absl::Status> ListADirectory(Victim victim) {
  const DirectoryQuery query = {.limit = 2};
  CO_ASSIGN_OR_RETURN(const DirectoryPage page, co_await victim.files.List(FileRef(), query));
  CHECK(page.entries.size() <= query.limit);
  for (const FileInfo& entry : page.entries) {
    CheckFile(entry);
    CHECK(IsPathBeneath(entry.name) && !absl::StrContains(entry.name, '/')) << Quoted(entry.name);
  }
  co_return absl::OkStatus();
}

Task<absl::Status> ReadATree(Victim victim) {
  TreeRules rules;
  const auto reader = Checking<TreeItem>([&](const TreeItem& item) { rules.Check(item); });
  CO_RETURN_IF_ERROR(co_await victim.files.ReadTree(FileRef(), std::vector<std::string>(), reader));
  rules.CheckEnd();
  co_return absl::OkStatus();
}

Task<absl::Status> WatchADirectory(Victim victim) {
  using Changes = std::vector<FileChange>;
  const auto reader = Checking<Changes>([](const Changes& changes) {
    for (const FileChange& change : changes) {
      CHECK(change.type >= ChangeType::kCreated && change.type <= ChangeType::kOverflow);
      CHECK(change.path == "." || IsPathBeneath(change.path)) << Quoted(change.path);
    }
  });
  co_return co_await victim.files.Watch(FileRef(), /*recursive=*/true, reader);
}

Task<absl::Status> Converse(ByteStream& connection) {
  CO_RETURN_IF_ERROR(co_await connection.Write("request"));
  CO_RETURN_IF_ERROR(co_await connection.CloseWrite());
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::string bytes, co_await connection.Read());
    if (bytes.empty()) co_return absl::OkStatus();
  }
}

void CheckName(const std::string& name) {
  CHECK(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos);
}

Task<absl::Status> AcceptAConnection(Victim victim) {
  CO_ASSIGN_OR_RETURN(const OutboundConnection made, co_await victim.sandbox.network().Accept());
  CheckName(made.host);
  CHECK(made.port != 0);
  co_return co_await Converse(*made.stream);
}

Task<absl::Status> AskForAName(Victim victim) {
  CO_ASSIGN_OR_RETURN(const std::string name,
                      co_await victim.sandbox.network().NameBehind("127.128.0.1"));
  CheckName(name);
  co_return absl::OkStatus();
}

Task<absl::Status> ConnectToAPort(Victim victim) {
  CO_ASSIGN_OR_RETURN(const auto connection, co_await victim.sandbox.ports()->Connect(80));
  co_return co_await Converse(*connection);
}

Task<absl::Status> ListPorts(Victim victim) {
  CO_ASSIGN_OR_RETURN(const auto ports, co_await victim.sandbox.ports()->Listening());
  CHECK(std::ranges::is_sorted(ports));
  co_return absl::OkStatus();
}

Task<absl::Status> Measure(Victim victim) {
  CO_ASSIGN_OR_RETURN(const Usage usage, co_await victim.sandbox.MeasureUsage());
  CHECK(usage.cpu_time.count() >= 0);
  co_return absl::OkStatus();
}

using VictimsCall = Task<absl::Status> (*)(Victim);
constexpr auto kVictimsCalls = std::to_array<VictimsCall>(
    {AttachTo, WaitFor, ListCommands, ReadAFile, WriteAFile, ListADirectory, ReadATree,
     WatchADirectory, AcceptAConnection, AskForAName, ConnectToAPort, ListPorts, Measure});
constexpr unsigned kStaged = 0x80;  // Added to the number of a call.

// A call that the guest leaves waiting is cancelled, and counts as failed.
Task<bool> Withstand(Tape tape) {
  Liar liar;
  liar.answer = Tape(tape.Text());
  const auto met =
      co_await Until(liar.AwaitCalm(), MeetGuest(std::make_unique<LiarsBox>(liar), "key", "id"));
  if (!met || !IsOkOrOfTheSandbox(met->status())) co_return false;
  GuestSandbox& sandbox = ***met;
  CHECK(IsUtf8(sandbox.placement().user + "/" + sandbox.placement().working_directory));

  hosted::Config config;
  config.traits.bulk_transfer = true;
  hosted::Site site(config, "id", std::make_unique<LiarsMachine>(liar));
  const std::unique_ptr<FileSystem> staged = MakeStagedFiles(site, sandbox.link());
  bool all_ok = true;
  bool has_ended = false;
  while (!tape.empty()) {
    const unsigned number = tape.Number();
    liar.answer = Tape(tape.Text());
    liar.part = tape.Text();
    const VictimsCall call = kVictimsCalls[number % kStaged % kVictimsCalls.size()];
    const Victim victim = {sandbox, number >= kStaged ? *staged : sandbox.files()};
    const std::optional<absl::Status> status = co_await Until(liar.AwaitCalm(), call(victim));
    const bool is_ended = status && ReasonOf(*status) == Reason::kSandboxEnded;
    CHECK(is_ended || !has_ended) << "a guest that has broken the protocol is trusted again";
    has_ended = is_ended;
    all_ok = status && IsOkOrOfTheSandbox(*status) && all_ok;
  }
  co_return all_ok;
}

bool RunLyingGuest(std::string_view input) { return RunLoopUntilDone(Withstand(Tape(input))); }

template <typename T>
std::string Item(const T& value, std::string_view body = "") {
  return Lie(FrameKind::kItem, Encode(value), body);
}
std::string Body(std::string_view bytes) { return Lie(FrameKind::kItem, "", bytes); }
template <typename T = Nothing>
std::string Done(const T& value = {}) {
  return Lie(FrameKind::kReply, Encode(value));
}
std::string Failed(Reason reason) {
  return Lie(FrameKind::kFailure, Encode(Failure{reason, "\x1B[2J\n"}));
}

std::string Step(VictimsCall call, const std::string& answer, const std::string& part = "") {
  const auto number = std::ranges::find(kVictimsCalls, call) - kVictimsCalls.begin();
  return BigEndian(number + (part.empty() ? 0 : kStaged)) + Counted(answer) + Counted(part);
}

// The interpreter in the sandbox may lie too. An input is a pace, and then both of its outputs.
bool RunKernelReply(std::string_view input) {
  constexpr size_t kRoom = 700;
  const auto read = [](std::string_view bytes, size_t pace) {
    Reply reply("t", kRoom);
    for (const OutputStream stream : {OutputStream::kStdout, OutputStream::kStderr}) {
      for (Tape rest(bytes); !rest.empty();) reply.Add(stream, rest.Take(pace));
    }
    return reply;
  };
  Tape tape(input);
  const size_t pace = tape.Pace();
  const Reply whole = read(tape.rest(), SIZE_MAX);
  const Reply cut = read(tape.rest(), pace);
  CHECK(cut.complete() == whole.complete() && cut.out().data == whole.out().data &&
        cut.out().dropped_bytes == whole.out().dropped_bytes &&
        cut.results_dropped_bytes() == whole.results_dropped_bytes());
  CHECK(std::ranges::equal(cut.results(), whole.results(), [](const auto& a, const auto& b) {
    return a.is_value == b.is_value && a.text == b.text && a.data == b.data;
  }));
  size_t kept = cut.out().data.size() + cut.err().data.size();
  for (const RichResult& result : cut.results()) {
    CHECK(IsUtf8(result.text));
    kept += result.text.size();
    for (const auto& [type, data] : result.data) {
      CHECK(IsUtf8(type));
      kept += type.size() + data.size();
    }
  }
  CHECK(kept <= kRoom && IsUtf8(cut.Field("error", "name")));
  return cut.complete();
}

Target KernelReplyTarget() {
  const auto frame = [](const char* kind, std::string_view payload = "") {
    return absl::StrCat(std::string(1, '\0'), "sandboxd:t", kind,
                        absl::Hex(payload.size(), absl::kZeroPad4), payload);
  };
  const auto answer = [&](const char* record, const char* field, std::string_view data) {
    return frame("B") + "printed" + frame("R", record) + frame("F", field) + frame("D", data) +
           frame("C") + frame("E");
  };
  return {"kernel_reply",
          RunKernelReply,
          {Paced(1, answer("value", "text/plain", std::string(200, '\xFF'))),
           Paced(7, answer("display", "image/png", std::string(300, 'a'))),
           Paced(3, "before" + answer("error", "name", "a\xC3") + "after"),
           Paced(9, frame("B") + std::string(800, 'a') + frame("E"))},
          {Paced(1, frame("E")), Paced(2, frame("B") + frame("D", "cut").substr(0, 17))}};
}

}  // namespace

Targets LyingGuestTargets() {
  const std::string hello =
      Counted(Done(GuestDescription{kGuestProtocolVersion, "boot", "u", "/"}));
  const ExecInfo running = {.id = "id", .argv = {"a"}};
  const ExecInfo exited = {.id = "id", .result = ExecResult{.exit_code = 3}};
  const FileInfo file = {.name = "a", .size = 3, .mode = 0644};
  const TreeEntry link = {{.name = "d/l"}, "a"};
  std::string part;
  PackItem({.head = Encode(TreeEntry{file})}, part);
  PackItem({.body = "abc"}, part);
  const std::string offer = Lie(FrameKind::kItem, Encode<uint64_t>(part.size()), "", kOfferMark);
  const auto named = [](const char* name) { return DirectoryPage{{{.name = name}}}; };
  const auto changed = [](const char* path) {
    return Item(std::vector<FileChange>{{.path = path}});
  };
  const Target lying_guest = {
      "lying_guest",
      RunLyingGuest,
      {hello + Step(AttachTo, Item(running) + Item(Output{.offset = 4}, "out") + Done(exited)),
       hello + Step(WaitFor, Done(exited)) + Step(ListCommands, Done(ExecPage{{running, exited}})),
       hello + Step(ReadAFile, Item(file) + Body("abc") + Done()) + Step(WriteAFile, Done(file)),
       hello + Step(ListADirectory, Done(named("a"))) + Step(Measure, Done(Usage())),
       hello + Step(ReadATree, Item(TreeEntry{file}) + Body("abc") + Item(link) + Done()),
       hello + Step(ReadATree, offer + Done(), part) + Step(WriteAFile, Done(file), part),
       hello + Step(WatchADirectory, Item(std::vector<FileChange>()) + changed("a/b") + Done()),
       hello + Step(AcceptAConnection, Item(ConnectionTarget{"a.test", 80}) + Body("a") + Body("")),
       hello + Step(ConnectToAPort, Body("") + Body("hi") + Body("")),
       hello + Step(AskForAName, Done(std::string("a.test"))) +
           Step(ListPorts, Done(std::vector<uint16_t>{80, 443}))},
      {Counted(Failed(Reason::kUserNotFound)),
       hello + Step(ReadAFile, Failed(Reason::kFileNotFound)) + Step(WaitFor, ""),
       hello + Step(ReadATree, Item(TreeEntry{{.name = "../a"}})) + Step(Measure, Done(Usage())),
       hello + Step(WaitFor, Lie(kUnframed, std::string(16, '\xFF'))),
       // The daemon once believed these.
       hello + Step(WaitFor, Failed(Reason::kUnauthenticated)),
       hello + Step(WaitFor, Failed(Reason::kPolicyDenied)),
       hello + Step(WaitFor, Failed(Reason::kDraining)), hello + Step(WaitFor, Done(running)),
       hello + Step(AttachTo, Item(running) + Item(Output{.offset = UINT64_MAX}, "out")),
       hello + Step(ListCommands, Done(ExecPage{{running, running, running}})),
       hello + Step(ListADirectory, Done(DirectoryPage{{file, file, file}})),
       hello + Step(ListADirectory, Done(named(""))),
       hello + Step(ListADirectory, Done(named("."))), hello + Step(ReadAFile, Done()),
       hello + Step(ReadAFile, Item(file) + Body(std::string(17, 'a')) + Done()),
       hello + Step(WatchADirectory, changed("../a") + Done()),
       hello + Step(WatchADirectory, changed("/a") + Done()),
       hello + Step(Measure, Done(Usage{.cpu_time = std::chrono::seconds(-1)}))},
  };
  return {lying_guest, KernelReplyTarget()};
}

}  // namespace sandboxd::fuzz
