#include "backends/linux/launcher/network.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "backends/system/descriptor_passing.h"
#include "backends/system/files.h"

namespace sandboxd {
namespace {

constexpr uint32_t kLoopbackIndex = 1;

// `request` heads a netlink message.
Result<> Submit(int netlink, const nlmsghdr& request, const char* action, const char* subject) {
  RETURN_IF_ERROR(Checked(send(netlink, &request, request.nlmsg_len, 0), action, subject));
  // The kernel has dealt with it by now, and answers only to refuse.
  struct {
    nlmsghdr header;
    nlmsgerr refusal;
  } answer = {};
  if (recv(netlink, &answer, sizeof(answer), MSG_DONTWAIT) < 0) return Ok();
  return SystemFailure(-answer.refusal.error, action, subject);
}

// Lets TCP hand over more than 64 KiB at a time, which makes a large download cheaper.
Result<> AllowLargePackets(int netlink) {
  constexpr uint16_t kGsoIpv4MaxSize = 63;  // IFLA_GSO_IPV4_MAX_SIZE, from Linux 6.3.
  const struct {
    nlmsghdr header = {sizeof(*this), RTM_SETLINK, NLM_F_REQUEST};
    ifinfomsg subject = {.ifi_index = kLoopbackIndex};
    rtattr attribute = {RTA_LENGTH(sizeof(uint32_t)), kGsoIpv4MaxSize};
    uint32_t bytes = 500U << 10U;
  } request;
  return Submit(netlink, request.header, "allow large packets on", "the loopback");
}

Result<> RaiseLoopback() {
  const UniqueFd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request = {};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return Checked(ioctl(control.get(), SIOCSIFFLAGS, &request), "bring up the loopback");
}

Result<> AddToLoopback(int netlink, uint8_t family, const char* address, uint8_t prefix_bits) {
  struct Request {
    nlmsghdr header;
    ifaddrmsg subject;
    rtattr attribute;
    in6_addr address;
  };
  const size_t bytes = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  Request request = {.header = {static_cast<uint32_t>(offsetof(Request, address) + bytes),
                                RTM_NEWADDR, NLM_F_REQUEST | NLM_F_CREATE},
                     .subject = {family, prefix_bits, IFA_F_NODAD, RT_SCOPE_HOST, kLoopbackIndex},
                     .attribute = {static_cast<uint16_t>(RTA_LENGTH(bytes)), IFA_LOCAL}};
  inet_pton(family, address, &request.address);
  return Submit(netlink, request.header, "add", address);
}

// With AI_ADDRCONFIG, glibc looks up no address of a family in which the machine has only 127.0.0.1
// or ::1. It is more lenient while that holds for both, so both get a second address.
Result<> AddSecondAddresses(int netlink) {
  // The host may have no IPv6.
  static_cast<void>(AddToLoopback(netlink, AF_INET6, "fe80::1", 128));
  return AddToLoopback(netlink, AF_INET, "127.0.1.1", 8);
}

}  // namespace

Result<> MakeNetwork(pid_t first_process, int socket) {
  ASSIGN_OR_RETURN(
      const UniqueFd users,
      OpenAt(AT_FDCWD, "/proc/" + std::to_string(first_process) + "/ns/user", O_RDONLY));
  RETURN_IF_ERROR(Checked(setns(users.get(), CLONE_NEWUSER), "enter the user namespace"));
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWNET), "make a network namespace"));
  const UniqueFd netlink(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  static_cast<void>(AllowLargePackets(netlink.get()));  // Only for speed.
  RETURN_IF_ERROR(RaiseLoopback());
  RETURN_IF_ERROR(AddSecondAddresses(netlink.get()));
  ASSIGN_OR_RETURN(const UniqueFd network, OpenAt(AT_FDCWD, "/proc/self/ns/net", O_RDONLY));
  return SendDescriptors(socket, {{0, network.get()}});
}

Result<> JoinNetwork(int socket) {
  ASSIGN_OR_RETURN(const auto received, ReceiveDescriptors(socket));
  if (received.empty()) return Failure{.message = "the sandbox got no network"};
  return Checked(setns(received.at(0).get(), CLONE_NEWNET), "join the network namespace");
}

}  // namespace sandboxd
