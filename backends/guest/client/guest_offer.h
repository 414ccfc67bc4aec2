#ifndef BACKENDS_GUEST_CLIENT_GUEST_OFFER_H_
#define BACKENDS_GUEST_CLIENT_GUEST_OFFER_H_

#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// What the guest brings to any box of `tier` whose kernel the backend cannot probe.
inline Capabilities GuestCapabilities(IsolationTier tier) {
  // Old releases of gVisor lack control of terminals, and which one runs is unknown.
  if (tier == IsolationTier::kGvisor) return {Capability::kRealProcesses};
  return {Capability::kRealProcesses, Capability::kTerminalControl};
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_OFFER_H_
