#ifndef BACKENDS_GUEST_PROGRAM_NETWORK_CALLS_H_
#define BACKENDS_GUEST_PROGRAM_NETWORK_CALLS_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "backends/guest/program/defaults.h"
#include "backends/guest/program/name_listeners.h"
#include "backends/guest/program/name_server.h"
#include "backends/guest/program/name_table.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// Serves the calls on the network. It holds no socket until that is opened.
class NetworkCalls {
 public:
  NetworkCalls(std::string trust_directory, Defaults& defaults);

  Task<Result<>> Serve(OpenNetworkCall call);
  Task<Result<>> Serve(CloseNetworkCall call);
  Task<Result<>> Serve(CarryConnectionCall call, CallStream& stream);
  Task<Result<std::string>> Serve(NameBehindCall call) const;

  // Whether the guest itself listens on this TCP port of 127.0.0.1.
  bool Holds(uint16_t port) const;

 private:
  struct Waiting {
    ConnectionTarget target;
    std::unique_ptr<Pollable> socket;
    std::chrono::steady_clock::time_point deadline;
  };

  // Does nothing if they are running.
  Result<> StartServers(bool proxy_only);
  uint32_t Resolve(const std::string& name);
  Task<> AcceptProxyClients(std::unique_ptr<Pollable> listener);
  void Enqueue(ConnectionTarget target, std::unique_ptr<Pollable> socket);
  Task<> ResetOverdue();

  std::string trust_directory_;
  Defaults& defaults_;

  std::list<Waiting> waiting_;  // Oldest first.
  Condition arrived_;

  NameTable names_;
  NameListeners listeners_;
  std::unique_ptr<NameServer> name_server_;
  TaskGroup proxy_;
  TaskGroup tidying_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_NETWORK_CALLS_H_
