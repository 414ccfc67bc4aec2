// A fuzz target feeds any bytes to a parser, and CHECKs what the parser promises. libFuzzer runs
// the targets through fuzzer.cc, and the tests through replay_test.cc.
//
// No target starts a program, opens a path that its input names or dials anything but its own
// server, so any input is safe to run.

#ifndef INTEGRATION_TESTS_FUZZ_TARGET_H_
#define INTEGRATION_TESTS_FUZZ_TARGET_H_

#include <string>
#include <string_view>
#include <vector>

namespace sandboxd::fuzz {

struct Target {
  std::string name;
  // Returns whether the parser took the input for well-formed.
  bool (*run)(std::string_view input);
  // The seeds, among them each input that has once found a fault.
  std::vector<std::string> well_formed;
  std::vector<std::string> malformed;
};

using Targets = std::vector<Target>;

Targets AllTargets();

// Each is in the file of its name.
Targets AgentTargets();
Targets ChannelTargets();
Targets GuestTargets();
Targets ImageTargets();
Targets LyingGuestTargets();
Targets ProviderTargets();
Targets ProxyTargets();
Targets ValueTargets();

}  // namespace sandboxd::fuzz

#endif  // INTEGRATION_TESTS_FUZZ_TARGET_H_
