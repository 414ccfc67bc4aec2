#include "base/text.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sandboxd {
namespace {

// The length of the character that `bytes` starts with, or 0 if it starts with none.
size_t CharacterLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC0 || lead > 0xF4) return 0;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (bytes.size() < length) return 0;
  char32_t point = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(bytes[i]);
    if ((next & 0xC0U) != 0x80) return 0;
    point = (point << 6U) | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point < kSmallest[length] || point > 0x10FFFF || surrogate ? 0 : length;
}

// Control characters, line separators, and what Unicode lets a screen leave out or reorder by. The
// variation selector of emoji is not among them.
bool IsHidden(std::string_view character) {
  constexpr auto kRanges = std::to_array<std::pair<std::string_view, std::string_view>>({
      // NOLINTBEGIN(misc-misleading-bidirectional): they are written as escapes.
      {"\x7F", "\u009F"},
      {"\u00AD", "\u00AD"},
      {"\u034F", "\u034F"},
      {"\u061C", "\u061C"},
      {"\u115F", "\u1160"},
      {"\u17B4", "\u17B5"},
      {"\u180B", "\u180F"},
      {"\u200B", "\u200F"},
      {"\u2028", "\u202E"},
      {"\u2060", "\u206F"},
      {"\u3164", "\u3164"},
      {"\uFE00", "\uFE0E"},
      {"\uFEFF", "\uFEFF"},
      {"\uFFA0", "\uFFA0"},
      {"\uFFF0", "\uFFFB"},
      {"\U0001BCA0", "\U0001BCA3"},
      {"\U0001D173", "\U0001D17A"},
      {"\U000E0000", "\U000E0FFF"},
      // NOLINTEND(misc-misleading-bidirectional)
  });
  if (character < kRanges[0].first) return character < " ";
  // UTF-8 sorts as its characters do.
  return std::ranges::any_of(kRanges, [&](const auto& range) {
    return range.first <= character && character <= range.second;
  });
}

}  // namespace

bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t length = CharacterLength(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

std::string_view WithoutByteOrderMark(std::string_view bytes) {
  constexpr std::string_view kMark = "\uFEFF";
  return bytes.substr(bytes.starts_with(kMark) ? kMark.size() : 0);
}

bool StartsAsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ||
         bytes.substr(0, 2).find('\0') != std::string_view::npos;
}

std::string ToUtf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = CharacterLength(bytes);
    text += length == 0 ? "\uFFFD" : bytes.substr(0, length);
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

bool IsMadeOf(std::string_view text, std::string_view marks, size_t max_bytes) {
  return !text.empty() && text.size() <= max_bytes && std::ranges::all_of(text, [&](char each) {
    return (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z') ||
           (each >= '0' && each <= '9') || marks.find(each) != std::string_view::npos;
  });
}

std::string Printable(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  while (!bytes.empty()) {
    const size_t length = CharacterLength(bytes);
    if (length != 0 && !IsHidden(bytes.substr(0, length))) {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
      continue;
    }
    const auto byte = static_cast<unsigned char>(bytes[0]);
    text += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 0xFU]};
    bytes.remove_prefix(1);
  }
  return text;
}

std::string Quoted(std::string_view bytes, size_t max_bytes) {
  return '"' + Printable(bytes.substr(0, max_bytes)) + (bytes.size() > max_bytes ? "...\"" : "\"");
}

}  // namespace sandboxd
