#ifndef BACKENDS_FAKE_FAKE_SANDBOX_H_
#define BACKENDS_FAKE_FAKE_SANDBOX_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/fake/control.h"
#include "daemon/core/backend.h"

namespace sandboxd::fake {

// Makes a sandbox in memory, and adds it to `control`, which then sees each call on it first.
absl::StatusOr<std::unique_ptr<Sandbox>> MakeSandbox(Control& control, const std::string& id,
                                                     const SandboxSpec& spec);

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_FAKE_SANDBOX_H_
