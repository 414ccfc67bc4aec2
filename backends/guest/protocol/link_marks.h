// What `sandboxd-guest link` says before it relays: kLinkMark, one of the words, and ";".

#ifndef BACKENDS_GUEST_PROTOCOL_LINK_MARKS_H_
#define BACKENDS_GUEST_PROTOCOL_LINK_MARKS_H_

#include <string_view>

namespace sandboxd {

inline constexpr std::string_view kLinkMark = "sandboxd-link:";

inline constexpr std::string_view kLinkedAsRoot = "root";
inline constexpr std::string_view kLinkedAsUser = "user";
inline constexpr std::string_view kLinkFoundNoGuest = "gone";

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_LINK_MARKS_H_
