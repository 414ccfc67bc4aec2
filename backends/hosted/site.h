#ifndef BACKENDS_HOSTED_SITE_H_
#define BACKENDS_HOSTED_SITE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backends/hosted/config.h"
#include "backends/hosted/provider.h"
#include "base/async/condition.h"
#include "base/async/task.h"

namespace sandboxd::hosted {

// Holds the guest, its certificates and staged files. Unlike /tmp, workloads leave it alone.
inline constexpr const char* kGuestFolder = "/var/tmp/.sandboxd";

// The guest's clock may run on, so it would wake past its backstop, and exit.
inline constexpr std::chrono::years kBackstopWhilePaused{10};

// What the parts of one sandbox share.
struct Site {
  Site(const Config& config, std::string id, std::unique_ptr<Machine> machine)
      : config(config), id(std::move(id)), machine(std::move(machine)) {}

  Task<> AwaitThaw() {
    while (frozen) co_await changed.Wait();
  }

  Task<> AwaitAdmission() {
    while (frozen || bars_commands) co_await changed.Wait();
  }

  // When the provider ends it, whatever its lease says.
  std::optional<std::chrono::system_clock::time_point> life_limit() const {
    return deadline ? deadline : machine->latest_expiry();
  }

  const Config& config;
  const std::string id;  // The daemon's.
  const std::unique_ptr<Machine> machine;
  std::optional<std::chrono::system_clock::time_point> deadline;  // With Expiry::kFixed.

  bool may_be_paused = false;  // A pause was asked for, and has not been undone.
  bool frozen = false;         // The provider is pausing it, or has. Nothing may be sent to it.
  uint64_t freezes = 0;        // Each closes the channel.
  bool bars_commands = false;  // Its guest is about to be replaced, or is not yet set up.
  Condition changed;           // Follows these three, and a channel's failure.
  int command_calls = 0;       // Those that have been admitted, and start or follow a command.
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_SITE_H_
