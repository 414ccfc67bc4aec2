// The ways in which a test can run the daemon.

#ifndef INTEGRATION_TESTS_HARNESS_MODE_H_
#define INTEGRATION_TESTS_HARNESS_MODE_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "integration_tests/harness/environment.h"

namespace sandboxd::test {

enum class Mode : uint8_t {
  kOwn,       // As the user who runs the test, in a cgroup of its own if one can be made.
  kRoot,      // As root, in a cgroup of its own.
  kSubids,    // As a made-up user with subordinate ids and a delegated cgroup.
  kOneId,     // As a made-up user with a delegated cgroup.
  kNoCgroup,  // As a made-up user with neither.
};

// "linux_root" and so on, for the names of tests.
std::string NameOf(Mode mode);
inline void PrintTo(Mode mode, std::ostream* out) { *out << NameOf(mode); }

// Every mode but kOwn.
std::vector<Mode> AllModes();

Missing NeedMode(Mode mode);

// Those of AllModes that can be set up here, and kOwn in place of kRoot if that cannot.
std::vector<Mode> AvailableModes();

// A mode that is always available, and in which the daemon is not root.
Mode UnprivilegedMode();

bool UsesMadeUpUser(Mode mode);

// The id of both the made-up user and its group. No account of the machine is changed.
inline constexpr uid_t kMadeUpId = 61234;

// Puts into `folder` the made-up user's account files, and mount points for what it must reach.
void PrepareMadeUpUser(Mode mode, const std::filesystem::path& folder);

// For Program::prepare. Becomes the made-up user, in a private mount namespace where the daemon is
// `folder`/sandboxd and its libraries are in `folder`/lib.
void BecomeMadeUpUser(const std::filesystem::path& folder);

// For Program::prepare. After this no mount reaches the machine's own table.
void EnterPrivateMountNamespace();

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_MODE_H_
