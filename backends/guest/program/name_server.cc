#include "backends/guest/program/name_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "backends/guest/program/loopback.h"
#include "backends/guest/protocol/socket_channel.h"

namespace sandboxd {
namespace {

// The header and the longest question fit.
constexpr size_t kDatagramBytes = 512;
constexpr size_t kMaxClients = 64;
constexpr std::chrono::seconds kClientPatience{10};

}  // namespace

Result<std::unique_ptr<NameServer>> NameServer::Start(AddressSource address_of) {
  std::unique_ptr<NameServer> self(new NameServer);
  self->address_of_ = std::move(address_of);
  ASSIGN_OR_RETURN(self->udp_, BindUdp(INADDR_LOOPBACK, kPort));
  ASSIGN_OR_RETURN(self->tcp_, ListenOnTcp(INADDR_LOOPBACK, kPort, Sharing::kNone));
  // Room for the lookups of a few thousand threads at once. The kernel may grant less.
  const int buffer_bytes = 1 << 20;
  setsockopt(self->udp_->fd(), SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof(buffer_bytes));
  self->tasks_.Spawn(self->ServeDatagrams());
  self->tasks_.Spawn(self->AcceptClients());
  return self;
}

Task<> NameServer::ServeDatagrams() {
  std::array<char, kDatagramBytes> query{};
  while (true) {
    co_await udp_->Readable();
    sockaddr_in sender = {};
    socklen_t length = sizeof(sender);
    auto* const peer = reinterpret_cast<sockaddr*>(&sender);
    const ssize_t count = recvfrom(udp_->fd(), query.data(), query.size(), 0, peer, &length);
    if (count < 0) continue;
    const std::optional<std::string> answer =
        AnswerDnsQuery({query.data(), static_cast<size_t>(count)}, address_of_);
    if (answer) sendto(udp_->fd(), answer->data(), answer->size(), 0, peer, length);
  }
}

Task<> NameServer::AcceptClients() {
  while (true) {
    std::unique_ptr<Channel> client = co_await NextSocketChannel(*tcp_);
    if (client && clients_ < kMaxClients) tasks_.Spawn(ServeClient(std::move(client)));
  }
}

Task<> NameServer::ServeClient(std::unique_ptr<Channel> client) {
  ++clients_;
  std::optional<bool> served = true;
  while (served == true) served = co_await WithTimeout(kClientPatience, ServeQuery(*client));
  --clients_;
}

Task<bool> NameServer::ServeQuery(Channel& client) const {
  std::array<char, 2> prefix{};
  if (!co_await ReadExactly(client, prefix)) co_return false;
  std::string query(
      (static_cast<unsigned char>(prefix[0]) * 256U) + static_cast<unsigned char>(prefix[1]), '\0');
  if (!co_await ReadExactly(client, query)) co_return false;
  const std::optional<std::string> answer = AnswerDnsQuery(query, address_of_);
  if (!answer) co_return false;
  prefix = {static_cast<char>(answer->size() / 256), static_cast<char>(answer->size() % 256)};
  const std::array<std::string_view, 2> pieces = {{{prefix.data(), prefix.size()}, *answer}};
  co_return co_await client.Write(pieces);
}

}  // namespace sandboxd
