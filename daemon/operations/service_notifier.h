#ifndef DAEMON_OPERATIONS_SERVICE_NOTIFIER_H_
#define DAEMON_OPERATIONS_SERVICE_NOTIFIER_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// Tells systemd what the daemon is doing, by the protocol of sd_notify(3). A message that cannot be
// sent is logged.
class ServiceNotifier {
 public:
  // Takes NOTIFY_SOCKET out of the environment, so call it before there is another thread.
  static absl::StatusOr<ServiceNotifier> FromEnvironment();

  // It tells nobody.
  ServiceNotifier() = default;

  // `status` is what `systemctl status` shows.
  void Ready(std::string_view status) const;
  void SetStatus(std::string_view status) const;
  // Ready must follow, also if the reload fails.
  void Reloading() const;
  void Stopping() const;

 private:
  void Send(const std::string& message) const;

  std::string address_;  // As in sockaddr_un.
};

}  // namespace sandboxd

#endif  // DAEMON_OPERATIONS_SERVICE_NOTIFIER_H_
