#include "backends/e2b/envd.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace sandboxd::e2b {
namespace {

// An envelope is a byte of flags, a big-endian length of four bytes, and that much JSON.
constexpr size_t kEnvelopeHeadBytes = 5;
constexpr size_t kMaxEnvelopeBytes = size_t{4} << 20U;
constexpr char kLastEnvelope = 2;

std::string InEnvelope(const Json& message) {
  const std::string text = TextOf(message);
  std::string envelope(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U})
    envelope += static_cast<char>(text.size() >> shift);
  return envelope + text;
}

http::Request ProcessRequest(std::string_view method, const Json& message) {
  http::Request request =
      hosted::JsonRequest("POST", absl::StrCat("/process.Process/", method), message);
  request.headers.push_back({"Connect-Protocol-Version", "1"});
  return request;
}

std::string FileTarget(const std::string& path) {
  return "/files" + http::Query({{"path", path}, {"username", "root"}});
}

class ProcessPipe : public hosted::Pipe {
 public:
  ProcessPipe(hosted::Api envd, std::unique_ptr<http::ResponseStream> events)
      : envd_(std::move(envd)), events_(std::move(events)) {}

  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    CO_ASSIGN_OR_RETURN(const std::optional<Json> message, co_await NextMessage());
    if (!message || At(*message, "/event/end").is_object()) co_return std::nullopt;
    if (pid_ == 0) pid_ = NumberAt(*message, "/event/start/pid");
    std::string output;
    if (pid_ == 0 || !absl::Base64Unescape(TextAt(*message, "/event/data/stdout"), &output)) {
      co_return hosted::BadReply(envd_.config(), "a command's event is malformed");
    }
    co_return output;
  }

  // It is only called after the command's first output, so the pid is known.
  Task<absl::Status> Write(std::string bytes) override {
    Json input;
    input["process"]["pid"] = pid_;
    input["input"]["stdin"] = absl::Base64Escape(bytes);
    co_return (co_await envd_.Send(ProcessRequest("SendInput", input), hosted::Repeat::kNever))
        .status();
  }

 private:
  // Nothing after the last.
  Task<absl::StatusOr<std::optional<Json>>> NextMessage() {
    CO_RETURN_IF_ERROR(co_await Fill(kEnvelopeHeadBytes));
    size_t size = 0;
    for (size_t i = 1; i < kEnvelopeHeadBytes; ++i) {
      size = size << 8U | static_cast<uint8_t>(unread_[i]);
    }
    if (size > kMaxEnvelopeBytes)
      co_return hosted::BadReply(envd_.config(), "an event is too large");
    CO_RETURN_IF_ERROR(co_await Fill(kEnvelopeHeadBytes + size));
    const bool is_last = unread_[0] == kLastEnvelope;
    std::optional<Json> message(
        std::in_place, ParseJson(std::string_view(unread_).substr(kEnvelopeHeadBytes, size)));
    unread_.erase(0, kEnvelopeHeadBytes + size);
    if (!message->is_object()) co_return hosted::BadReply(envd_.config(), "it is malformed JSON");
    if (!is_last) co_return message;
    const std::string code = TextAt(*message, "/error/code");
    if (code.empty()) co_return std::nullopt;
    co_return hosted::Refusal(envd_.config(), code == "unavailable" ? 503 : 400,
                              code + ": " + TextAt(*message, "/error/message"));
  }

  Task<absl::Status> Fill(size_t bytes) {
    while (unread_.size() < bytes) {
      CO_ASSIGN_OR_RETURN(const std::optional<std::string> more, co_await events_->Read());
      if (!more) co_return hosted::BadReply(envd_.config(), "a command's events were cut short");
      unread_ += *more;
    }
    co_return absl::OkStatus();
  }

  const hosted::Api envd_;
  const std::unique_ptr<http::ResponseStream> events_;
  std::string unread_;
  int64_t pid_ = 0;
};

}  // namespace

hosted::Api EnvdOf(hosted::Api server, const std::string& sandbox_id, const std::string& token) {
  server.AddHeader("E2b-Sandbox-Id", sandbox_id);
  server.AddHeader("E2b-Sandbox-Port", absl::StrCat(kEnvdPort));
  server.AddHeader("Authorization", "Basic " + absl::Base64Escape("root:"));
  server.AddKey("X-Access-Token", Secret(token));
  return server;
}

Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> RunScript(hosted::Api envd,
                                                              std::string script) {
  Json start;
  start["process"]["cmd"] = "/bin/sh";
  start["process"]["args"].push_back("-c");
  start["process"]["args"].push_back(std::move(script));
  start["stdin"] = true;
  // It has no Connect-Timeout-Ms, at which the agent would kill the command.
  http::Request request = ProcessRequest("Start", nullptr);
  request.headers.push_back({"Content-Type", "application/connect+json"});
  request.headers.push_back({"Keepalive-Ping-Interval", "50"});
  request.body = InEnvelope(start);
  CO_ASSIGN_OR_RETURN(auto events, co_await envd.Open(std::move(request), hosted::Repeat::kNever));
  co_return std::make_unique<ProcessPipe>(std::move(envd), std::move(events));
}

Task<absl::Status> UploadFile(hosted::Api envd, std::string path, std::string_view bytes) {
  // Older agents take only a form.
  http::Request request = hosted::FormRequest(FileTarget(path), {}, "file", path, bytes);
  co_return (co_await envd.Send(std::move(request), hosted::Repeat::kSafe)).status();
}

Task<absl::StatusOr<std::string>> DownloadFile(hosted::Api envd, std::string path) {
  http::Request request;
  request.target = FileTarget(path);
  CO_ASSIGN_OR_RETURN(http::Response response,
                      co_await envd.Send(std::move(request), hosted::Repeat::kSafe));
  co_return std::move(response.body);
}

}  // namespace sandboxd::e2b
