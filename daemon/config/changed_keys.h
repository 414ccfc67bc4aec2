#ifndef DAEMON_CONFIG_CHANGED_KEYS_H_
#define DAEMON_CONFIG_CHANGED_KEYS_H_

#include <string>
#include <string_view>
#include <vector>

namespace sandboxd {

// The dotted keys in which two values of Config::effective_settings differ, in order. A list of
// tables counts as one key.
std::vector<std::string> ChangedKeys(std::string_view before, std::string_view after);

}  // namespace sandboxd

#endif  // DAEMON_CONFIG_CHANGED_KEYS_H_
