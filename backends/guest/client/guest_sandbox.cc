#include "backends/guest/client/guest_sandbox.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "backends/guest/client/guest_files.h"
#include "backends/guest/client/guest_link.h"
#include "backends/guest/client/guest_network.h"
#include "backends/guest/client/guest_ports.h"
#include "backends/guest/client/guest_processes.h"
#include "backends/guest/client/remote_call.h"
#include "backends/system/no_network.h"
#include "backends/system/random.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

// A Placement's handle is "VERSION KEY BOOT_ID_IN_HEX".
constexpr std::string_view kHandleVersion = "1";

std::string HandleOf(std::string_view key, std::string_view boot_id) {
  return absl::StrCat(kHandleVersion, " ", key, " ", absl::BytesToHexString(boot_id));
}

class LinkedSandbox final : public GuestSandbox {
 public:
  LinkedSandbox(std::unique_ptr<Box> box, std::string key, std::string boot_id, Placement placement,
                GuestAge age, std::string setup = "")
      : box_(std::move(box)),
        link_(*box_, std::move(key), std::move(boot_id), std::move(setup), age),
        placement_(std::move(placement)) {}

  Task<absl::Status> Settle(std::string key) {
    constexpr size_t kMaxTextBytes = 4096;
    const absl::Status met = (co_await link_.Connect()).status();
    if (ReasonOf(met) == Reason::kSandboxEnded || ReasonOf(met) == Reason::kSandboxUnreachable) {
      co_return Error(Reason::kBackendFailed, "the guest did not start: ", met.message());
    }
    CO_RETURN_IF_ERROR(met);
    const GuestDescription& guest = link_.description();
    placement_.user = ToUtf8(guest.user.substr(0, kMaxTextBytes));
    placement_.working_directory = ToUtf8(guest.working_directory.substr(0, kMaxTextBytes));
    placement_.handle = HandleOf(key, guest.boot_id.substr(0, kMaxTextBytes));
    co_return absl::OkStatus();
  }

  GuestLink& link() override { return link_; }
  const Placement& placement() const override { return placement_; }
  Processes& processes() override { return processes_; }
  FileSystem& files() override { return files_; }
  Network& network() override {
    if (box_->HasOwnNetwork()) return network_;
    return no_network_;
  }
  // A box without a network of its own has the host's loopback.
  Ports* ports() override { return box_->HasOwnNetwork() ? &ports_ : nullptr; }

  Task<absl::StatusOr<Usage>> MeasureUsage() override {
    if (!box_->IsFrozen()) {
      CO_ASSIGN_OR_RETURN(const Usage reported, co_await CallGuest(link_, MeasureUsageCall()));
      if (reported.cpu_time.count() < 0) co_return link_.Distrust();
      last_reported_ = reported;
    }
    co_return co_await box_->MeasureUsage(last_reported_);
  }

  Task<absl::Status> AddEnvironment(Environment added) override {
    return CallGuest(link_, AddEnvironmentCall{std::move(added)});
  }

  void SetBackstop(std::chrono::nanoseconds remaining) override {
    backstop_.Cancel();
    backstop_.Spawn(Announce(std::chrono::steady_clock::now() + remaining));
  }

  Task<Ending> AwaitEnding() override {
    Ending evicted;
    const auto eviction = [&]() -> Task<> { evicted = co_await box_->AwaitEviction(); };
    const std::optional<Ending> ended = co_await Until(eviction(), link_.AwaitEnding());
    co_return ended.value_or(evicted);
  }

 private:
  // A guest that is out of reach is told once it is back.
  Task<> Announce(std::chrono::steady_clock::time_point backstop) {
    while (true) {
      absl::Status told = (co_await link_.Connect()).status();
      if (told.ok()) {
        told =
            co_await CallGuest(link_, SetBackstopCall{backstop - std::chrono::steady_clock::now()});
      }
      if (ReasonOf(told) != Reason::kSandboxUnreachable) co_return;
    }
  }

  std::unique_ptr<Box> box_;
  GuestLink link_;
  Placement placement_;
  Usage last_reported_;
  GuestProcesses processes_{link_};
  GuestFiles files_{link_};
  GuestNetwork network_{link_, *box_};
  NoNetwork no_network_;
  GuestPorts ports_{link_};
  TaskGroup backstop_;
};

Task<absl::StatusOr<std::unique_ptr<GuestSandbox>>> Meet(std::unique_ptr<Box> box, std::string key,
                                                         std::string native_id, std::string setup) {
  auto sandbox = std::make_unique<LinkedSandbox>(std::move(box), key, "",
                                                 Placement{.native_id = std::move(native_id)},
                                                 GuestAge::kNew, std::move(setup));
  CO_RETURN_IF_ERROR(co_await sandbox->Settle(std::move(key)));
  co_return sandbox;
}

}  // namespace

GuestConfig NewGuestConfig(const SandboxSpec& spec, std::chrono::nanoseconds backstop) {
  return {
      .key = RandomHex(kGuestKeyBytes),
      .backstop = backstop,
      .max_commands = spec.max_commands,
      .user = spec.user,
      .working_directory = spec.working_directory,
      .environment = spec.environment,
  };
}

Task<absl::StatusOr<std::unique_ptr<GuestSandbox>>> MeetGuest(std::unique_ptr<Box> box,
                                                              std::string key,
                                                              std::string native_id) {
  return Meet(std::move(box), std::move(key), std::move(native_id), "");
}

std::unique_ptr<GuestSandbox> ExpectGuest(std::unique_ptr<Box> box, const GuestConfig& config,
                                          Placement placement) {
  placement.handle = HandleOf(config.key, config.boot_id);
  return std::make_unique<LinkedSandbox>(std::move(box), config.key, config.boot_id,
                                         std::move(placement), GuestAge::kNew);
}

Task<absl::StatusOr<std::unique_ptr<GuestSandbox>>> ConfigureGuest(std::unique_ptr<Box> box,
                                                                   GuestConfig config,
                                                                   std::string native_id) {
  std::string setup = SetupOf(config);
  return Meet(std::move(box), std::move(config.key), std::move(native_id), std::move(setup));
}

absl::StatusOr<std::unique_ptr<GuestSandbox>> RejoinGuest(std::unique_ptr<Box> box,
                                                          Placement placement) {
  const std::vector<std::string> parts = absl::StrSplit(placement.handle, ' ');
  std::string boot_id;
  if (parts.size() != 3 || parts[0] != kHandleVersion ||
      !absl::HexStringToBytes(parts[2], &boot_id)) {
    return Error(Reason::kBackendFailed, "the stored record of its guest is damaged");
  }
  return std::make_unique<LinkedSandbox>(std::move(box), parts[1], std::move(boot_id),
                                         std::move(placement), GuestAge::kInherited);
}

}  // namespace sandboxd
