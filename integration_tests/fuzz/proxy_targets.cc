// What the proxy and the previews read from a sandbox's connections and from servers.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/egress/http/message_reader.h"
#include "daemon/egress/http/request_target.h"
#include "daemon/egress/http/websocket.h"
#include "daemon/egress/socks.h"
#include "daemon/egress/tls/client_hello.h"
#include "daemon/ports/preview_heads.h"
#include "daemon/secrets/redactor.h"
#include "integration_tests/fuzz/models.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {
namespace {

// A connection whose other end plays `bytes` back.
struct PlayedConnection {
  PlayedConnection(std::string_view bytes, size_t pace) : peer(bytes, pace) {}

  std::string Unconsumed() const { return absl::StrCat(stream.buffered(), peer.unread.rest()); }

  Playback peer;
  BufferedStream stream{peer.AsStream()};
};

// RFC 1928.
std::optional<Destination> TakeSocksRequest(Tape& tape) {
  tape.Take(1);
  if (!absl::StrContains(tape.Text(1), '\0') || tape.Number(2) != 0x0501) return std::nullopt;
  const uint64_t type = tape.Number(2) % 256;
  const std::string_view host = type == 3 ? tape.Text(1) : tape.Take(type == 1 ? 4 : 16);
  if (tape.rest().size() < 2 || (type != 1 && type != 3 && type != 4)) return std::nullopt;
  const auto port = static_cast<uint16_t>(tape.Number(2));
  const absl::StatusOr<Host> parsed =
      type == 3 ? Host::Parse(host)
                : Host(IpAddress::FromBytes(std::vector<uint8_t>(host.begin(), host.end())));
  if (!parsed.ok() || port == 0) return std::nullopt;
  return Destination{*parsed, port};
}

bool RunSocks(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  PlayedConnection client(tape.rest(), pace);
  const absl::StatusOr<Destination> asked = RunLoopUntilDone(ReadSocksRequest(client.stream));
  const std::optional<Destination> expected = TakeSocksRequest(tape);
  CHECK(IsOkOrPrintable(asked.status()) == expected.has_value());
  CHECK((SocksReply(asked.status())[1] == 0) == asked.ok());
  if (!asked.ok()) return false;
  CHECK(*asked == *expected && client.Unconsumed() == tape.rest());
  CHECK(client.peer.written == BigEndian(0x0500, 2));
  return true;
}

// RFC 8446, section 4.1.2, in records of up to `record_bytes`.
std::string HelloFor(std::string_view name, size_t record_bytes) {
  const std::string names = BigEndian(0, 2) + Counted(Counted(BigEndian(0) + Counted(name)));
  const std::string versions = BigEndian(43, 2) + Counted(Counted(BigEndian(0x0304, 2), 1));
  const std::string hello =
      BigEndian(1) + Counted(BigEndian(0x0303, 2) + std::string(32, 'r') + Counted("", 1) +
                                 Counted(BigEndian(0x1301, 2)) + Counted(BigEndian(0), 1) +
                                 Counted(versions + (name.empty() ? "" : names)),
                             3);
  std::string records;
  for (Tape rest(hello); !rest.empty();) {
    records += BigEndian(0x160301, 3) + Counted(rest.Take(record_bytes));
  }
  return records;
}

absl::StatusOr<std::string> ServerNameIn(std::string_view bytes, size_t pace) {
  PlayedConnection client(bytes, pace);
  absl::StatusOr<std::string> name = RunLoopUntilDone(PeekServerName(client.stream));
  CHECK(client.Unconsumed() == bytes && client.peer.written.empty());
  return name;
}

bool RunTlsHello(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  // As a name, the input is found however the hello is cut into records.
  const std::string_view as_name = tape.rest().substr(0, 300);
  CHECK(ServerNameIn(HelloFor(as_name, 8 + pace % 256), SIZE_MAX).value() == as_name);

  const absl::StatusOr<std::string> name = ServerNameIn(tape.rest(), pace);
  const absl::StatusOr<std::string> at_once = ServerNameIn(tape.rest(), SIZE_MAX);
  CHECK(IsOkOrPrintable(name.status()) == at_once.ok());
  if (!name.ok()) return false;
  CHECK(*name == *at_once);
  CHECK(name->empty() || StartsLikeTls(tape.rest())) << "its name would go unchecked";
  return true;
}

struct WholeMessage {
  // As the proxy passes it on.
  std::string Text() const {
    std::string text = Serialize(head);
    if (!head.chunked || !has_body) return text + body;
    AppendChunk(body, text);
    AppendLastChunk(trailers, text);
    return text;
  }

  Head head;
  bool has_body = false;
  std::string body;
  Fields trailers;
  std::string rest;  // What follows it.
};

Task<absl::StatusOr<WholeMessage>> ReadWholeMessage(std::string bytes, MessageKind kind,
                                                    size_t pace) {
  PlayedConnection connection(bytes, pace);
  MessageReader reader(connection.stream, kind);
  WholeMessage message;
  CO_ASSIGN_OR_RETURN(message.head, co_await reader.ReadHead());
  message.has_body = !reader.done();
  while (true) {
    CO_ASSIGN_OR_RETURN(const std::string more, reader.TakeBody());
    message.body += more;
    if (reader.done()) break;
    CO_RETURN_IF_ERROR(co_await reader.AwaitMore());
  }
  message.trailers = reader.trailers();
  message.rest = connection.Unconsumed();
  co_return message;
}

void CheckOneLine(std::string_view text) {
  CHECK(text.find_first_of(std::string_view("\r\n\0", 3)) == std::string_view::npos)
      << Quoted(text);
}

void CheckRequestHead(Head head, std::string_view bytes) {
  const std::string_view text = absl::StripLeadingAsciiWhitespace(bytes);
  CHECK(LooksLikeRequestLine(text.substr(0, text.find('\n')))) << "its host would go unchecked";
  const absl::StatusOr<RequestTarget> target = RequestTarget::Of(head);
  if (!IsOkOrPrintable(target.status())) return;
  CHECK(target->origin_form.starts_with('/') || target->origin_form == "*");
  CHECK(target->host_header || !head.is_http11);
  CHECK(!absl::StrContains(PathOf(target->origin_form), '?'));
  head.target = target->origin_form;
  TakeTokens(head);
  CHECK(TakeTokens(head).texts.empty()) << "a preview's token would reach the sandbox";
}

void CheckResponseHead(Head head) {
  PreviewOrigins(PreviewSite(), "id", 8000).MendResponse(head.fields);
  for (const std::string_view cookie : head.fields.Values("Set-Cookie")) {
    CHECK(!cookie.starts_with("sandboxd-preview=")) << Quoted(cookie);
    CHECK(!absl::StrContainsIgnoreCase(cookie, "; domain=")) << Quoted(cookie);
  }
}

bool RunHttpMessage(std::string_view input) {
  Tape tape(input);
  const size_t pace = tape.Pace();
  const std::string bytes(tape.rest());
  const MessageKind kind =
      bytes.starts_with("HTTP/") ? MessageKind::kResponse : MessageKind::kRequest;
  const auto message = RunLoopUntilDone(ReadWholeMessage(bytes, kind, pace));
  const auto at_once = RunLoopUntilDone(ReadWholeMessage(bytes, kind, SIZE_MAX));
  CHECK(IsOkOrPrintable(message.status()) == at_once.ok());
  if (!message.ok()) return false;
  const std::string text = message->Text();
  CHECK(text == at_once->Text() && message->rest == at_once->rest);

  const Head& head = message->head;
  CheckOneLine(head.method + head.target + head.reason);
  for (const Fields& fields : {head.fields, message->trailers}) {
    for (const Field& field : fields.all) CheckOneLine(field.name + field.value);
    CHECK(fields.Values("Content-Length").empty() && fields.Values("Transfer-Encoding").empty());
  }
  // What is passed on is that one message, so no second can hide in it.
  const auto passed_on = RunLoopUntilDone(ReadWholeMessage(text, kind, SIZE_MAX));
  CHECK(passed_on.ok()) << passed_on.status();
  CHECK(passed_on->Text() == text && passed_on->rest.empty());
  if (kind == MessageKind::kRequest) {
    CheckRequestHead(head, bytes);
  } else {
    CheckResponseHead(head);
  }
  return true;
}

constexpr std::string_view kEchoedSecret = "made-up-0123456789";

// The data of each message, and last that of the one which is still open.
std::vector<std::string> MessagesIn(std::string_view bytes) {
  std::vector<std::string> messages(1);
  for (const SocketFrame& frame : SocketFrame::AllIn(bytes)) {
    if (!frame.whole) break;
    if (frame.opcode() >= SocketFrame::kClose) continue;
    messages.back() += frame.payload;
    if (frame.is_final()) messages.emplace_back();
  }
  return messages;
}

bool RunProxyWebSocket(std::string_view input) {
  static const auto* const credential = new std::shared_ptr(
      Credential::Make({.name = "key", .hosts = {"a.test"}, .placeholder = "HIDDEN"},
                       Secret(kEchoedSecret))
          .value());
  Tape tape(input);
  const size_t pace = tape.Pace();
  PlayedConnection server(tape.rest(), pace);
  PlayedConnection client("", pace);
  const absl::Status status =
      RunLoopUntilDone(CopyFramesRedacted(server.stream, client.stream, {*credential}));

  for (const SocketFrame& frame : SocketFrame::AllIn(client.peer.written)) {
    CHECK(frame.whole && !frame.masked && !absl::StrContains(frame.payload, kEchoedSecret));
    CHECK(frame.opcode() < SocketFrame::kClose || frame.is_short);
  }
  const std::vector<std::string> sent = MessagesIn(tape.rest());
  const std::vector<std::string> passed = MessagesIn(client.peer.written);
  CHECK(status.ok() ? passed.size() == sent.size() : passed.size() <= sent.size());
  CHECK(!absl::StrContains(passed.back(), kEchoedSecret));
  for (size_t i = 0; i + 1 < passed.size(); ++i) {
    CHECK(passed[i] == Redactor({*credential}).Redact(sent[i]));
  }
  return IsOkOrPrintable(status);
}

}  // namespace

Targets ProxyTargets() {
  using std::string_literals::operator""s;
  const std::string connect = "\5\2\2\0\5\1\0"s;
  const std::string post = "POST /a HTTP/1.1\r\nHost: a.test\r\n";
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n";
  const std::string_view secret = kEchoedSecret;
  return {
      {"socks",
       RunSocks,
       {Paced(1, connect + "\3\7A.test.\1\xBBhello"), Paced(0, connect + "\1\13\0\0\1\0\26"s),
        Paced(5, connect + "\4" + std::string(16, '\x26') + "\1\1")},
       {Paced(0, "\5\1\2"), Paced(0, connect + "\3\0010\1\1"), Paced(0, "\5\1\0\5\2\0\1"s)}},
      {"tls_hello",
       RunTlsHello,
       {Paced(0, HelloFor("a.test", 512)), Paced(7, HelloFor("a.test", 20) + "more"),
        Paced(0, HelloFor("", 512))},
       {Paced(0, HelloFor("a.test", 512).substr(0, 60)), Paced(0, post)}},
      {"http_message",
       RunHttpMessage,
       {Paced(0, post + "Content-Length: 2\r\nX: folded\r\n line\r\n\r\nhiGET"),
        Paced(3, post + chunked + "2;x=\"y\"\r\nhi\r\n0\r\nTrailer: t\r\n\r\nnext"),
        Paced(0,
              "GET http://[::1]:8/?sandboxd_token=t&a HTTP/1.0\r\n"
              "Cookie: a=b; sandboxd-preview=t\r\nSandboxd-Token: t\r\n\r\n"),
        Paced(9,
              "HTTP/1.1 200 OK\r\nSet-Cookie: a=b; Domain=localhost\r\n"
              "Location: http://localhost:8000/\r\n\r\nto the end"),
        Paced(0, "HTTP/1.1 304 Same\r\n" + chunked)},
       {Paced(0, post + "Content-Length: 1\r\n" + chunked + "0\r\n\r\n"),
        Paced(0, post + "Transfer-Encoding: gzip\r\n\r\n"),
        Paced(0, post + "Content-Length: 3\r\n\r\nhi"), Paced(0, post + "X: a\rY: b\r\n\r\n")}},
      {"proxy_web_socket",
       RunProxyWebSocket,
       {Paced(2, SocketFrame::Of(0x01, secret.substr(0, 5)) + SocketFrame::Of(0x89, secret) +
                     SocketFrame::Of(0x80, secret.substr(5)) +
                     SocketFrame::Of(0x82, std::string(200, 'x').append(secret)))},
       {Paced(0, SocketFrame::Of(0xC1, secret)), Paced(0, SocketFrame::Of(0x81, secret, true))}},
  };
}

}  // namespace sandboxd::fuzz
