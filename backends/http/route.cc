#include "backends/http/route.h"

#include <curl/curl.h>
#include <sys/un.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "backends/system/files.h"
#include "base/system_roots.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "daemon/core/error.h"
#include "daemon/core/secret_access.h"

namespace sandboxd::http {
namespace {

std::string PartOf(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url, part, &text, flags);
  const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
  return text == nullptr ? "" : text;
}

std::string SystemRoots() {
  for (const char* const bundle : kSystemBundles) {
    if (Result<std::string> roots = ReadSmallFile(AT_FDCWD, bundle); roots.ok()) return *roots;
  }
  return "";
}

absl::Status CheckTls(const Endpoint& endpoint, bool uses_tls) {
  if (endpoint.client_certificate.empty() != endpoint.client_key.empty()) {
    return Error(Reason::kInvalidArgument, "a client certificate and its key go together");
  }
  if (!endpoint.server_name.empty() && !IsMadeOf(endpoint.server_name, "-._")) {
    return Error(Reason::kInvalidArgument, Quoted(endpoint.server_name), " is no host's name");
  }
  if (!uses_tls && !(endpoint.roots.empty() && endpoint.client_certificate.empty() &&
                     endpoint.server_name.empty())) {
    return Error(Reason::kInvalidArgument, "certificates are of no use without an https:// URL");
  }
  if (uses_tls && endpoint.roots.empty()) {
    return Error(Reason::kInvalidArgument,
                 "this system has no bundle of trusted certificates; name the server's authority");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Route> Route::To(Endpoint endpoint) {
  if (endpoint.unix_socket.size() >= sizeof(sockaddr_un::sun_path)) {
    return Error(Reason::kInvalidArgument, "the path ", Quoted(endpoint.unix_socket),
                 " is too long for a socket");
  }
  if (endpoint.url.empty() && !endpoint.unix_socket.empty()) endpoint.url = "http://localhost";
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  CURLU* const url = parsed.get();
  const bool is_url = curl_url_set(url, CURLUPART_URL, endpoint.url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = PartOf(url, CURLUPART_SCHEME);
  // Not quoted, since it may hold a password.
  if (!is_url || (scheme != "http" && scheme != "https") || absl::StrContains(endpoint.url, '@') ||
      !PartOf(url, CURLUPART_QUERY).empty() || !PartOf(url, CURLUPART_FRAGMENT).empty()) {
    return Error(Reason::kInvalidArgument,
                 "a server's URL has the form https://HOST[:PORT][/PATH], with no user or query");
  }
  Route route = {.uses_tls = scheme == "https"};
  if (route.uses_tls && endpoint.roots.empty()) endpoint.roots = SystemRoots();
  RETURN_IF_ERROR(CheckTls(endpoint, route.uses_tls));

  std::string host = PartOf(url, CURLUPART_HOST);
  if (!endpoint.server_name.empty()) {
    route.connect_to = absl::StrCat("::", std::exchange(host, endpoint.server_name), ":");
  }
  const std::string port = PartOf(url, CURLUPART_PORT);
  route.authority = absl::StrCat(host, port.empty() ? "" : ":", port);
  route.prefix = std::string(absl::StripSuffix(PartOf(url, CURLUPART_PATH), "/"));
  route.address = Printable(endpoint.unix_socket.empty() ? endpoint.url : endpoint.unix_socket);
  route.endpoint = std::move(endpoint);
  return route;
}

absl::Status Route::Unavailable(std::string_view why) const {
  return Error(Reason::kBackendUnavailable, "no answer from ", address, ": ", Printable(why));
}

absl::Status Route::TooLarge(size_t max_bytes) const {
  return Error(Reason::kBackendFailed, "a reply from ", address, " is larger than ",
               FormatSize(max_bytes));
}

absl::StatusOr<std::vector<Header>> CheckedHeaders(const Request& request) {
  if (!IsMadeOf(request.method, "") || !request.target.starts_with('/') ||
      !IsMadeOf(request.target, "-._~!$&'()*+,;=:@/?%")) {
    return Error(Reason::kInternal, "cannot send ", Quoted(request.method), " for ",
                 Quoted(request.target));
  }
  std::vector<Header> headers = request.headers;
  headers.emplace_back("User-Agent", absl::StrCat("sandboxd/", kVersion));
  if (!request.bearer.empty()) {
    headers.emplace_back("Authorization",
                         absl::StrCat("Bearer ", SecretAccess::Reveal(request.bearer)));
  }
  for (const SecretHeader& header : request.secret_headers) {
    headers.emplace_back(header.name, std::string(SecretAccess::Reveal(header.value)));
  }
  for (const Header& header : headers) {
    if (!IsMadeOf(header.name, "-_") || std::ranges::any_of(header.value, absl::ascii_iscntrl)) {
      return Error(Reason::kBackendFailed, "the header ", Quoted(header.name),
                   " has a line break or another character that HTTP does not allow");
    }
  }
  return headers;
}

}  // namespace sandboxd::http
