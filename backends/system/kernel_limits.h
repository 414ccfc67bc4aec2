#ifndef BACKENDS_SYSTEM_KERNEL_LIMITS_H_
#define BACKENDS_SYSTEM_KERNEL_LIMITS_H_

#include <cstdint>

namespace sandboxd {

// The kernel refuses a higher limit on processes.
inline constexpr uint64_t kMostPids = 4'194'304;

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_KERNEL_LIMITS_H_
