#ifndef BACKENDS_SYSTEM_RANDOM_H_
#define BACKENDS_SYSTEM_RANDOM_H_

#include <sys/random.h>

#include <cstddef>
#include <cstdlib>
#include <string>

namespace sandboxd {

// `length` unpredictable hexadecimal digits, at most 256.
inline std::string RandomHex(size_t length) {
  std::string digits(length, '\0');
  // Up to 256 bytes always arrive whole.
  if (getrandom(digits.data(), length, 0) != static_cast<ssize_t>(length)) std::abort();
  for (char& digit : digits) digit = "0123456789abcdef"[static_cast<unsigned char>(digit) % 16];
  return digits;
}

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_RANDOM_H_
