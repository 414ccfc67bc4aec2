#include "daemon/operations/service_notifier.h"

#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <ctime>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr const char* kNotifyVariable = "NOTIFY_SOCKET";

// A line end in it would begin another assignment.
std::string StatusLine(std::string_view status) {
  constexpr size_t kMaxStatusBytes = 1024;
  return "STATUS=" + Printable(status.substr(0, kMaxStatusBytes));
}

}  // namespace

absl::StatusOr<ServiceNotifier> ServiceNotifier::FromEnvironment() {
  ServiceNotifier notifier;
  std::string& address = notifier.address_;
  if (const char* const value = std::getenv(kNotifyVariable)) address = value;
  unsetenv(kNotifyVariable);
  if (address.empty()) return notifier;
  if ((address[0] != '/' && address[0] != '@') || address.size() >= sizeof(sockaddr_un::sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat(kNotifyVariable, " is ", Quoted(address),
                                                   ", which is not the address of a Unix socket"));
  }
  if (address[0] == '@') address[0] = '\0';
  return notifier;
}

void ServiceNotifier::Ready(std::string_view status) const {
  Send("READY=1\n" + StatusLine(status));
}

void ServiceNotifier::SetStatus(std::string_view status) const { Send(StatusLine(status)); }

void ServiceNotifier::Reloading() const {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  Send(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=",
                    (now.tv_sec * 1'000'000) + (now.tv_nsec / 1000)));
}

void ServiceNotifier::Stopping() const { Send("STOPPING=1\n" + StatusLine("stopping")); }

void ServiceNotifier::Send(const std::string& message) const {
  if (address_.empty()) return;
  sockaddr_un to = {.sun_family = AF_UNIX};
  const socklen_t length =
      offsetof(sockaddr_un, sun_path) + address_.copy(to.sun_path, address_.size());
  const timeval patience = {.tv_sec = 2};  // For a queue that is full.
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!sender.valid() ||
      setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
      sendto(sender.get(), message.data(), message.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&to), length) < 0) {
    Log(LogLevel::kWarning, "the service manager cannot be notified",
        {{"error", std::generic_category().message(errno)}});
  }
}

}  // namespace sandboxd
