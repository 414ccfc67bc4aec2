// Sizes and durations as people write them, in the config and on the command line. Letter case and
// spaces do not matter. Errors quote the text and show the accepted form.

#ifndef BASE_UNITS_H_
#define BASE_UNITS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// Such as "512M", "512MiB" or "1.5g". Every unit is binary, so "1kB" is 1,024. A bare number counts
// bytes. The result is below 2^63.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// Such as "90s", "1.5h" or "1h30m", with the units ns, us, ms, s, m, h and d. A bare number counts
// seconds, as it does for sleep(1).
absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text);

// Such as "512MiB" or "1.5GiB", rounded to one decimal.
std::string FormatSize(uint64_t bytes);

// Such as "1h30m" or "250ms". Exact, so ParseDuration gives the same duration back.
std::string FormatDuration(std::chrono::nanoseconds duration);

}  // namespace sandboxd

#endif  // BASE_UNITS_H_
