#include "backends/system/kernel_text.h"

#include <charconv>

namespace sandboxd {

std::vector<std::string_view> Fields(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  while (true) {
    const size_t end = text.find(separator);
    fields.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> Tokens(std::string_view text, char separator) {
  std::vector<std::string_view> tokens = Fields(text, separator);
  std::erase(tokens, "");
  return tokens;
}

std::optional<uint64_t> ParseNumber(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<uint64_t> KeyedNumber(std::string_view text, std::string_view key) {
  for (const std::string_view line : Tokens(text, '\n')) {
    const std::vector<std::string_view> words = Tokens(line, ' ');
    if (words.size() == 2 && words[0] == key) return ParseNumber(words[1]);
  }
  return std::nullopt;
}

}  // namespace sandboxd
