#include "integration_tests/fuzz/scripted_server.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "daemon/egress/http/message_parser.h"
#include "integration_tests/fuzz/tape.h"

namespace sandboxd::fuzz {
namespace {

// It is unlinked at once, so that no crash leaves it behind, and is then dialled through /proc.
struct NamelessSocket {
  static const NamelessSocket& Get() {
    static const NamelessSocket socket;
    return socket;
  }

  NamelessSocket() {
    std::string folder = "/tmp/sandboxd-test-XXXXXX";
    PCHECK(mkdtemp(folder.data()) != nullptr);
    sockaddr_un address = {.sun_family = AF_UNIX};
    (folder + "/socket").copy(address.sun_path, sizeof(address.sun_path));
    PCHECK(bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0);
    path = absl::StrCat("/proc/self/fd/", open(address.sun_path, O_PATH | O_CLOEXEC));
    PCHECK(listen(listener, 16) == 0 && unlink(address.sun_path) == 0 &&
           rmdir(folder.c_str()) == 0);
  }

  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  std::string path;
};

// Empty once the client has hung up.
Task<std::string> ReceiveSome(Pollable& client) {
  std::array<char, 4096> buffer{};
  while (true) {
    const ssize_t count = recv(client.fd(), buffer.data(), buffer.size(), 0);
    if (count >= 0 || errno != EAGAIN) co_return std::string(buffer.data(), count < 0 ? 0 : count);
    co_await client.Readable();
  }
}

// RFC 6455, section 4.2.2.
std::string HandshakeFor(const Head& request) {
  const std::string proof = absl::StrCat(request.fields.Values("Sec-WebSocket-Key").at(0),
                                         "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
  std::string sum(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(proof.data()), proof.size(),
       reinterpret_cast<unsigned char*>(sum.data()));
  return absl::StrCat("HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n",
                      "Sec-WebSocket-Accept: ", absl::Base64Escape(sum), "\r\n\r\n");
}

}  // namespace

ScriptedServer::ScriptedServer(std::vector<std::string> replies, size_t pace)
    : replies_(std::move(replies)), pace_(pace) {
  const int listener = NamelessSocket::Get().listener;
  // What the client of an earlier input has dialled and then given up.
  while (UniqueFd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)).valid()) continue;
  listener_ = Pollable::Adopt(UniqueFd(fcntl(listener, F_DUPFD_CLOEXEC, 0)));
  tasks_.Spawn(AcceptAll());
}

http::Endpoint ScriptedServer::Endpoint() { return {.unix_socket = NamelessSocket::Get().path}; }

hosted::Api ScriptedServer::Api() {
  hosted::Config config = {.endpoint = Endpoint(), .keys = {Secret(kKey)}};
  config.traits.title = "the provider";
  return hosted::Api(config);
}

std::string ScriptedServer::Streaming(std::string_view body, size_t cut) {
  const std::string head =
      "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
  std::string chunks;
  AppendChunk(body, chunks);
  if (cut < body.size()) return head + chunks.substr(0, chunks.find('\n') + 1 + cut);
  AppendLastChunk({}, chunks);
  return head + chunks;
}

Task<> ScriptedServer::AwaitClosed(size_t count) {
  while (closed_ < count) co_await changed_.Wait();
}

Task<> ScriptedServer::AcceptAll() {
  while (true) {
    UniqueFd client(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.valid()) {
      tasks_.Spawn(Answer(Pollable::Adopt(std::move(client))));
    } else {
      co_await listener_->Readable();
    }
  }
}

Task<> ScriptedServer::Answer(std::unique_ptr<Pollable> client) {
  const std::unique_ptr<MessageParser> request = MessageParser::For(MessageKind::kRequest);
  for (std::string unparsed; !request->done();) {
    const size_t taken = request->Put(unparsed).value();
    unparsed.erase(0, taken);
    if (taken > 0) continue;
    const std::string more = co_await ReceiveSome(*client);
    if (more.empty()) co_return;
    unparsed += more;
  }
  std::string reply = requests_.size() < replies_.size() ? replies_[requests_.size()] : "";
  requests_.push_back(request->head.target);
  if (reply.starts_with(kHandshake) && !request->head.fields.Values("Sec-WebSocket-Key").empty()) {
    reply.replace(0, kHandshake.size(), HandshakeFor(request->head));
  }

  // The head goes at once, since libcurl reads that.
  size_t piece = std::min(reply.find("\r\n\r\n"), reply.size()) + 1;
  for (Tape unsent(reply); !unsent.empty(); piece = pace_) {
    const std::string_view bytes = unsent.rest().substr(0, piece);
    const ssize_t count = send(client->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) break;
    unsent.Take(count < 0 ? 0 : count);
    if (count < 0) co_await client->Writable();
    co_await Yield();
  }
  shutdown(client->fd(), SHUT_WR);
  for (bool is_open = true; is_open;) is_open = !(co_await ReceiveSome(*client)).empty();
  ++closed_;
  changed_.NotifyAll();
}

}  // namespace sandboxd::fuzz
