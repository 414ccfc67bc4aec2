#ifndef DAEMON_CONFIG_NEAREST_KEY_H_
#define DAEMON_CONFIG_NEAREST_KEY_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace sandboxd {

// The dotted key that someone who wrote `unknown` probably meant: one that is spelled much the
// same, or that has this name in another table.
std::optional<std::string> NearestKey(std::string_view unknown, const std::set<std::string>& known);

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_NEAREST_KEY_H_
