#include "backends/guest/program/dial_opening.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/guest/protocol/calls.h"

namespace sandboxd {
namespace {

static_assert(kSetupMagic.size() == kDialMagic.size());

// Empty if the channel closes first.
Task<std::string> ReadBytes(Channel& channel, size_t size) {
  std::string bytes(size, '\0');
  if (!co_await ReadExactly(channel, bytes)) bytes.clear();
  co_return bytes;
}

// Zero for a length that is missing or too great.
Task<size_t> ReadSetupLength(Channel& channel) {
  const uint32_t length =
      Decode<uint32_t>(co_await ReadBytes(channel, sizeof(uint32_t))).value_or(0);
  co_return length <= kMaxSetupBytes ? length : 0;
}

// Keeps none of it, since anyone in the sandbox may have sent it.
Task<bool> SkipSetup(Channel& channel) {
  size_t left = co_await ReadSetupLength(channel);
  if (left == 0) co_return false;
  while (left > 0) {
    const std::string piece = co_await ReadBytes(channel, std::min<size_t>(left, 16384));
    if (piece.empty()) co_return false;
    left -= piece.size();
  }
  co_return true;
}

}  // namespace

Task<Setup> ReadSetup(Channel& channel) {
  const std::string magic = co_await ReadBytes(channel, kSetupMagic.size());
  Setup setup = {.is_redial = magic == kDialMagic};
  if (magic != kSetupMagic) co_return setup;
  const size_t length = co_await ReadSetupLength(channel);
  setup.config = Decode<GuestConfig>(co_await ReadBytes(channel, length));
  if (setup.config && setup.config->key.size() != kGuestKeyBytes) setup.config.reset();
  co_return setup;
}

Task<bool> Proves(Channel& channel, const std::string& key) {
  std::string magic = co_await ReadBytes(channel, kDialMagic.size());
  if (magic == kSetupMagic) {
    if (!co_await SkipSetup(channel)) co_return false;
    magic = co_await ReadBytes(channel, kDialMagic.size());
  }
  if (magic != kDialMagic) co_return false;
  const std::string offered = co_await ReadBytes(channel, key.size());
  if (offered.empty()) co_return false;
  // In constant time.
  unsigned difference = 0;
  for (size_t i = 0; i < key.size(); ++i)
    difference |= static_cast<unsigned char>(key[i] ^ offered[i]);
  co_return difference == 0;
}

}  // namespace sandboxd
