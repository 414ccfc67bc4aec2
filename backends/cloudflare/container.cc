#include "backends/cloudflare/container.h"

#include <optional>

#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::cloudflare {
namespace {

template <typename T>
struct Answer {
  std::optional<absl::StatusOr<T>> value;
  Condition came;
};

template <typename T>
Task<> Ask(Task<absl::StatusOr<T>> request, std::shared_ptr<Answer<T>> answer) {
  answer->value.emplace(co_await request);
  answer->came.NotifyAll();
}

}  // namespace

template <typename T>
Task<absl::StatusOr<T>> Container::ToItsEnd(Task<absl::StatusOr<T>> request) {
  if (deleted_) co_return Error(Reason::kSandboxEnded, "it is being deleted");
  const auto answer = std::make_shared<Answer<T>>();
  requests_.Spawn(Ask(std::move(request), answer));
  while (!answer->value) co_await answer->came.Wait();
  co_return *std::move(answer->value);
}

Task<absl::StatusOr<Json>> Container::Start() {
  http::Request request;
  request.target = Route("/running");
  request.timeout = config().create_timeout;
  return ToItsEnd(api_.Call(std::move(request), hosted::Repeat::kNever));
}

Task<absl::Status> Container::PutFile(std::string path, std::string bytes) {
  http::Request request;
  request.method = "PUT";
  request.target = Route("/file" + path);
  request.headers.push_back({"Content-Type", "application/octet-stream"});
  request.body = std::move(bytes);
  co_return (co_await ToItsEnd(api_.Send(std::move(request), hosted::Repeat::kSafe))).status();
}

Task<absl::StatusOr<std::string>> Container::GetFile(std::string path) {
  http::Request request;
  request.target = Route("/file" + path);
  CO_ASSIGN_OR_RETURN(http::Response response,
                      co_await ToItsEnd(api_.Send(std::move(request), hosted::Repeat::kSafe)));
  co_return std::move(response.body);
}

Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Container::Exec(std::string script) {
  Json body;
  body["argv"] = Json::array({"/bin/sh", "-c", std::move(script)});
  return ToItsEnd(
      api_.Open(hosted::JsonRequest("POST", Route("/exec"), body), hosted::Repeat::kNever));
}

Task<absl::Status> Container::Delete() {
  deleted_ = true;
  co_await requests_.Join();
  co_return (co_await api_.Delete(Route(""))).status();
}

}  // namespace sandboxd::cloudflare
