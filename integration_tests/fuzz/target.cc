#include "integration_tests/fuzz/target.h"

#include <utility>

namespace sandboxd::fuzz {

Targets AllTargets() {
  Targets all;
  for (const auto group : {AgentTargets, ChannelTargets, GuestTargets, ImageTargets,
                           LyingGuestTargets, ProviderTargets, ProxyTargets, ValueTargets}) {
    for (Target& target : group()) all.push_back(std::move(target));
  }
  return all;
}

}  // namespace sandboxd::fuzz
