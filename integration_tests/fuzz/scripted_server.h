#ifndef INTEGRATION_TESTS_FUZZ_SCRIPTED_SERVER_H_
#define INTEGRATION_TESTS_FUZZ_SCRIPTED_SERVER_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/hosted/api.h"
#include "backends/http/messages.h"
#include "base/async/task_group.h"

namespace sandboxd::fuzz {

// Answers each request with the next of its replies, at a pace, and then hangs up. It runs on the
// event loop, at a Unix socket that only this process can name. There may be one at a time.
class ScriptedServer {
 public:
  // At the start of a reply, this stands for the response that accepts a WebSocket.
  static constexpr std::string_view kHandshake = "<handshake>";
  static constexpr std::string_view kKey = "made-up-key";

  ScriptedServer(std::vector<std::string> replies, size_t pace);

  // Whatever URL a client is then given, it dials only this server.
  static http::Endpoint Endpoint();
  // A hosted provider there, with kKey.
  static hosted::Api Api();

  // A response of 200 with `body` in one chunk. If it is cut, it ends after that many bytes of it.
  static std::string Streaming(std::string_view body, size_t cut = SIZE_MAX);

  // Returns once the client has closed this many connections.
  Task<> AwaitClosed(size_t count);

  const std::vector<std::string>& requests() const { return requests_; }

 private:
  Task<> AcceptAll();
  Task<> Answer(std::unique_ptr<Pollable> client);

  const std::vector<std::string> replies_;
  const size_t pace_;
  std::unique_ptr<Pollable> listener_;
  std::vector<std::string> requests_;
  size_t closed_ = 0;
  Condition changed_;
  TaskGroup tasks_;
};

}  // namespace sandboxd::fuzz

#endif  // INTEGRATION_TESTS_FUZZ_SCRIPTED_SERVER_H_
