#include "daemon/config/changed_keys.h"

#include <map>
#include <set>
#include <sstream>

#include "base/text.h"
#include "toml++/toml.h"

namespace sandboxd {
namespace {

using ValuesByKey = std::map<std::string, std::string>;

void ListValues(const toml::table& table, const std::string& prefix, ValuesByKey& values) {
  for (const auto& [key, node] : table) {
    const std::string dotted = prefix + Printable(key.str());
    if (const toml::table* const inner = node.as_table()) {
      ListValues(*inner, dotted + ".", values);
    } else {
      std::ostringstream text;
      text << toml::toml_formatter(node);
      values[dotted] += text.str();
    }
  }
}

ValuesByKey ValuesIn(std::string_view settings) {
  ValuesByKey values;
  ListValues(toml::parse(settings), "", values);
  return values;
}

}  // namespace

std::vector<std::string> ChangedKeys(std::string_view before, std::string_view after) {
  ValuesByKey old_values = ValuesIn(before);
  std::set<std::string> changed;
  for (const auto& [key, value] : ValuesIn(after)) {
    const auto old = old_values.extract(key);
    if (old.empty() || old.mapped() != value) changed.insert(key);
  }
  for (const auto& [key, value] : old_values) changed.insert(key);
  return {changed.begin(), changed.end()};
}

}  // namespace sandboxd
