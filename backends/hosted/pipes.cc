#include "backends/hosted/pipes.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

class BinaryMessages : public Pipe {
 public:
  explicit BinaryMessages(std::unique_ptr<http::WebSocket> socket) : socket_(std::move(socket)) {}

  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    CO_ASSIGN_OR_RETURN(std::optional<std::string> message, co_await socket_->Receive());
    if (message && socket_->was_text()) message->clear();
    co_return message;
  }

  Task<absl::Status> Write(std::string bytes) override { co_return co_await socket_->Send(bytes); }

 private:
  const std::unique_ptr<http::WebSocket> socket_;
};

}  // namespace

std::string ShellQuoted(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

std::string ShellCommand(std::string_view script) {
  return "exec /bin/sh -c " + ShellQuoted(script);
}

std::unique_ptr<Pipe> BinaryMessagePipe(std::unique_ptr<http::WebSocket> socket) {
  return std::make_unique<BinaryMessages>(std::move(socket));
}

Task<absl::StatusOr<std::optional<ServerEvent>>> ReadServerEvent(http::ResponseStream& stream) {
  constexpr size_t kMaxEventBytes = size_t{32} << 20U;
  ServerEvent event;
  while (event.data.size() <= kMaxEventBytes) {
    CO_ASSIGN_OR_RETURN(const std::optional<std::string> whole, co_await stream.ReadLine());
    if (!whole) co_return std::nullopt;
    std::string_view line = absl::StripSuffix(*whole, "\r");
    if (absl::ConsumePrefix(&line, "event:")) {
      event.name = absl::StripPrefix(line, " ");
    } else if (absl::ConsumePrefix(&line, "data:")) {
      absl::StrAppend(&event.data, absl::StripPrefix(line, " "), "\n");
    } else if (line.empty()) {
      if (event.data.empty()) {
        event.name.clear();
        continue;
      }
      event.data.pop_back();
      co_return event;
    }
  }
  co_return Error(Reason::kBackendFailed, "an event from the provider is too large");
}

}  // namespace sandboxd::hosted
