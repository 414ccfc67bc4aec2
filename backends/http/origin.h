#ifndef BACKENDS_HTTP_ORIGIN_H_
#define BACKENDS_HTTP_ORIGIN_H_

#include <string>
#include <string_view>

namespace sandboxd::http {

struct Origin {
  bool uses_tls = false;
  // In lower case, and in brackets for IPv6. Empty if it was no URL of HTTP or WebSocket.
  std::string host;
};

// libcurl reads it, so that the host that is checked is the one that is dialled.
Origin OriginOf(std::string_view text);

}  // namespace sandboxd::http

#endif  // BACKENDS_HTTP_ORIGIN_H_
