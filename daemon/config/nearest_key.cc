#include "daemon/config/nearest_key.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"

namespace sandboxd {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string_view LastPart(std::string_view key) { return key.substr(key.rfind('.') + 1); }

}  // namespace

std::optional<std::string> NearestKey(std::string_view unknown,
                                      const std::set<std::string>& known) {
  const std::string key = absl::AsciiStrToLower(unknown);
  std::optional<std::string> nearest;
  size_t best = 3 + (LastPart(key).size() / 6);
  for (const std::string& candidate : known) {
    const size_t distance = std::min(EditDistance(key, candidate),
                                     EditDistance(LastPart(key), LastPart(candidate)) + 2);
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace sandboxd
