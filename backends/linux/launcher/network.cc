#include "backends/linux/launcher/network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <string>

#include "backends/system/files.h"

namespace sandboxd {
namespace {

// A message of one byte, with room for one descriptor.
struct Parcel {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
};

Result<> RaiseLoopback() {
  const UniqueFd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request = {};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return Checked(ioctl(control.get(), SIOCSIFFLAGS, &request), "bring up the loopback");
}

}  // namespace

Result<> MakeNetwork(pid_t first_process, int socket) {
  ASSIGN_OR_RETURN(
      const UniqueFd users,
      OpenAt(AT_FDCWD, "/proc/" + std::to_string(first_process) + "/ns/user", O_RDONLY));
  RETURN_IF_ERROR(Checked(setns(users.get(), CLONE_NEWUSER), "enter the user namespace"));
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWNET), "make a network namespace"));
  RETURN_IF_ERROR(RaiseLoopback());
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
  ASSIGN_OR_RETURN(const UniqueFd network, OpenAt(AT_FDCWD, "/proc/self/ns/net", O_RDONLY));

  Parcel parcel;
  cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int fd = network.get();
  std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  return Checked(sendmsg(socket, &parcel.message, MSG_NOSIGNAL), "hand over the network");
}

Result<> JoinNetwork(int socket) {
  Parcel parcel;
  if (recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC) != 1 ||
      CMSG_FIRSTHDR(&parcel.message) == nullptr) {
    return Failure{.message = "the sandbox got no network"};
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof(fd));
  const UniqueFd network(fd);
  return Checked(setns(network.get(), CLONE_NEWNET), "join the network namespace");
}

}  // namespace sandboxd
