#include "base/units.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <span>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/text.h"

namespace sandboxd {
namespace {

struct Unit {
  std::string_view spellings;
  uint64_t worth;
};

struct Quantity {
  std::string_view name;
  std::string_view examples;
  std::span<const Unit> units;
  uint64_t bare_worth;
  bool has_sums;  // As in "1h30m".
};

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kMost = std::numeric_limits<int64_t>::max();

constexpr auto kSizeUnits = std::to_array<Unit>({
    {"b byte bytes", 1},
    {"k kb ki kib", uint64_t{1} << 10U},
    {"m mb mi mib", uint64_t{1} << 20U},
    {"g gb gi gib", uint64_t{1} << 30U},
    {"t tb ti tib", uint64_t{1} << 40U},
    {"p pb pi pib", uint64_t{1} << 50U},
});
constexpr auto kTimeUnits = std::to_array<Unit>({
    {"ns", 1},
    {"us", 1'000},
    {"ms", 1'000'000},
    {"s sec secs second seconds", kSecond},
    {"m min mins minute minutes", 60 * kSecond},
    {"h hr hrs hour hours", 3'600 * kSecond},
    {"d day days", 86'400 * kSecond},
});
constexpr Quantity kSize = {"size", "512M or 1.5GiB", kSizeUnits, 1, false};
constexpr Quantity kDuration = {"duration", "90s or 1h30m", kTimeUnits, kSecond, true};

// Takes the leading characters that `accepts`, and the spaces after them.
std::string_view TakeWhile(std::string_view& text, bool (*accepts)(unsigned char)) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, accepts));
  text = absl::StripLeadingAsciiWhitespace(text.substr(taken.size()));
  return taken;
}

bool IsInNumber(unsigned char c) { return absl::ascii_isdigit(c) || c == '.'; }

std::optional<uint64_t> WorthOf(std::string_view name, const Quantity& quantity) {
  for (const Unit& unit : quantity.units) {
    for (const std::string_view spelling : absl::StrSplit(unit.spellings, ' ')) {
      if (spelling == name) return unit.worth;
    }
  }
  return std::nullopt;
}

// `number` times `worth`, rounded up so that a little never becomes zero, which often means "no
// limit". A result above kMost stands for any such result.
std::optional<absl::uint128> Scale(std::string_view number, uint64_t worth) {
  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view decimals = number.substr(std::min(point + 1, number.size()));
  if ((point == 0 && decimals.empty()) || decimals.find('.') != std::string_view::npos) {
    return std::nullopt;
  }
  absl::uint128 whole = 0;
  for (const char digit : number.substr(0, point)) {
    whole = std::min<absl::uint128>(whole * 10 + (digit - '0'), kMost + 1);
  }
  uint64_t part = 0;
  for (size_t i = decimals.size(); i-- > 0;) part = (part + (decimals[i] - '0') * worth + 9) / 10;
  return whole * worth + part;
}

absl::StatusOr<uint64_t> Parse(std::string_view text, const Quantity& quantity) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is ", why, "; write a ",
                                                   quantity.name, " such as ", quantity.examples));
  };
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::string_view rest = lower;
  if (rest.starts_with('-')) return refuse("negative");
  absl::uint128 total = 0;
  bool first = true;
  do {
    const std::string_view number = TakeWhile(rest, IsInNumber);
    const std::string_view unit = TakeWhile(rest, absl::ascii_isalpha);
    const bool bare = first && unit.empty() && rest.empty();
    const std::optional<uint64_t> worth = bare ? quantity.bare_worth : WorthOf(unit, quantity);
    const std::optional<absl::uint128> term = worth ? Scale(number, *worth) : std::nullopt;
    if (!term || (!first && !quantity.has_sums)) return refuse(absl::StrCat("no ", quantity.name));
    total += *term;
    if (total > kMost) return refuse("too large");
    first = false;
  } while (!rest.empty());
  return static_cast<uint64_t>(total);
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) { return Parse(text, kSize); }

absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  const absl::StatusOr<uint64_t> count = Parse(text, kDuration);
  if (!count.ok()) return count.status();
  return std::chrono::nanoseconds(*count);
}

std::string FormatSize(uint64_t bytes) {
  constexpr auto kNames = std::to_array({"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1023.95 && unit + 1 < kNames.size(); ++unit) value /= 1024;
  return absl::StrCat(absl::StripSuffix(absl::StrFormat("%.1f", value), ".0"), kNames[unit]);
}

std::string FormatDuration(std::chrono::nanoseconds duration) {
  return duration.count() == 0 ? "0s" : absl::FormatDuration(absl::FromChrono(duration));
}

}  // namespace sandboxd
