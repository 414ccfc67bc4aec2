#include "daemon/monitor/monitor_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "base/status_macros.h"
#include "daemon/egress/dial/tcp_stream.h"
#include "daemon/egress/http/message.h"
#include "daemon/egress/http/message_reader.h"
#include "daemon/egress/http/request_target.h"
#include "daemon/egress/streams/buffered_stream.h"
#include "daemon/service/transport/accept.h"
#include "daemon/service/transport/peers.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxMonitorClients = 64;
constexpr std::chrono::seconds kTimeForMonitorClient{30};

std::string ResponseWith(const MonitorPage& page, bool with_body) {
  Head head = {.status = page.status, .keep_alive = false, .length = page.body.size()};
  head.fields.Set("Content-Type", page.content_type);
  head.fields.Set("Allow", "GET, HEAD");
  head.fields.Set("Connection", "close");
  return Serialize(head) + (with_body ? page.body : "");
}

Task<> AnswerOnce(BufferedStream& client, const MonitorServer::Pages& pages) {
  MessageReader reader(client, MessageKind::kRequest);
  const absl::StatusOr<Head> request = co_await reader.ReadHead();
  const bool is_head = request.ok() && request->method == "HEAD";
  MonitorPage page;
  if (!request.ok()) {
    page = {400, "this port speaks plain HTTP/1.1\n"};
  } else if (!is_head && request->method != "GET") {
    page = {405, "only GET and HEAD are served\n"};
  } else {
    page = pages(PathOf(request->target));
  }
  std::string response = ResponseWith(page, !is_head);
  if (!(co_await client.Write(std::move(response))).ok()) co_return;
  co_await client.Linger("");
}

}  // namespace

absl::Status MonitorServer::Listen(const TcpAddress& address) {
  ASSIGN_OR_RETURN(listeners_, ListenOnTcp({address}, "metrics.listen"));
  for (const TcpListener& listener : listeners_) {
    const int seconds = kTimeForMonitorClient.count();
    setsockopt(listener.socket->fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof(seconds));
    acceptors_.Spawn(Accept(listener.socket.get()));
    Log(LogLevel::kInfo, "serving metrics", {{"listen", listener.address.ToString()}});
  }
  return absl::OkStatus();
}

void MonitorServer::MakeRoom() {
  clients_.remove_if([](const Client& client) { return client.task.empty(); });
  if (clients_.size() < kMaxMonitorClients) return;
  std::map<std::string, size_t> counts;
  for (const Client& client : clients_) ++counts[client.peer];
  clients_.erase(std::ranges::max_element(
      clients_, {}, [&](const Client& client) { return counts[client.peer]; }));
}

Task<> MonitorServer::Accept(Pollable* listener) {
  while (true) {
    UniqueFd socket = co_await AcceptFrom(*listener);
    MakeRoom();
    Client& client = clients_.emplace_back();
    client.peer = NetworkPeerOf(socket.get()).value_or("");
    client.task.Spawn(Serve(std::move(socket)));
    co_await Yield();
  }
}

Task<> MonitorServer::Serve(UniqueFd socket) {
  absl::StatusOr<std::unique_ptr<ByteStream>> adopted = AdoptTcpSocket(std::move(socket));
  if (!adopted.ok()) co_return;
  BufferedStream client(*std::move(adopted));
  co_await WithTimeout(kTimeForMonitorClient, AnswerOnce(client, pages_));
}

}  // namespace sandboxd
