// Where requests go, and what is sent and received.

#ifndef BACKENDS_HTTP_MESSAGES_H_
#define BACKENDS_HTTP_MESSAGES_H_

#include <chrono>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/core/secret.h"
#include "daemon/core/stream.h"

namespace sandboxd::http {

// One server. Nothing is taken from the daemon's environment.
struct Endpoint {
  // "https://HOST[:PORT][/PREFIX]" or the same with "http". With `unix_socket` it may be empty.
  std::string url;
  std::string unix_socket;  // If set, the path that is dialled in place of the URL's host.
  std::string proxy;        // A URL. Empty for none.

  // All in PEM. The server's certificate is always verified.
  std::string roots;  // Empty for the system's.
  std::string client_certificate;
  Secret client_key;
  std::string server_name;  // If set, the name to ask for and verify, in place of the URL's host.
};

struct Header {
  std::string name;
  std::string value;
};

struct SecretHeader {
  std::string name;
  Secret value;
};

// Make it in a statement of its own: GCC mishandles a braced temporary within a co_await.
struct Request {
  std::string method = "GET";
  std::string target;  // The path and query, already escaped. See Escape and Query.
  std::vector<Header> headers;
  Secret bearer;  // If set, sent as "Authorization: Bearer ...".
  std::vector<SecretHeader> secret_headers;

  std::string body;
  // If set, takes the place of `body`, and is sent in chunks. Its error fails the call.
  Source<std::string> body_source;

  // For all of Client::Send; for the other calls, until the response's headers have come.
  std::chrono::nanoseconds timeout = std::chrono::seconds(30);
  size_t max_reply_bytes = size_t{16} << 20U;  // For a body that is read whole.
  // How often Send and Open ask again after a 429, or a 503 with Retry-After. They wait as told,
  // if that fits in `timeout`, and else return that response. Never with `body_source`.
  int retries_when_busy = 4;
  // If a kept connection closes with no answer, libcurl sends the request again on a new one,
  // although the server may have acted on it. This makes that an error.
  bool at_most_once = false;
};

struct Response {
  // Any letter case. Empty if there is none.
  std::string_view HeaderValue(std::string_view name) const;
  bool succeeded() const { return status / 100 == 2; }

  int status = 0;
  std::vector<Header> headers;
  std::optional<std::chrono::seconds> retry_after;
  std::string body;
};

// For one segment of a path, or one value in a query. The segments "." and ".." stay as they are.
std::string Escape(std::string_view text);

// "?NAME=VALUE&...", escaped. Leaves out those whose value is empty.
std::string Query(std::initializer_list<std::pair<std::string_view, std::string_view>> parameters);

}  // namespace sandboxd::http

#endif  // BACKENDS_HTTP_MESSAGES_H_
