#ifndef BACKENDS_LINUX_SECCOMP_FILTER_H_
#define BACKENDS_LINUX_SECCOMP_FILTER_H_

#include <string>

#include "backends/system/result.h"

namespace sandboxd {

// The BPF program that the guest and all commands run under: an allowlist, with ENOSYS for the
// rest so that libc falls back. With `allow_clone3` the guest denies that call to its commands.
Result<std::string> CompileSeccompFilter(bool allow_clone3);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_SECCOMP_FILTER_H_
