#include "integration_tests/harness/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <utility>

namespace sandboxd::test {
namespace {

constexpr const char* kSocketName = "relay.sock";

// A socket on which `attach`, which is bind or connect, has succeeded; or none.
UniqueFd UnixSocket(const std::filesystem::path& path,
                    int (*attach)(int, const sockaddr*, socklen_t)) {
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.string().copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) fd.Reset();
  return fd;
}

bool Forward(int from, int to) {
  std::array<char, 65536> buffer{};
  const ssize_t size = recv(from, buffer.data(), buffer.size(), 0);
  return size > 0 && send(to, buffer.data(), size, MSG_NOSIGNAL) == size;
}

void HangUp(int client, int server) {
  shutdown(client, SHUT_RDWR);
  shutdown(server, SHUT_RDWR);
}

}  // namespace

Relay::Relay(std::filesystem::path target, std::optional<std::chrono::milliseconds> idle_limit)
    : target_(std::move(target)),
      idle_limit_(idle_limit),
      listener_(UnixSocket(folder_.path() / kSocketName, bind)) {
  EXPECT_EQ(listen(listener_.get(), SOMAXCONN), 0);
  acceptor_ = std::thread([this] { Accept(); });
}

Relay::~Relay() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  Cut();
}

std::string Relay::address() const { return "unix:" + (folder_.path() / kSocketName).string(); }

void Relay::Cut() {
  const std::scoped_lock lock(mutex_);
  for (const Flow& flow : flows_) HangUp(flow.client.get(), flow.server.get());
  flows_.clear();
}

void Relay::Accept() {
  while (true) {
    UniqueFd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client.valid()) return;
    ++accepted_;
    UniqueFd server = UnixSocket(target_, connect);
    if (!server.valid()) continue;
    const std::scoped_lock lock(mutex_);
    std::jthread pump(&Relay::Pump, this, client.get(), server.get());
    flows_.push_back({std::move(client), std::move(server), std::move(pump)});
  }
}

void Relay::Pump(int client, int server) const {
  std::array<pollfd, 2> ends = {
      {{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}}};
  const int timeout = idle_limit_ ? static_cast<int>(idle_limit_->count()) : -1;
  while (poll(ends.data(), ends.size(), timeout) > 0) {
    if (ends[0].revents != 0 && !Forward(client, server)) break;
    if (ends[1].revents != 0 && !Forward(server, client)) break;
  }
  HangUp(client, server);
}

}  // namespace sandboxd::test
