#include "backends/guest/program/web_socket_listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "backends/guest/program/web_socket_channel.h"
#include "backends/guest/protocol/socket_channel.h"
#include "backends/system/kernel_text.h"
#include "base/async/task_group.h"
#include "boost/beast/http/empty_body.hpp"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/websocket/detail/hybi13.hpp"

namespace sandboxd {
namespace {

Result<UniqueFd> ListenOnEveryAddress(uint16_t port) {
  constexpr int kKind = SOCK_STREAM | SOCK_CLOEXEC;
  const sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
  const int dual = socket(AF_INET6, kKind, 0);
  UniqueFd listener(dual >= 0 ? dual : socket(AF_INET, kKind, 0));
  RETURN_IF_ERROR(Checked(listener.get(), "make a socket"));
  constexpr int kOff = 0;
  constexpr int kOn = 1;
  setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &kOff, sizeof(kOff));
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof(kOn));
  setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
  const auto* const address = dual >= 0 ? reinterpret_cast<const sockaddr*>(&ipv6)
                                        : reinterpret_cast<const sockaddr*>(&ipv4);
  // The listener of a dial that failed may still be there.
  for (int tries = 1000; bind(listener.get(), address, dual >= 0 ? sizeof(ipv6) : sizeof(ipv4)) < 0;
       usleep(20'000)) {
    if (errno != EADDRINUSE || --tries == 0) {
      return SystemFailure(errno, "listen on port", std::to_string(port));
    }
  }
  RETURN_IF_ERROR(Checked(listen(listener.get(), 16), "listen"));
  return listener;
}

struct UpgradeRequest {
  std::string target;
  std::string key;  // Empty if it is no request for a WebSocket.
};

// A client sends nothing more until it has the answer.
Task<UpgradeRequest> ReadUpgradeRequest(Channel& client) {
  namespace http = boost::beast::http;
  http::request_parser<http::empty_body> parser;
  parser.header_limit(64U << 10U);
  std::string unparsed;
  std::array<char, 4096> piece{};
  while (!parser.is_header_done()) {
    const size_t count = co_await client.Read(piece);
    unparsed.append(piece.data(), count);
    boost::beast::error_code error;
    unparsed.erase(0, parser.put(boost::asio::buffer(unparsed), error));
    if (count == 0 || (error && error != http::error::need_more)) co_return UpgradeRequest();
  }
  UpgradeRequest request;
  request.target = parser.get().target();
  request.key = parser.get()["Sec-WebSocket-Key"];
  co_return request;
}

std::string AnswerTo(const UpgradeRequest& request) {
  namespace beast = boost::beast::websocket::detail;
  beast::sec_ws_accept_type proof;
  beast::make_sec_ws_accept(proof, request.key);
  return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
         "Sec-WebSocket-Accept: " +
         std::string(proof.data(), proof.size()) + "\r\n\r\n";
}

// Null if the request was meant for another listener.
Task<std::unique_ptr<Channel>> AwaitUpgrade(Pollable& listener, std::string_view word) {
  constexpr size_t kKeyBytes = 24;
  while (true) {
    std::unique_ptr<Channel> client = co_await NextSocketChannel(listener);
    if (!client) continue;
    const std::optional<UpgradeRequest> request =
        co_await WithTimeout(std::chrono::seconds(5), ReadUpgradeRequest(*client));
    if (!request || request->key.size() != kKeyBytes) continue;
    if (!request->target.ends_with(word)) co_return nullptr;
    const std::string answer = AnswerTo(*request);
    const std::string_view piece = answer;
    const bool sent = co_await client->Write(std::span(&piece, 1));
    if (sent) co_return MakeWebSocketChannel(std::move(client));
  }
}

}  // namespace

Result<std::unique_ptr<Channel>> AcceptWebSocket(std::string_view port, std::string_view word) {
  const uint64_t number = ParseNumber(port).value_or(0);
  if (number == 0 || number > UINT16_MAX) return SystemFailure(EINVAL, "listen on port", port);
  ASSIGN_OR_RETURN(UniqueFd listening, ListenOnEveryAddress(static_cast<uint16_t>(number)));
  const std::unique_ptr<Pollable> listener = Pollable::Adopt(std::move(listening));
  if (!listener) return SystemFailure("poll the listening socket");
  std::optional<std::unique_ptr<Channel>> channel =
      RunLoopUntilDone(WithTimeout(std::chrono::minutes(1), AwaitUpgrade(*listener, word)));
  if (!channel || !*channel) return Failure{.message = "no WebSocket came for this relay"};
  return *std::move(channel);
}

}  // namespace sandboxd
