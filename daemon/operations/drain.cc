#include "daemon/operations/drain.h"

#include <chrono>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/audit/noted_first.h"
#include "daemon/store/uncancelled.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr const char* kDrainDocument = "drain";
// The document's key is its version, and its record the start time.
constexpr const char* kDrainVersion = "1";

}  // namespace

Drain::Drain(SandboxManager& sandboxes, Store& store, AuditLog& audit,
             std::function<void()> on_change)
    : sandboxes_(sandboxes), store_(store), audit_(audit), on_change_(std::move(on_change)) {
  for (const Document& document : store_.TakeDocuments(kDrainDocument)) {
    int64_t nanoseconds = 0;
    start_time_ = absl::SimpleAtoi(document.record, &nanoseconds)
                      ? Time(std::chrono::nanoseconds(nanoseconds))
                      : Now();
    sandboxes_.SetDraining(true);
    Log(LogLevel::kWarning, "the daemon is still draining, so it makes no new sandbox",
        {{"remedy", "run `sandboxctl undrain`"}});
  }
}

Task<absl::Status> Drain::Set(bool draining, std::string caller) {
  return Uncancelled(tasks_, SetInTurn(draining, std::move(caller)));
}

Drain::Progress Drain::progress() const {
  Progress progress = {.start_time = start_time_};
  for (const auto& [sequence, entry] : sandboxes_.index().live()) {
    ++progress.sandboxes;
    if (entry->paused()) ++progress.paused;
  }
  return progress;
}

Task<absl::Status> Drain::SetInTurn(bool draining, std::string caller) {
  while (changing_) co_await changed_.Wait();
  if (draining == start_time_.has_value()) co_return absl::OkStatus();
  const Time now = Now();
  Change change;
  (draining ? change.put_documents : change.erase_documents)
      .push_back({kDrainDocument, kDrainVersion,
                  absl::StrCat(std::chrono::nanoseconds(now.time_since_epoch()).count())});
  changing_ = true;
  std::vector<AuditRecord> records = {{.action = draining ? "daemon.drain" : "daemon.undrain",
                                       .caller = caller,
                                       .outcome = kSucceeded}};
  const absl::Status stored =
      co_await NotedFirst(audit_, std::move(records), store_.Commit(std::move(change)));
  changing_ = false;
  changed_.NotifyAll();
  CO_RETURN_IF_ERROR(stored);
  start_time_ = draining ? std::optional(now) : std::nullopt;
  sandboxes_.SetDraining(draining);
  Log(LogLevel::kInfo, draining ? "draining" : "no longer draining");
  on_change_();
  co_return absl::OkStatus();
}

}  // namespace sandboxd
