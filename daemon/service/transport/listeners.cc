#include "daemon/service/transport/listeners.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "daemon/service/transport/tls_files.h"

namespace sandboxd {
namespace {

// Root can open any socket.
bool NamesAnotherUser(const CallerEntry& entry) {
  return entry.gid || (entry.uid && *entry.uid != 0 && *entry.uid != geteuid());
}

}  // namespace

bool Listeners::ServesOtherUsers(const AuthSettings& settings) {
  return !settings.sockets.empty() && std::ranges::any_of(settings.callers, NamesAnotherUser);
}

absl::StatusOr<Listeners> Listeners::Open(const AuthSettings& settings) {
  Listeners made = {.serves_other_users = ServesOtherUsers(settings),
                    .limits = settings.connections};
  if (!settings.tcp.empty()) {
    made.tls = settings.tls;
    RETURN_IF_ERROR(ReadTlsFiles(*made.tls));
  }
  const auto reach =
      made.serves_other_users ? UnixListener::Reach::kEveryUser : UnixListener::Reach::kOwnUser;
  std::vector<std::string> names;
  for (const std::filesystem::path& path : settings.sockets) {
    ASSIGN_OR_RETURN(made.local.emplace_back(), UnixListener::Listen(path, reach));
    names.push_back("unix:" + path.native());
  }
  ASSIGN_OR_RETURN(made.tcp, ListenOnTcp(settings.tcp));
  for (const TcpListener& listener : made.tcp) names.push_back(listener.address.ToString());
  made.description = absl::StrJoin(names, ", ");
  return made;
}

}  // namespace sandboxd
