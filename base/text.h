// Turning bytes into text that is fit to parse, or safe to show. Needs only the C++ library.

#ifndef BASE_TEXT_H_
#define BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandboxd {

bool IsUtf8(std::string_view bytes);

// Whether `text` has from one to `max_bytes` ASCII letters, digits and `marks`, and nothing else.
bool IsMadeOf(std::string_view text, std::string_view marks, size_t max_bytes = SIZE_MAX);

// What a file of UTF-8 holds after the byte-order mark that some editors put first.
std::string_view WithoutByteOrderMark(std::string_view bytes);

// Whether a file starts as UTF-16 or UTF-32 does, in either byte order, with or without a mark.
bool StartsAsUtf16(std::string_view bytes);

// Puts U+FFFD in place of each byte that is not part of a UTF-8 character.
std::string ToUtf8(std::string_view bytes);

// Escapes control characters and stray bytes as \xNN, so that the text cannot forge a log line or
// drive a terminal.
std::string Printable(std::string_view bytes);

// For messages: Printable, in double quotes, and cut with "..." after `max_bytes`.
std::string Quoted(std::string_view bytes, size_t max_bytes = 256);

}  // namespace sandboxd

#endif  // BASE_TEXT_H_
