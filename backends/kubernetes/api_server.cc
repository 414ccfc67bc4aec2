#include "backends/kubernetes/api_server.h"

#include <chrono>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/core/error.h"

namespace sandboxd::kubernetes {

absl::Status Reply::Check(std::string_view action) const {
  constexpr size_t kMaxMessageBytes = 2048;
  if (succeeded()) return absl::OkStatus();
  const std::string message = TextAt(body, "/message").substr(0, kMaxMessageBytes);
  Reason reason = Reason::kBackendFailed;
  if (status == 401 || status == 429 || status >= 500) reason = Reason::kBackendUnavailable;
  if (status == 403 && absl::StrContains(message, "exceeded quota")) reason = Reason::kBackendFull;
  return Error(reason, "the cluster would not ", action, " (HTTP ", status, ")",
               message.empty() ? "" : ": ", Printable(message));
}

Task<absl::StatusOr<Reply>> ApiServer::Get(std::string target) {
  return Call("GET", std::move(target), "");
}

Task<absl::StatusOr<Reply>> ApiServer::Post(std::string target, const Json& body) {
  constexpr int kAttempts = 6;
  for (int attempt = 1;; ++attempt) {
    CO_ASSIGN_OR_RETURN(Reply reply, co_await Call("POST", target, TextOf(body)));
    if (TextAt(reply.body, "/reason") != "Conflict" || attempt == kAttempts) co_return reply;
    co_await Sleep(attempt * std::chrono::milliseconds(50));
  }
}

Task<absl::StatusOr<Reply>> ApiServer::Put(std::string target, const Json& body) {
  return Call("PUT", std::move(target), TextOf(body));
}

Task<absl::StatusOr<Reply>> ApiServer::Delete(std::string target, const Json& options) {
  return Call("DELETE", std::move(target), TextOf(options));
}

Task<absl::StatusOr<Json>> ApiServer::List(std::string path, std::string selector) {
  constexpr int kMaxPages = 1000;
  constexpr int kMaxRestarts = 3;
  Json items = Json::array();
  std::string next;
  for (int page = 0, restarts = 0; page < kMaxPages; ++page) {
    const std::string target =
        path + http::Query({{"labelSelector", selector}, {"limit", "200"}, {"continue", next}});
    CO_ASSIGN_OR_RETURN(Reply reply, co_await Get(target));
    // The state that the earlier pages showed has been forgotten.
    if (reply.status == 410 && ++restarts <= kMaxRestarts) {
      items.clear();
      next.clear();
      continue;
    }
    CO_RETURN_IF_ERROR(reply.Check("list " + path.substr(path.rfind('/') + 1)));
    if (TextAt(reply.body, "/metadata/resourceVersion").empty()) break;
    for (const Json& item : At(reply.body, "/items")) items.push_back(item);
    next = TextAt(reply.body, "/metadata/continue");
    if (!next.empty()) continue;
    reply.body["items"] = std::move(items);
    co_return std::move(reply.body);
  }
  co_return Error(Reason::kBackendFailed, Printable(url()), " gives no proper list of ", path);
}

Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> ApiServer::Watch(std::string target) {
  CO_ASSIGN_OR_RETURN(const auto session, co_await CurrentSession());
  http::Request request = {.target = std::move(target), .bearer = session->credential.token};
  CO_ASSIGN_OR_RETURN(auto stream, co_await session->client.Open(std::move(request)));
  IsRefused(*session, stream->head().status);
  co_return stream;
}

Task<absl::StatusOr<std::unique_ptr<http::WebSocket>>> ApiServer::Exec(std::string target) {
  CO_ASSIGN_OR_RETURN(const auto session, co_await CurrentSession());
  http::Request request = {.target = std::move(target), .bearer = session->credential.token};
  const std::vector<std::string> protocols = {"v5.channel.k8s.io", "v4.channel.k8s.io"};
  CO_ASSIGN_OR_RETURN(auto answer,
                      co_await session->client.OpenWebSocket(std::move(request), protocols));
  if (answer.stream) co_return std::move(answer.stream);
  IsRefused(*session, answer.response.status);
  co_return Error(Reason::kBackendFailed, "the cluster would not exec in its pod (HTTP ",
                  answer.response.status, ")",
                  answer.response.status == 403 ? "; allow get and create on pods/exec" : "");
}

Task<absl::StatusOr<Reply>> ApiServer::Call(std::string method, std::string target,
                                            std::string body) {
  for (bool is_first = true;; is_first = false) {
    CO_ASSIGN_OR_RETURN(const auto session, co_await CurrentSession());
    http::Request request = {
        .method = method, .target = target, .bearer = session->credential.token, .body = body};
    if (!body.empty()) request.headers.emplace_back("Content-Type", "application/json");
    CO_ASSIGN_OR_RETURN(const http::Response response,
                        co_await session->client.Send(std::move(request)));
    if (IsRefused(*session, response.status) && is_first) continue;
    Reply reply = {.status = response.status};
    reply.body = ParseJson(response.body);
    co_return reply;
  }
}

Task<absl::StatusOr<std::shared_ptr<const ApiServer::Session>>> ApiServer::CurrentSession() {
  while (renewing_) co_await renewed_.Wait();
  if (session_ && absl::Now() < session_->credential.expiry) co_return session_;
  renewing_ = true;
  const absl::Cleanup done = [this] {
    renewing_ = false;
    renewed_.NotifyAll();
  };
  CO_ASSIGN_OR_RETURN(Credential credential, co_await FetchCredential());
  http::Endpoint endpoint = access_.endpoint;
  if (!credential.client_key.empty()) {
    endpoint.client_certificate = credential.client_certificate;
    endpoint.client_key = credential.client_key;
  }
  CO_ASSIGN_OR_RETURN(http::Client client, http::Client::For(std::move(endpoint)));
  session_ = std::make_shared<Session>(std::move(client), std::move(credential));
  co_return session_;
}

Task<absl::StatusOr<Credential>> ApiServer::FetchCredential() const {
  if (access_.plugin) co_return co_await RunExecPlugin(*access_.plugin);
  Credential credential = {.token = access_.token};
  if (access_.token_file.empty()) co_return credential;
  constexpr size_t kMaxTokenFileBytes = size_t{64} << 10U;
  const auto text = ReadTextFile(access_.token_file, "the token file", kMaxTokenFileBytes);
  if (!text.ok()) co_return Error(Reason::kBackendUnavailable, text.status().message());
  credential.token = Secret(absl::StripAsciiWhitespace(*text));
  // The kubelet replaces a service account's token well before it expires.
  credential.expiry = absl::Now() + absl::Minutes(1);
  co_return credential;
}

bool ApiServer::IsRefused(const Session& session, int status) {
  if (status == 401 && session_.get() == &session) session_.reset();
  return status == 401;
}

}  // namespace sandboxd::kubernetes
