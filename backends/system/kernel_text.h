// Reading the plain text of /proc, cgroups and /etc.

#ifndef BACKENDS_SYSTEM_KERNEL_TEXT_H_
#define BACKENDS_SYSTEM_KERNEL_TEXT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace sandboxd {

// The parts between separators, empty ones included.
std::vector<std::string_view> Fields(std::string_view text, char separator);

// The parts that are not empty.
std::vector<std::string_view> Tokens(std::string_view text, char separator);

// Empty unless `text`, apart from trailing white space, is a decimal number.
std::optional<uint64_t> ParseNumber(std::string_view text);

// The number in the line "KEY NUMBER" of `text`.
std::optional<uint64_t> KeyedNumber(std::string_view text, std::string_view key);

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_KERNEL_TEXT_H_
