#include "daemon/ports/previews.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/auth/token_text.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"
#include "daemon/store/uncancelled.h"

namespace sandboxd {
namespace {

// Sleep follows the steady clock and expiry the wall clock, which can jump.
constexpr std::chrono::minutes kLongestNap{1};

Change Erasing(const std::string& id) {
  return {.erase_documents = {{.kind = kPreviewDocument, .key = id}}};
}

Task<absl::Status> UntilExpiredOrForgotten(Preview& preview) {
  const std::optional<Time> expiry = preview.record.expire_time;
  while (!preview.forgotten && (!expiry || Now() < *expiry)) {
    if (expiry) {
      const auto nap = std::min<std::chrono::nanoseconds>(*expiry - Now(), kLongestNap);
      co_await WithTimeout(nap, NextNotification(preview.changed));
    } else {
      co_await preview.changed.Wait();
    }
  }
  co_return absl::OkStatus();
}

}  // namespace

Caller Preview::Visitor() const {
  return {.name = "preview:" + record.id, .tenant = record.tenant, .sandbox_id = record.sandbox_id};
}

Task<> Preview::UntilClosed() {
  while (!closed) co_await changed.Wait();
}

absl::Status Previews::Recover() {
  for (const Document& document : store_.TakeDocuments(kPreviewDocument)) {
    ASSIGN_OR_RETURN(PreviewRecord record, ReadPreviewDocument(document));
    if (!Keep(std::move(record)).ok()) tasks_.Spawn(store_.CommitEventually(Erasing(document.key)));
  }
  return absl::OkStatus();
}

Task<absl::StatusOr<Previews::Made>> Previews::Add(const Caller& caller,
                                                   const SandboxFacts& sandbox, uint16_t port,
                                                   std::optional<std::chrono::nanoseconds> ttl) {
  Made made;
  CO_ASSIGN_OR_RETURN(made.token, NewTokenText());
  PreviewRecord& record = made.record;
  record.id = RandomId(kPreviewIdPrefix);
  record.digest = DigestOf(made.token);
  record.tenant = sandbox.tenant;
  record.sandbox_id = sandbox.id;
  record.port = port;
  record.creator = caller.name;
  record.create_time = Now();
  if (ttl) record.expire_time = record.create_time + *ttl;
  if (const auto others = by_sandbox_.find(sandbox.id); others != by_sandbox_.end()) {
    record.create_time =
        std::max(record.create_time, others->second.rbegin()->first + Time::duration(1));
  }

  CO_RETURN_IF_ERROR(CheckRoom(sandbox.id));
  AuditRecord entry = {.action = "port.expose",
                       .caller = caller.name,
                       .tenant = sandbox.tenant,
                       .sandbox = &sandbox};
  entry.details.emplace_back("port", int64_t{port});
  entry.details.emplace_back("preview", record.id);
  if (ttl) entry.details.emplace_back("ttl", FormatDuration(*ttl));
  CO_ASSIGN_OR_RETURN(AuditedAction action, AuditedAction::Begin(audit_, entry));

  const absl::StatusOr<std::shared_ptr<Preview>> preview = Keep(record);
  absl::Status status = preview.status();
  if (status.ok()) status = co_await Uncancelled(tasks_, Insert(*preview));
  action.Finish(status);
  CO_RETURN_IF_ERROR(status);
  co_return made;
}

std::shared_ptr<Preview> Previews::Find(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() && found->second->IsOpen() ? found->second : nullptr;
}

Previews::Selection Previews::Of(const std::string& sandbox_id) const {
  Selection previews;
  if (const auto found = by_sandbox_.find(sandbox_id); found != by_sandbox_.end()) {
    for (const auto& [time, preview] : found->second) previews.push_back(preview);
  }
  return previews;
}

Task<absl::Status> Previews::Close(const Caller& caller, Selection previews) {
  if (previews.empty()) co_return absl::OkStatus();
  for (const auto& preview : previews) Withdraw(*preview, caller.name, "closed");
  co_return co_await Uncancelled(tasks_, Erase(std::move(previews)));
}

absl::Status Previews::CheckRoom(const std::string& sandbox_id) const {
  const auto own = by_sandbox_.find(sandbox_id);
  if (own != by_sandbox_.end() && own->second.size() >= settings_.per_sandbox) {
    return Error(Reason::kLimitReached, "the sandbox has ", own->second.size(),
                 " previews; close some, or raise previews.per_sandbox");
  }
  if (by_id_.size() < settings_.total) return absl::OkStatus();
  return Error(Reason::kLimitReached, "the daemon has ", by_id_.size(),
               " previews; try again later, or raise previews.total");
}

absl::StatusOr<std::shared_ptr<Preview>> Previews::Keep(PreviewRecord record) {
  auto preview = std::make_shared<Preview>();
  preview->record = std::move(record);
  const PreviewRecord& kept = preview->record;
  ASSIGN_OR_RETURN(SandboxUse use, sandboxes_.Follow(preview->Visitor(), kept.sandbox_id));
  preview->sandbox = use.facts();
  by_id_[kept.id] = preview;
  by_sandbox_[kept.sandbox_id][kept.create_time] = preview;
  tasks_.Spawn(Watch(preview, std::move(use)));
  return preview;
}

Task<absl::Status> Previews::Insert(std::shared_ptr<Preview> preview) {
  if (preview->forgotten) co_return absl::OkStatus();  // It has expired already.
  Change change;
  change.put_documents.push_back(PreviewDocument(preview->record));
  const absl::Status stored = co_await store_.Commit(std::move(change));
  if (!stored.ok()) Forget(*preview);
  co_return stored;
}

Task<absl::Status> Previews::Erase(Selection previews) {
  Change change;
  for (const auto& preview : previews) {
    change.erase_documents.push_back(Erasing(preview->record.id).erase_documents.front());
  }
  const absl::Status stored = co_await store_.Commit(std::move(change));
  if (!stored.ok()) {
    co_return Error(Reason::kStateUnavailable, stored.message(),
                    "; the preview is closed only until the daemon stops, so repeat the call");
  }
  for (const auto& preview : previews) Forget(*preview);
  co_return stored;
}

Task<> Previews::Watch(std::shared_ptr<Preview> preview, SandboxUse use) {
  const absl::Status running = co_await use.UnlessEnded(UntilExpiredOrForgotten(*preview));
  if (preview->forgotten) co_return;
  Withdraw(*preview, "daemon", running.ok() ? "expired" : "sandbox_ended");
  Forget(*preview);
  // If this is lost, the next daemon comes to the same end.
  tasks_.Spawn(store_.CommitEventually(Erasing(preview->record.id)));
}

void Previews::Withdraw(Preview& preview, std::string_view caller, std::string cause) {
  if (std::exchange(preview.closed, true)) return;
  preview.changed.NotifyAll();
  audit_.Note({.action = "port.close",
               .caller = caller,
               .tenant = preview.record.tenant,
               .sandbox = &preview.sandbox,
               .details = {{"port", int64_t{preview.record.port}},
                           {"preview", preview.record.id},
                           {"cause", std::move(cause)}}});
}

void Previews::Forget(Preview& preview) {
  if (std::exchange(preview.forgotten, true)) return;
  preview.closed = true;
  preview.changed.NotifyAll();
  by_id_.erase(preview.record.id);
  const auto siblings = by_sandbox_.find(preview.record.sandbox_id);
  siblings->second.erase(preview.record.create_time);
  if (siblings->second.empty()) by_sandbox_.erase(siblings);
}

}  // namespace sandboxd
