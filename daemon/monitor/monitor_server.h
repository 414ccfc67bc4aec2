#ifndef DAEMON_MONITOR_MONITOR_SERVER_H_
#define DAEMON_MONITOR_MONITOR_SERVER_H_

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/async/task_group.h"
#include "base/unique_fd.h"
#include "daemon/auth/listen_address.h"
#include "daemon/service/transport/tcp_listener.h"

namespace sandboxd {

struct MonitorPage {
  int status = 200;
  std::string body;
  std::string_view content_type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD over plain HTTP, once for each connection. So that others cannot fail a
// probe, a silent connection is left with the kernel, and when there are too many, the oldest of
// the peer that has most makes way.
class MonitorServer {
 public:
  using Pages = std::function<MonitorPage(std::string_view path)>;

  explicit MonitorServer(Pages pages) : pages_(std::move(pages)) {}

  absl::Status Listen(const TcpAddress& address);

 private:
  struct Client {
    std::string peer;
    TaskGroup task;
  };

  void MakeRoom();
  Task<> Accept(Pollable* listener);
  Task<> Serve(UniqueFd socket);

  const Pages pages_;
  std::vector<TcpListener> listeners_;
  std::list<Client> clients_;  // Oldest first.
  TaskGroup acceptors_;
};

}  // namespace sandboxd

#endif  // DAEMON_MONITOR_MONITOR_SERVER_H_
