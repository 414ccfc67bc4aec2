#include "daemon/auth/tokens.h"

#include <algorithm>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/auth/token_text.h"
#include "daemon/core/error.h"
#include "daemon/store/store.h"
#include "daemon/store/uncancelled.h"

namespace sandboxd {
namespace {

using Clock = std::chrono::system_clock;

constexpr const char* kTokenDocument = "token";
// Sleep follows the steady clock, and expiry the wall clock, which can jump.
constexpr std::chrono::nanoseconds kLongestSleep = std::chrono::seconds(30);

std::pair<std::string, bool> CountedAs(const TokenRecord& token) {
  return {token.tenant, !token.sandbox_id.empty()};
}

Change Erasing(const std::vector<std::string>& ids) {
  Change change;
  for (const std::string& id : ids) {
    change.erase_documents.push_back({.kind = kTokenDocument, .key = id});
  }
  return change;
}

}  // namespace

absl::Status Tokens::Load(Parents configured) {
  for (const Document& document : store_.TakeDocuments(kTokenDocument)) {
    ASSIGN_OR_RETURN(TokenRecord token, TokenFromJson(document.record));
    Add(std::move(token));
  }
  Configure(std::move(configured));
  tasks_.Spawn(SweepExpired());
  return absl::OkStatus();
}

void Tokens::Configure(Parents configured) {
  configured_ = std::move(configured);
  Discard(IdsOf([this](const TokenRecord& token) {
    if (token.parent.empty() || by_digest_.contains(token.parent)) return false;
    const auto parent = configured_.find(token.parent);
    return parent == configured_.end() || parent->second != token.tenant;
  }));
}

const TokenRecord* Tokens::IfValid(const Entry& entry) {
  return !entry.barred && Clock::now() < entry.record.expire_time ? &entry.record : nullptr;
}

const TokenRecord* Tokens::FindByDigest(std::string_view digest) const {
  const auto found = by_digest_.find(digest);
  return found == by_digest_.end() ? nullptr : IfValid(*found->second);
}

const TokenRecord* Tokens::Find(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : IfValid(found->second);
}

std::vector<const TokenRecord*> Tokens::List(std::string_view after, size_t count,
                                             Filter filter) const {
  std::vector<const TokenRecord*> page;
  for (auto it = by_id_.upper_bound(after); it != by_id_.end() && page.size() < count; ++it) {
    if (filter(it->second.record) && IfValid(it->second)) page.push_back(&it->second.record);
  }
  return page;
}

std::vector<std::string> Tokens::IdsOf(Filter filter) const {
  std::vector<std::string> selected;
  for (const auto& [id, entry] : by_id_) {
    if (filter(entry.record)) selected.push_back(id);
  }
  return selected;
}

const TokenRecord* Tokens::FindStored(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second.record;
}

absl::Status Tokens::CheckRoom(const TokenRecord& token) const {
  const auto count = counts_.find(CountedAs(token));
  if (count == counts_.end() || count->second < max_per_tenant_) return absl::OkStatus();
  return Error(Reason::kLimitReached, "the tenant ", Quoted(token.tenant), " already has ",
               max_per_tenant_, " tokens of this kind; revoke some, or give them a shorter ttl");
}

Task<absl::StatusOr<std::pair<TokenRecord, std::string>>> Tokens::Create(TokenRecord token) {
  CO_RETURN_IF_ERROR(CheckRoom(token));
  if (!token.parent.empty() && !configured_.contains(token.parent)) {
    const TokenRecord* const parent = FindByDigest(token.parent);
    if (parent == nullptr) {
      co_return Error(Reason::kUnauthenticated, "the caller's token has expired or was revoked");
    }
    token.expire_time = std::min(token.expire_time, parent->expire_time);
  }
  CO_ASSIGN_OR_RETURN(std::string text, NewTokenText());
  token.digest = DigestOf(text);
  CO_RETURN_IF_ERROR(co_await Uncancelled(tasks_, Insert(token)));
  co_return std::pair(std::move(token), std::move(text));
}

Task<absl::Status> Tokens::Insert(TokenRecord token) {
  // It counts, and can be revoked, from now on. Nobody has its text until it has been stored.
  Add(token);
  added_.NotifyAll();
  Change change;
  change.put_documents.push_back(
      {.kind = kTokenDocument, .key = token.id, .record = ToJson(token)});
  const absl::Status status = co_await store_.Commit(std::move(change));
  if (!status.ok()) Remove(token.id);
  co_return status;
}

Task<absl::Status> Tokens::Revoke(std::vector<std::string> ids) {
  if (ids.empty()) co_return absl::OkStatus();
  co_return co_await Uncancelled(tasks_, Erase(std::move(ids)));
}

Task<absl::Status> Tokens::Erase(std::vector<std::string> ids) {
  const absl::Status status = co_await store_.Commit(Erasing(ids));
  // Only now, since children may have been made in the meantime. Load drops any that a crash
  // leaves.
  const std::vector<std::string> children = ChildrenOf(ids);
  withdrawn_.NotifyAll();
  if (status.ok()) {
    for (const std::string& id : ids) Remove(id);
    Discard(children);
    co_return status;
  }
  ids.insert(ids.end(), children.begin(), children.end());
  for (const std::string& id : ids) {
    if (const auto found = by_id_.find(id); found != by_id_.end()) found->second.barred = true;
  }
  co_return Error(Reason::kStateUnavailable, status.message(),
                  "; the token is refused only until the daemon stops, so repeat the call");
}

std::vector<std::string> Tokens::ChildrenOf(const std::vector<std::string>& ids) const {
  std::set<std::string_view> parents;
  for (const std::string& id : ids) {
    const TokenRecord* const token = FindStored(id);
    if (token != nullptr && token->sandbox_id.empty()) parents.insert(token->digest);
  }
  if (parents.empty()) return {};
  return IdsOf([&](const TokenRecord& token) { return parents.contains(token.parent); });
}

void Tokens::Add(TokenRecord token) {
  Entry& entry = by_id_[token.id];
  ++counts_[CountedAs(token)];
  by_expiry_.emplace(token.expire_time, token.id);
  by_digest_[token.digest] = &entry;
  entry.record = std::move(token);
}

void Tokens::Remove(const std::string& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return;
  const TokenRecord& token = found->second.record;
  if (--counts_[CountedAs(token)] == 0) counts_.erase(CountedAs(token));
  by_expiry_.erase({token.expire_time, id});
  by_digest_.erase(token.digest);
  by_id_.erase(found);
}

void Tokens::Discard(const std::vector<std::string>& ids) {
  if (ids.empty()) return;
  for (const std::string& id : ids) Remove(id);
  withdrawn_.NotifyAll();
  tasks_.Spawn(store_.CommitEventually(Erasing(ids)));
}

Task<> Tokens::SweepExpired() {
  while (true) {
    const Clock::time_point now = Clock::now();
    std::vector<std::string> expired;
    for (const auto& [time, id] : by_expiry_) {
      if (time > now) break;
      expired.push_back(id);
    }
    Discard(expired);
    if (by_expiry_.empty()) {
      co_await added_.Wait();
    } else {
      const std::chrono::nanoseconds left = by_expiry_.begin()->first - now;
      co_await WithTimeout(std::min(left, kLongestSleep), NextNotification(added_));
    }
  }
}

}  // namespace sandboxd
