#include "backends/http/origin.h"

#include <curl/curl.h>

#include <memory>

#include "absl/strings/ascii.h"

namespace sandboxd::http {

Origin OriginOf(std::string_view text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* found = nullptr;
    curl_url_get(url.get(), which, &found, 0);
    const std::unique_ptr<char, void (*)(void*)> owned(found, curl_free);
    return absl::AsciiStrToLower(found == nullptr ? "" : found);
  };
  if (curl_url_set(url.get(), CURLUPART_URL, std::string(text).c_str(), 0) != CURLUE_OK) return {};
  const std::string scheme = part(CURLUPART_SCHEME);
  const bool uses_tls = scheme == "https" || scheme == "wss";
  if (!uses_tls && scheme != "http" && scheme != "ws") return {};
  return {uses_tls, part(CURLUPART_HOST)};
}

}  // namespace sandboxd::http
