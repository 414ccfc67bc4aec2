#ifndef INTEGRATION_TESTS_HARNESS_RELAY_H_
#define INTEGRATION_TESTS_HARNESS_RELAY_H_

#include <atomic>
#include <chrono>
#include <filesystem>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/unique_fd.h"
#include "integration_tests/harness/environment.h"

namespace sandboxd::test {

// An unreliable network between clients and a daemon's Unix socket.
class Relay {
 public:
  // With `idle_limit`, a flow that carries nothing for that long is dropped.
  explicit Relay(std::filesystem::path target,
                 std::optional<std::chrono::milliseconds> idle_limit = std::nullopt);
  ~Relay();

  // For clients: "unix:PATH".
  std::string address() const;

  // Cuts every flow. New ones are still accepted.
  void Cut();

  // How many flows it has accepted.
  int accepted() const { return accepted_; }

 private:
  struct Flow {
    UniqueFd client;
    UniqueFd server;
    std::jthread pump;
  };

  void Accept();
  void Pump(int client, int server) const;

  const std::filesystem::path target_;
  const std::optional<std::chrono::milliseconds> idle_limit_;
  TempDir folder_;
  UniqueFd listener_;
  std::atomic<int> accepted_ = 0;
  std::mutex mutex_;
  std::list<Flow> flows_;
  std::thread acceptor_;
};

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_RELAY_H_
