#include "backends/runloop/execution_pipe.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/hosted/pipes.h"
#include "base/async/event_loop.h"
#include "base/status_macros.h"

namespace sandboxd::runloop {
namespace {

constexpr int kAskAgain = 408;

class EventsAndPosts : public hosted::Pipe {
 public:
  EventsAndPosts(hosted::Api api, std::string path)
      : api_(std::move(api)), path_(std::move(path)) {}

  // Runloop ends a stream with 408 after a while. The next goes on from the same byte.
  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    absl::StatusOr<std::optional<std::string>> output = co_await ReadEvent();
    while (hosted::RefusalOf(output.status()) == kAskAgain) {
      events_.reset();
      if (offset_ == opened_at_) co_await Sleep(hosted::Backoff(1));
      output = co_await ReadEvent();
    }
    co_return output;
  }

  Task<absl::Status> Write(std::string bytes) override {
    if (bytes.empty()) co_return absl::OkStatus();
    const Json body = {{"text", std::move(bytes)}};
    CO_ASSIGN_OR_RETURN(const Json reply,
                        co_await api_.Post(path_ + "/send_std_in", body, hosted::Repeat::kSafe));
    if (FlagAt(reply, "/success")) co_return absl::OkStatus();
    co_return hosted::BadReply(api_.config(), "the command took no input");
  }

 private:
  Task<absl::StatusOr<std::optional<std::string>>> ReadEvent() {
    if (events_ == nullptr) {
      http::Request request;
      request.target = absl::StrCat(path_, "/stream_stdout_updates?offset=", offset_);
      request.headers.push_back({"Accept", "text/event-stream"});
      opened_at_ = offset_;
      CO_ASSIGN_OR_RETURN(events_, co_await api_.Open(std::move(request), hosted::Repeat::kSafe));
    }
    CO_ASSIGN_OR_RETURN(const auto event, co_await hosted::ReadServerEvent(*events_));
    if (!event) co_return std::nullopt;
    const Json update = ParseJson(event->data);
    if (event->name == "error") {
      const bool timed_out =
          NumberAt(update, "/code") == kAskAgain || TextAt(update, "/code") == "408";
      co_return hosted::Refusal(api_.config(), timed_out ? kAskAgain : 500, event->data);
    }
    if (!update.is_object()) co_return hosted::BadReply(api_.config(), "an event is no JSON");
    std::string output = TextAt(update, "/output");
    offset_ += output.size();
    co_return output;
  }

  const hosted::Api api_;
  const std::string path_;
  std::unique_ptr<http::ResponseStream> events_;
  // Counted here: the SDK leaves open whether an event's offset is that of its start or its end.
  uint64_t offset_ = 0;
  uint64_t opened_at_ = 0;
};

}  // namespace

std::unique_ptr<hosted::Pipe> ExecutionPipe(hosted::Api api, std::string path) {
  return std::make_unique<EventsAndPosts>(std::move(api), std::move(path));
}

}  // namespace sandboxd::runloop
