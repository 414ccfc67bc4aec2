#ifndef DAEMON_CORE_CHANNEL_H_
#define DAEMON_CORE_CHANNEL_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "base/async/task.h"

namespace sandboxd {

// An exact, ordered byte stream between the daemon and a guest. One read and one write may be in
// progress at a time. Destroying it closes it. Needs only the C++ library: the guest uses it too.
class Channel {
 public:
  virtual ~Channel() = default;

  // Returns how many bytes it put in `buffer`. Zero means that the channel has closed.
  virtual Task<size_t> Read(std::span<char> buffer) = 0;

  // Writes all of `pieces`, in order. False means that the channel has closed.
  virtual Task<bool> Write(std::span<const std::string_view> pieces) = 0;
};

// Fills `wanted`. False if the channel closes first.
inline Task<bool> ReadExactly(Channel& channel, std::span<char> wanted) {
  while (!wanted.empty()) {
    const size_t count = co_await channel.Read(wanted);
    if (count == 0) co_return false;
    wanted = wanted.subspan(count);
  }
  co_return true;
}

}  // namespace sandboxd

#endif  // DAEMON_CORE_CHANNEL_H_
