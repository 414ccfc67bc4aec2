// libFuzzer's entry points, for all targets in one program. libFuzzer skips flags with two hyphens.
//
//   fuzzer --seeds=FOLDER                writes each target's seeds to FOLDER/NAME, and exits
//   fuzzer --target=NAME [FLAGS] FOLDERS fuzzes
//   fuzzer --target=NAME FILES           runs these inputs

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"
#include "integration_tests/fuzz/target.h"

namespace {

bool (*run_chosen)(std::string_view) = nullptr;

[[noreturn]] void WriteSeeds(const std::filesystem::path& folder) {
  for (const sandboxd::fuzz::Target& target : sandboxd::fuzz::AllTargets()) {
    std::filesystem::create_directories(folder / target.name);
    int number = 0;
    for (const auto& seeds : {target.well_formed, target.malformed}) {
      for (const std::string& seed : seeds) {
        std::ofstream file(folder / target.name / std::to_string(++number), std::ios::binary);
        file.exceptions(std::ios::failbit);
        file << seed << std::flush;
      }
    }
  }
  std::exit(EXIT_SUCCESS);
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (std::string_view flag : std::span(*argv, *argc)) {
    if (absl::ConsumePrefix(&flag, "--seeds=")) WriteSeeds(flag);
    if (!absl::ConsumePrefix(&flag, "--target=")) continue;
    for (const sandboxd::fuzz::Target& target : sandboxd::fuzz::AllTargets()) {
      if (target.name == flag) run_chosen = target.run;
    }
  }
  if (run_chosen != nullptr) return 0;
  std::cerr << "fuzzer: --target=NAME must name a target\n";
  std::exit(EXIT_FAILURE);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run_chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
