// Pieces of shell that several tests run in sandboxes.

#ifndef INTEGRATION_TESTS_HARNESS_SCRIPTS_H_
#define INTEGRATION_TESTS_HARNESS_SCRIPTS_H_

#include <string>

namespace sandboxd::test {

// Holds a script until the test writes the file `name`, so that no test has to guess a delay.
inline std::string Gate(const std::string& name = "go") {
  return "until [ -e " + name + " ]; do sleep 0.05; done; ";
}

// What `seq LAST` prints.
inline std::string Sequence(int last) {
  std::string lines;
  for (int i = 1; i <= last; ++i) lines.append(std::to_string(i)).push_back('\n');
  return lines;
}

// Tries to take 512 MiB.
inline constexpr const char* kMemoryHog = "python3 -c 'b=b\"x\"*(1<<29)'";

// Tries to start 200 processes that stay.
inline constexpr const char* kForkStorm = "for i in $(seq 200); do sleep 600 & done";

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_SCRIPTS_H_
