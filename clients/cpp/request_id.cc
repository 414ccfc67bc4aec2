#include "clients/cpp/request_id.h"

#include <sys/random.h>

#include <string_view>

#include "absl/log/check.h"

namespace sandboxd::client {

std::string NewRequestId() {
  constexpr std::string_view kDigits = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string id(20, '\0');
  // From the kernel each time, so that a forked process does not repeat its parent's ids.
  PCHECK(getentropy(id.data(), id.size()) == 0);
  for (char& c : id) c = kDigits[static_cast<unsigned char>(c) % kDigits.size()];
  return id;
}

}  // namespace sandboxd::client
