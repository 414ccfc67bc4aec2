#ifndef BASE_VERSION_H_
#define BASE_VERSION_H_

#include <string_view>

namespace sandboxd {

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace sandboxd

#endif  // BASE_VERSION_H_
