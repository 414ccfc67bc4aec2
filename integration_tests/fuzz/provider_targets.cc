// The streams of engines and providers, read by the real HTTP client from a scripted server.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backends/cloudflare/exec_pipe.h"
#include "backends/docker/engine.h"
#include "backends/e2b/envd.h"
#include "backends/hosted/api.h"
#include "backends/hosted/pipes.h"
#include "backends/kubernetes/exec_channel.h"
#include "backends/kubernetes/pod_watch.h"
#include "backends/runloop/execution_pipe.h"
#include "base/status_macros.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/scripted_server.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

http::Client ScriptedClient() { return http::Client::For(ScriptedServer::Endpoint()).value(); }

bool IsOkOrKeepsTheKey(const absl::Status& status) {
  CHECK(!absl::StrContains(status.message(), ScriptedServer::kKey)) << status;
  return IsOkOrHasReason(status);
}

Task<absl::Status> ReadEvents(std::vector<std::string>& events) {
  const hosted::Api api = ScriptedServer::Api();
  const http::Request request = {.target = "/"};
  CO_ASSIGN_OR_RETURN(const auto stream, co_await api.Open(request, hosted::Repeat::kNever));
  while (true) {
    CO_ASSIGN_OR_RETURN(const auto event, co_await hosted::ReadServerEvent(*stream));
    if (!event) co_return absl::OkStatus();
    events.push_back(event->name + "\n" + event->data);
  }
}

bool RunServerEvents(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  std::vector<std::string> expected;
  std::string_view name;
  std::vector<std::string_view> data;
  for (std::string_view line : absl::StrSplit(absl::StripSuffix(tape.rest(), "\n"), '\n')) {
    absl::ConsumeSuffix(&line, "\r");
    if (line.empty() && !data.empty()) {
      expected.push_back(absl::StrCat(name, "\n", absl::StrJoin(std::exchange(data, {}), "\n")));
    }
    if (line.empty() || absl::ConsumePrefix(&line, "event:")) {
      name = absl::StripPrefix(line, " ");
    } else if (absl::ConsumePrefix(&line, "data:")) {
      data.push_back(absl::StripPrefix(line, " "));
    }
  }
  const ScriptedServer server({ScriptedServer::Streaming(tape.rest())}, pace);
  std::vector<std::string> events;
  CHECK_OK(RunLoopUntilDone(ReadEvents(events)));
  CHECK(events == expected);
  return !events.empty();
}

using OpenedPipe = Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>>;

// How a provider streams a command's output.
struct PipeFraming {
  OpenedPipe (*open)();
  std::string (*frame)(std::string_view output);
  std::string first;
  std::string last;
  std::string next_stream;  // If the client asks for another.
};

struct PipeOutcome {
  std::string output;
  absl::Status end;
  std::vector<std::string> requests;
};

Task<absl::Status> DrainInto(OpenedPipe opening, std::string& output) {
  CO_ASSIGN_OR_RETURN(const std::unique_ptr<hosted::Pipe> pipe, co_await opening);
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> more, co_await pipe->Read());
    if (!more) co_return absl::OkStatus();
    output += *more;
  }
}

PipeOutcome Drain(const PipeFraming& framing, std::string_view events, size_t pace,
                  size_t cut = SIZE_MAX) {
  const ScriptedServer server({ScriptedServer::Streaming(absl::StrCat(framing.first, events), cut),
                               ScriptedServer::Streaming(framing.next_stream)},
                              pace);
  PipeOutcome outcome;
  outcome.end = RunLoopUntilDone(DrainInto(framing.open(), outcome.output));
  outcome.requests = server.requests();
  IsOkOrKeepsTheKey(outcome.end);
  return outcome;
}

// After the pace comes a number that chooses the check: the rest is framed as output, or is the
// stream, which is cut there.
PipeOutcome CheckPipe(const PipeFraming& framing, std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  const size_t cut = tape.Number();
  if (cut == 0) {
    const std::string text = absl::CHexEscape(tape.rest());
    std::string events;
    for (Tape rest(text); !rest.empty();) events += framing.frame(rest.Take(100));
    PipeOutcome framed = Drain(framing, events + framing.last, pace);
    CHECK(framed.end.ok() && framed.output == "first" + text) << framed.end;
    return framed;
  }
  PipeOutcome whole = Drain(framing, tape.rest(), SIZE_MAX);
  const PipeOutcome part = Drain(framing, tape.rest(), pace, framing.first.size() + cut * cut / 16);
  CHECK(whole.output.starts_with(part.output));
  CHECK(!part.end.ok() || (whole.end.ok() && part.output == whole.output))
      << "a cut passed for an end";
  return whole;
}

std::string Envelope(std::string_view json, uint8_t flags = 0) {
  return BigEndian(flags) + Counted(json, 4);
}

std::string E2bOutput(std::string_view output) {
  return Envelope(R"({"event":{"data":{"stdout":")" + absl::Base64Escape(output) + R"("}}})");
}

bool RunE2b(std::string_view input) {
  const PipeFraming framing = {
      .open = [] { return e2b::RunScript(ScriptedServer::Api(), "script"); },
      .frame = E2bOutput,
      .first = Envelope(R"({"event":{"start":{"pid":7}}})") + E2bOutput("first"),
      .last = Envelope(R"({"event":{"end":{}}})")};
  return CheckPipe(framing, input).end.ok();
}

std::string Event(std::string_view name, std::string_view data) {
  return absl::StrCat("event: ", name, "\r\ndata: ", data, "\r\n\r\n");
}

std::string CloudflareOutput(std::string_view output) {
  return Event("stdout", absl::Base64Escape(output));
}

bool RunCloudflare(std::string_view input) {
  const PipeFraming framing = {
      .open =
          [] {
            return RunWithPipe(std::make_shared<cloudflare::Container>(ScriptedServer::Api(), "id"),
                               "script");
          },
      .frame = CloudflareOutput,
      .first = CloudflareOutput("first"),
      .last = Event("exit", R"({"exit_code":0})"),
      .next_stream = Event("exit", "{}")};
  return CheckPipe(framing, input).end.ok();
}

std::string RunloopOutput(std::string_view output) {
  return Event("update", R"({"output":)" + TextOf(output) + "}");
}

bool RunRunloop(std::string_view input) {
  const PipeFraming framing = {.open = []() -> OpenedPipe {
                                 co_return runloop::ExecutionPipe(ScriptedServer::Api(),
                                                                  "/execution");
                               },
                               .frame = RunloopOutput,
                               .first = RunloopOutput("first")};
  const PipeOutcome outcome = CheckPipe(framing, input);
  // It goes on from the very byte where it was.
  CHECK(outcome.requests.size() == 1 ||
        outcome.requests[1].ends_with(absl::StrCat("offset=", outcome.output.size())));
  return outcome.end.ok();
}

struct SocketMessage {
  bool is_text = false;
  std::string bytes;
};

// Those before the first frame that RFC 6455 forbids. Returns whether that is a Close.
bool ReadSocketMessages(std::string_view bytes, std::vector<SocketMessage>& messages) {
  std::optional<SocketMessage> open;
  for (const SocketFrame& frame : SocketFrame::AllIn(bytes)) {
    if (!frame.whole || frame.masked) return false;
    if (frame.opcode() > SocketFrame::kBinary) {
      if (!frame.is_final() || !frame.is_short) return false;
      if (frame.opcode() == SocketFrame::kPing || frame.opcode() == SocketFrame::kPong) continue;
      return frame.opcode() == SocketFrame::kClose;
    }
    if (open.has_value() != (frame.opcode() == SocketFrame::kMore)) return false;
    if (!open) open = {.is_text = frame.opcode() == SocketFrame::kText};
    open->bytes += frame.payload;
    if (frame.is_final()) messages.push_back(*std::exchange(open, std::nullopt));
  }
  return false;
}

Task<std::unique_ptr<http::WebSocket>> OpenScriptedSocket() {
  const hosted::Api api = ScriptedServer::Api();
  co_return (co_await api.OpenWebSocket("/", std::vector<std::string>())).value();
}

// The terminals of Blaxel, Daytona and Vercel.
bool RunBinaryMessages(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  std::vector<SocketMessage> messages;
  const bool closes = ReadSocketMessages(tape.rest(), messages);
  std::string expected;
  for (const SocketMessage& message : messages) expected += message.is_text ? "" : message.bytes;

  const ScriptedServer server({absl::StrCat(ScriptedServer::kHandshake, tape.rest())}, pace);
  const auto open = []() -> OpenedPipe {
    co_return hosted::BinaryMessagePipe(co_await OpenScriptedSocket());
  };
  std::string output;
  const bool ended = IsOkOrKeepsTheKey(RunLoopUntilDone(DrainInto(open(), output)));
  CHECK(output == expected && (ended || !closes));
  return ended;
}

bool RunKubernetesExec(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  std::vector<SocketMessage> messages;
  ReadSocketMessages(tape.rest(), messages);
  std::string expected;
  for (const SocketMessage& message : messages) {
    if (message.bytes.size() > 1 && message.bytes[0] == 3) break;
    if (message.bytes.starts_with('\1')) expected += message.bytes.substr(1);
  }
  const ScriptedServer server({absl::StrCat(ScriptedServer::kHandshake, tape.rest())}, pace);
  const auto channel = kubernetes::MakeExecChannel(RunLoopUntilDone(OpenScriptedSocket()));
  CHECK(RunLoopUntilDone(ReadUntilClosed(*channel)) == expected);
  return !expected.empty();
}

// Each state that the watch gives a pod is fit to show, and an ending is never taken back.
Task<> FollowPod(std::shared_ptr<kubernetes::WatchedPod> pod) {
  for (bool had_ended = false;; co_await pod->changed.Wait()) {
    const kubernetes::PodState& state = pod->state;
    CHECK(state.ending || !had_ended);
    had_ended = state.ending.has_value();
    const std::string shown =
        state.waiting_for + state.unschedulable + (had_ended ? state.ending->message : "");
    CHECK(Printable(shown) == shown && (had_ended || !state.has_stopped));
    IsOkOrHasReason(state.start_failure);
  }
}

bool RunKubernetesWatch(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  bool is_deleted = false;
  for (const std::string_view line : absl::StrSplit(tape.rest(), '\n')) {
    const Json event = ParseJson(line);
    const std::string type = TextAt(event, "/type");
    if (type == "ERROR" || TextAt(event, "/object/metadata/resourceVersion").empty()) break;
    is_deleted |= type == "DELETED" && TextAt(event, "/object/metadata/name") == "pod";
  }
  ScriptedServer server({ScriptedServer::Streaming(R"({"metadata":{"resourceVersion":"1"}})"),
                         ScriptedServer::Streaming(tape.rest())},
                        pace);
  kubernetes::ApiServer api({.endpoint = ScriptedServer::Endpoint()});
  kubernetes::PodWatch watch(api, "/pods", "");
  const std::shared_ptr<kubernetes::WatchedPod> pod = watch.Follow("pod");
  TaskGroup follower;
  follower.Spawn(FollowPod(pod));
  CHECK_OK(RunLoopUntilDone(watch.Start()));
  RunLoopUntilDone(server.AwaitClosed(2));
  while (is_deleted && !pod->state.ending) RunLoopUntilDone(NextNotification(pod->changed));
  return pod->has_existed;
}

bool RunDockerLog(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  bool has_error = false;
  for (const std::string_view line : absl::StrSplit(tape.rest(), '\n')) {
    const Json entry = ParseJson(line);
    has_error |= !(TextAt(entry, "/error") + TextAt(entry, "/errorDetail/message")).empty();
  }
  const ScriptedServer server({ScriptedServer::Streaming(R"({"ApiVersion":"1.44"})"),
                               ScriptedServer::Streaming(tape.rest())},
                              pace);
  docker::Engine engine(ScriptedClient());
  const bool ok = IsOkOrHasReason(RunLoopUntilDone(engine.Follow("POST", "/images", nullptr)));
  CHECK(ok != has_error);
  return ok;
}

// The whole response, to a provider's call and to Docker's request for a hijack.
bool RunHttpResponse(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  const std::string response(tape.rest());
  http::Request request = {.target = "/"};
  const ScriptedServer server({response, response}, pace);
  const auto switched = RunLoopUntilDone(ScriptedClient().Upgrade(request, "tcp"));
  const bool is_hijacked = IsOkOrHasReason(switched.status()) && switched->stream;
  if (is_hijacked) {
    const std::string rest = RunLoopUntilDone(ReadUntilClosed(*switched->stream));
    CHECK(rest == response.substr(response.find("\r\n\r\n") + 4));
  }
  // That leaves no time to wait and ask again.
  if (absl::StrContains(response, "429")) request.timeout = std::chrono::nanoseconds(1);
  const auto reply =
      RunLoopUntilDone(ScriptedServer::Api().CallWithHead(request, hosted::Repeat::kNever));
  CHECK(server.requests().size() <= 2) << "it was sent twice";
  CHECK(!reply.ok() || reply->head.succeeded());
  return IsOkOrKeepsTheKey(reply.status()) || is_hijacked;
}

Targets PipeTargets() {
  const auto stream = [](std::string_view events) { return Paced(7, Paced(30, events)); };
  const std::string framed = Paced(1, Paced(0, "any \"output\"\r\n"));
  const std::string refusal = absl::StrCat(R"("bad \u001b key )", ScriptedServer::kKey, "\"");
  return {
      {"e2b_envelopes",
       RunE2b,
       {framed,
        stream(E2bOutput("more") + Envelope(R"({"event":{"keepalive":{}}})") + Envelope("{}", 2))},
       {stream(E2bOutput("no end")), stream(Envelope("[")), stream(BigEndian(UINT32_MAX, 5)),
        stream(Envelope(R"({"error":{"code":"unavailable","message":)" + refusal + "}}", 2))}},
      {"cloudflare_events",
       RunCloudflare,
       {framed,
        stream(Event("stderr", "aGk=") + ": ping\n\n" + Event("exit", R"({"exit_code":1})"))},
       {stream(""), stream(Event("stdout", "!")),
        stream(Event("error", "{\"error\":" + refusal + "}"))}},
      {"runloop_events",
       RunRunloop,
       {framed, stream(RunloopOutput("more") + Event("error", R"({"code":408})"))},
       {stream(Event("update", "no JSON")), stream(Event("error", refusal))}},
  };
}

}  // namespace

Targets ProviderTargets() {
  const auto frame = [](unsigned first, std::string_view payload) {
    return SocketFrame::Of(first, payload);
  };
  const auto pod = [](std::string_view type, std::string_view status) {
    return absl::StrCat(R"({"type":")", type, R"(","object":{"spec":{"nodeName":"n"},)",
                        R"("metadata":{"name":"pod","uid":"u","resourceVersion":"2"},"status":{)",
                        status, "}}}\n");
  };
  const std::string container = R"("containerStatuses":[{"name":"sandbox","state":)";
  const Targets others = {
      {"server_events",
       RunServerEvents,
       {Paced(3, ": comment\nevent:a\n\nid: 1\ndata: one\r\ndata:two\n\n" + Event("b", "") +
                     "data: cut")},
       {Paced(0, "data: never ended\n")}},
      {"binary_messages",
       RunBinaryMessages,
       {Paced(3, frame(0x81, "ready") + frame(0x02, "one") + frame(0x89, "ping") + frame(0x00, "") +
                     frame(0x80, std::string(130, 'x')) + frame(0x8A, "") + frame(0x88, ""))},
       {Paced(0, frame(0x82, "no close")), Paced(0, frame(0x80, "no start") + frame(0x88, ""))}},
      {"kubernetes_exec",
       RunKubernetesExec,
       {Paced(2, frame(0x82, "\3") + frame(0x82, "\2err") + frame(0x02, "\1o") + frame(0x80, "ut") +
                     frame(0x82, "\3{}") + frame(0x82, "\1late"))},
       {Paced(0, frame(0x82, "") + frame(0x02, "\1cut"))}},
      {"kubernetes_watch",
       RunKubernetesWatch,
       {Paced(50, pod("ADDED",
                      container + R"({"waiting":{"reason":"ErrImagePull","message":"\n"}}}])") +
                      pod("BOOKMARK", "") + pod("DELETED", "")),
        Paced(0, pod("MODIFIED", R"("phase":"Failed","reason":"Evicted",)" + container +
                                     R"({"terminated":{"exitCode":137,"reason":"OOMKilled"}}}])") +
                     pod("MODIFIED",
                         R"("conditions":[{"type":"PodScheduled","reason":"Unschedulable"}])"))},
       {Paced(0, R"({"type":"ERROR","object":{"code":410}})"), Paced(0, "[\n" + pod("ADDED", ""))}},
      {"docker_log",
       RunDockerLog,
       {Paced(5, "{\"status\":\"Pulling\"}\r\nno JSON\n{\"stream\":\"done\"}")},
       {Paced(5, "{}\n{\"errorDetail\":{\"message\":\"no space left on device\\u001b\"}}\n")}},
      {"http_response",
       RunHttpResponse,
       {Paced(0, ScriptedServer::Streaming(R"({"id":"a"})")),
        Paced(2, "HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\nraw bytes")},
       {Paced(0, "HTTP/1.1 429 Slow\r\nRetry-After: 5\r\nRetry-After-Ms: 4000000000\r\n\r\n"),
        Paced(0,
              absl::StrCat("HTTP/1.1 401 No\r\n\r\n{\"message\":\"", ScriptedServer::kKey, "\"}")),
        Paced(0, ScriptedServer::Streaming("{}", 1))}},
  };
  Targets all = PipeTargets();
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

}  // namespace sandboxd::fuzz
