#ifndef BACKENDS_GUEST_PROGRAM_NAME_SERVER_H_
#define BACKENDS_GUEST_PROGRAM_NAME_SERVER_H_

#include <cstddef>
#include <memory>

#include "backends/guest/program/dns_message.h"
#include "backends/system/result.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/channel.h"

namespace sandboxd {

// Answers DNS on 127.0.0.1, over UDP and TCP, for as long as it lives. It asks nobody else.
class NameServer {
 public:
  static constexpr uint16_t kPort = 53;

  static Result<std::unique_ptr<NameServer>> Start(AddressSource address_of);

 private:
  NameServer() = default;

  Task<> ServeDatagrams();
  Task<> AcceptClients();
  Task<> ServeClient(std::unique_ptr<Channel> client);
  // False if the client should be dropped.
  Task<bool> ServeQuery(Channel& client) const;

  AddressSource address_of_;
  std::unique_ptr<Pollable> udp_;
  std::unique_ptr<Pollable> tcp_;
  size_t clients_ = 0;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_NAME_SERVER_H_
