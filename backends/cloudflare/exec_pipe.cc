#include "backends/cloudflare/exec_pipe.h"

#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cloudflare/exec_events.h"
#include "backends/hosted/pipes.h"
#include "base/status_macros.h"

namespace sandboxd::cloudflare {
namespace {

// The container's server never finishes a write that finds a FIFO full. So a longer piece of input
// goes to a file, and the FIFO gets "@" and the file's number.
constexpr size_t kMaxLineBytes = 2000;

// A container sleeps, and loses its disk, after 10 minutes without a request.
constexpr std::chrono::minutes kStayAwakeEvery{3};

// The bridge keeps all of a command's output in memory, so each exec passes on 16 MiB at most. It
// reads descriptor 4. Descriptor 3 only keeps the opening of that from waiting for a writer.
constexpr const char* kOpenOutput = "exec 3<>$p.out 4<$p.out";
constexpr const char* kPassOnOutput = "exec dd bs=32k count=512 status=none <&4 3>&-";

std::string FirstScript(const std::string& stem, const std::string& script) {
  constexpr const char* kFeed =
      R"(while read -r l; do case $l in !) break;; @*) cat $p.${l#@}; rm $p.${l#@};; )"
      R"(*) printf '%s\n' "$l";; esac; done <&5 2>/dev/null)";
  return absl::Substitute(
      "p=$0; mkdir -p -m 700 $1 && rm -f $1/* && mkfifo $$p.in $$p.out && $2 5<>$$p.in || exit; "
      "(exec >&3 2>&3 3>&- 4<&-; $3 | { /bin/sh -c $4 5<&-; echo ! >&5; }) & $5 5<&-",
      stem, kPipeFolder, kOpenOutput, kFeed, hosted::ShellQuoted(script), kPassOnOutput);
}

class ExecPipe : public hosted::Pipe {
 public:
  ExecPipe(std::shared_ptr<Container> container, std::string stem,
           std::unique_ptr<http::ResponseStream> events)
      : container_(std::move(container)), stem_(std::move(stem)), events_(std::move(events)) {
    waker_.Spawn(StayAwake());
  }

  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    CO_ASSIGN_OR_RETURN(const ExecEvent event,
                        co_await ReadExecEvent(container_->config(), *events_));
    had_output_ = had_output_ || !event.out.empty();
    if (event.exit_code) {
      if (!std::exchange(had_output_, false)) co_return std::nullopt;
      std::string next =
          absl::StrCat("p=", stem_, "; [ -p $p.out ] && ", kOpenOutput, " && ", kPassOnOutput);
      CO_ASSIGN_OR_RETURN(events_, co_await container_->Exec(std::move(next)));
    }
    co_return event.out + event.err;
  }

  Task<absl::Status> Write(std::string bytes) override {
    if (bytes.size() > kMaxLineBytes) {
      const std::string number = absl::StrCat(++files_);
      CO_RETURN_IF_ERROR(co_await Put(number, std::exchange(bytes, "@" + number)));
    }
    co_return co_await Put("in", bytes + "\n");
  }

 private:
  // It may arrive twice: the reader skips text that it has had, and a file is read only once.
  Task<absl::Status> Put(const std::string& name, std::string bytes) {
    return container_->PutFile(absl::StrCat(stem_, ".", name), std::move(bytes));
  }

  Task<> StayAwake() {
    while (true) {
      co_await Sleep(kStayAwakeEvery);
      (co_await Put("in", "\n")).IgnoreError();
    }
  }

  const std::shared_ptr<Container> container_;
  const std::string stem_;  // Of the paths of its files.
  std::unique_ptr<http::ResponseStream> events_;
  bool had_output_ = false;
  uint64_t files_ = 0;
  TaskGroup waker_;
};

}  // namespace

Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> RunWithPipe(
    std::shared_ptr<Container> container, std::string script) {
  // A late write to an earlier pipe must not reach this one.
  std::string stem =
      absl::StrCat(kPipeFolder, "/", std::chrono::system_clock::now().time_since_epoch().count());
  CO_ASSIGN_OR_RETURN(auto events, co_await container->Exec(FirstScript(stem, script)));
  co_return std::make_unique<ExecPipe>(std::move(container), std::move(stem), std::move(events));
}

}  // namespace sandboxd::cloudflare
