#include "backends/cloudflare/container.h"

#include <optional>

#include "absl/strings/match.h"
#include "backends/cloudflare/exec_events.h"
#include "base/status_macros.h"
#include "base/units.h"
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

// All of a command's events as one.
Task<absl::StatusOr<ExecEvent>> Gather(const hosted::Config& config, http::ResponseStream& events) {
  constexpr size_t kMaxOutputBytes = size_t{1} << 20U;
  ExecEvent all;
  while (!all.exit_code) {
    CO_ASSIGN_OR_RETURN(const ExecEvent event, co_await ReadExecEvent(config, events));
    all.out += event.out;
    if (all.out.size() > kMaxOutputBytes) {
      co_return hosted::BadReply(config, "a command has too much output");
    }
    if (all.err.size() < kMaxOutputBytes) all.err += event.err;
    all.exit_code = event.exit_code;
  }
  co_return all;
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

Task<absl::StatusOr<std::string>> Container::Run(std::string task, std::string script) {
  CO_ASSIGN_OR_RETURN(const auto events, co_await Exec(std::move(script)));
  const auto outcome = co_await WithTimeout(config().create_timeout, Gather(config(), *events));
  if (!outcome) {
    co_return Error(Reason::kBackendUnavailable, "the container did not ", task, " within ",
                    FormatDuration(config().create_timeout));
  }
  CO_ASSIGN_OR_RETURN(const ExecEvent all, *outcome);
  if (all.exit_code == 0) co_return all.out;
  co_return Error(Reason::kBackendFailed, "the container could not ", task, ": ",
                  config().Scrub(all.err));
}

Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Container::Persist(
    std::string excludes) {
  http::Request request;
  request.method = "POST";
  request.target = Route("/persist?excludes=" + http::Escape(excludes));
  request.timeout = config().create_timeout;
  auto archive = co_await ToItsEnd(api_.Open(std::move(request), hosted::Repeat::kNever));
  if (absl::StrContains(archive.status().message(), "tar failed")) {
    co_return Error(Reason::kBackendFailed, archive.status().message());
  }
  co_return archive;
}

Task<absl::Status> Container::Post(std::string route, Json body) {
  auto reply = ToItsEnd(api_.Post(Route(route), body, hosted::Repeat::kNever));
  co_return (co_await reply).status();
}

Task<absl::Status> Container::Delete() {
  deleted_ = true;
  co_await requests_.Join();
  co_return (co_await api_.Delete(Route(""))).status();
}

}  // namespace sandboxd::cloudflare
