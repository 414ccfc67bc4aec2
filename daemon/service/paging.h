// Page sizes, and the opaque tokens that stand for a position in a list.

#ifndef DAEMON_SERVICE_PAGING_H_
#define DAEMON_SERVICE_PAGING_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

inline uint32_t PageSize(uint32_t asked, uint32_t usual, uint32_t most) {
  return asked == 0 ? usual : std::min(asked, most);
}

// `list` says what the position is in, so that one list refuses the tokens of another.
std::string MakeToken(std::string_view list, std::string_view position);

// An empty token gives an empty position, or zero. Errors name `field`.
absl::StatusOr<std::string> ReadToken(std::string_view field, std::string_view list,
                                      std::string_view token);
absl::StatusOr<uint64_t> ReadNumberToken(std::string_view field, std::string_view list,
                                         std::string_view token);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_PAGING_H_
