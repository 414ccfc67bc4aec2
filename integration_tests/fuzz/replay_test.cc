// Runs the seeds of every fuzz target, and the same mutations of them each time.

#include <unistd.h>

#include <csignal>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "integration_tests/fuzz/target.h"

namespace sandboxd::fuzz {

// NOLINTNEXTLINE(misc-use-internal-linkage): GoogleTest finds it by its argument.
void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

constexpr int kMutations = 400;

// A failed CHECK ends the program, and this is then its last word.
std::string& LastWord() {
  static auto* const word = new std::string;
  return *word;
}

bool Replay(const Target& target, const std::string& input) {
  LastWord() = "The input of " + target.name + " was \"" + absl::CHexEscape(input) + "\"\n";
  return target.run(input);
}

void Mutate(std::string& input, const std::string& other, std::mt19937& random) {
  const size_t at = random() % (input.size() + 1);
  const size_t length = random() % (2U << (random() % 6));
  switch (random() % 5) {
    case 0:
      input.erase(at, length);
      break;
    case 1:
      input.insert(at, other.substr(random() % (other.size() + 1), length));
      break;
    case 2:
      input.replace(at, 1, 1, "\0\1\x7F\xFF\n./"[random() % 7]);
      break;
    default:
      input.replace(at, 1, 1, static_cast<char>(input[at] ^ (1 << (random() % 8))));
  }
}

class Fuzz : public testing::TestWithParam<Target> {
  void SetUp() override {
    std::signal(SIGABRT, [](int /*signal*/) {
      // NOLINTNEXTLINE(bugprone-signal-handler): the text is whole, as the signal comes from abort.
      [[maybe_unused]] const auto count = write(2, LastWord().data(), LastWord().size());
    });
  }
};

TEST_P(Fuzz, TellsItsSeedsApart) {
  const Target& target = GetParam();
  ASSERT_FALSE(target.well_formed.empty() || target.malformed.empty());
  for (const std::string& seed : target.well_formed)
    EXPECT_TRUE(Replay(target, seed)) << LastWord();
  for (const std::string& seed : target.malformed) EXPECT_FALSE(Replay(target, seed)) << LastWord();
}

TEST_P(Fuzz, HoldsForMutations) {
  const Target& target = GetParam();
  std::vector<std::string> seeds = target.well_formed;
  seeds.insert(seeds.end(), target.malformed.begin(), target.malformed.end());
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  int taken = 0;
  for (int i = 0; i < kMutations; ++i) {
    std::string input = seeds[i % seeds.size()];
    for (size_t changes = 1 + random() % 3; changes > 0; --changes) {
      Mutate(input, seeds[random() % seeds.size()], random);
    }
    taken += Replay(target, input);
  }
  // Otherwise they would all stop at the parser's first check, or none would matter.
  EXPECT_GT(taken, 0);
  EXPECT_LT(taken, kMutations);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(AllTargets()),
                         [](const auto& each) { return each.param.name; });

}  // namespace

}  // namespace sandboxd::fuzz
