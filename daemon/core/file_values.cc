#include "daemon/core/file_values.h"

#include <fnmatch.h>

#include <algorithm>

namespace sandboxd {

bool IsExcluded(const std::string& path, const std::vector<std::string>& patterns) {
  const char* const name = path.c_str() + (path.rfind('/') + 1);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    const bool whole_path = pattern.find('/') != std::string::npos;
    return fnmatch(pattern.c_str(), whole_path ? path.c_str() : name, FNM_PATHNAME) == 0;
  });
}

}  // namespace sandboxd
