#ifndef BACKENDS_GUEST_PROGRAM_ACCOUNT_H_
#define BACKENDS_GUEST_PROGRAM_ACCOUNT_H_

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "backends/system/result.h"

namespace sandboxd {

// A user of the sandbox.
struct Account {
  std::string name;  // The number, for one that /etc/passwd does not list.
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;
};

// Resolves "USER" or "USER:GROUP", each a name or a number, in the texts of /etc/passwd and
// /etc/group. A static program has no NSS to ask.
Result<Account> FindAccount(std::string_view user, std::string_view passwd, std::string_view group);

// The same, in the sandbox's own files as they are now.
Result<Account> FindAccount(std::string_view user);

// While it lives, the guest has the account's file permissions and no more, and makes files in its
// name. It must not live across a co_await, nor inside another.
class ActingAs {
 public:
  explicit ActingAs(const Account& account);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  bool switched_;
};

// Calls `work` while acting as `account`.
template <typename Work>
auto As(const Account& account, Work work) {
  const ActingAs acting(account);
  return work();
}

// Makes this process the account, for good. False, with errno set, on failure.
bool Become(const Account& account);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_ACCOUNT_H_
