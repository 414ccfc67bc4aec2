#ifndef CLIENTS_CLI_REFUSALS_H_
#define CLIENTS_CLI_REFUSALS_H_

#include <cstdint>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {

// Gathers the egress that one sandbox is refused, to report it when the sandbox has ended.
class Refusals {
 public:
  // Returns once no refusal can be missed, or on an interrupt. Does nothing if the sandbox has no
  // egress.
  void Watch(const client::Client& client, const v1::Sandbox& sandbox,
             const std::stop_token& interrupted);

  // Waits a moment for the last events, and writes a few lines to stderr if there were refusals.
  // With `lives_on`, no event says that there are no more.
  void Report(bool lives_on = false);

 private:
  struct Kind {
    std::string line;
    uint64_t count = 0;
  };

  void Count(const v1::Event& event);

  // The thread's, until it is joined.
  std::vector<Kind> kinds_;
  uint64_t others_ = 0;
  bool unlisted_ = false;  // Whether something was refused only for want of a rule.
  absl::Status failure_;

  std::stop_source in_place_;
  std::stop_source done_;
  std::jthread thread_;
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_REFUSALS_H_
