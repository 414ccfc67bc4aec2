#include "backends/hosted/inventory.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "backends/hosted/api.h"
#include "backends/hosted/errors.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"

namespace sandboxd::hosted {
namespace {

constexpr size_t kMaxPages = 2000;
constexpr size_t kMaxAbandoned = 1024;

// Names are short at some providers, so this is FNV-1a of the two, which must never change.
std::string OwnerOf(const BackendContext& context) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char each : context.instance_id + "-" + context.name) {
    hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3;
  }
  return absl::StrCat("sbd", absl::Hex(hash >> 12U, absl::kZeroPad13));
}

bool IsDaemonsId(std::string_view id) {
  const auto is_plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  return absl::ConsumePrefix(&id, kSandboxIdPrefix) && id.size() == kRandomIdLength &&
         std::ranges::all_of(id, is_plain);
}

// The daemon's id in a name at the provider, or nothing if that is somebody else's.
std::optional<std::string> IdIn(std::string_view name, const std::string& owner) {
  if (!absl::ConsumePrefix(&name, owner + "-") || !IsDaemonsId(name)) return std::nullopt;
  return std::string(name);
}

bool IsNativeId(const std::string& text) {
  return !text.empty() && text.size() <= 512 && Printable(text) == text && text != "." &&
         text != "..";
}

}  // namespace

Inventory::Inventory(const BackendContext& context, const Config& config, Provider& provider,
                     WorkerPool& worker)
    : config_(config),
      provider_(provider),
      owner_(OwnerOf(context)),
      ledger_(context.state_directory / "sandboxes", worker) {}

Task<absl::StatusOr<std::unique_ptr<Machine>>> Inventory::Make(std::string id, Order order) {
  order.name = NameOf(id);
  order.owner = owner_;
  if (!config_.traits.can_list) CO_RETURN_IF_ERROR(co_await ledger_.Put(id, std::string()));
  doubted_.insert(id);
  const bool wants_firewall = order.wants_firewall;
  absl::StatusOr<std::unique_ptr<Machine>> made = co_await provider_.Create(std::move(order));
  if (made.ok() && !IsNativeId((*made)->native_id())) {
    made = BadReply(config_, "it has no usable id for the sandbox");
  }
  if (made.ok()) Note(id, (*made)->native_id());
  if (!IsInDoubt(made.status())) {
    doubted_.erase(id);
    // A 429 may answer the repeat of a request that took effect. A firewall is made first.
    if (!made.ok() && RefusalOf(made.status()) != 429 && !wants_firewall) refused_.insert(id);
    co_return made;
  }
  for (int attempt = 1; attempt < kAttempts && config_.traits.can_list; ++attempt) {
    co_await Sleep(Backoff(attempt));
    const absl::StatusOr<std::set<std::string>> found = co_await Find(id);
    if (!found.ok()) break;
    if (found->empty()) continue;
    doubted_.erase(id);
    known_[id] = *found;
    co_return provider_.Attach(*found->begin());
  }
  co_return made;
}

Task<absl::Status> Inventory::Destroy(std::string id) {
  if (!known_.contains(id)) {
    const absl::StatusOr<std::set<std::string>> found = co_await Find(id);
    if (!found.ok()) co_return refused_.erase(id) > 0 ? absl::OkStatus() : found.status();
    known_[id] = *found;
  }
  const absl::Status removed = co_await Remove(id, known_[id]);
  // Whatever refused the create is likely to refuse this too.
  if (refused_.erase(id) == 0 || config_.traits.can_list) CO_RETURN_IF_ERROR(removed);
  if (!config_.traits.can_list && removed.ok()) CO_RETURN_IF_ERROR(co_await ledger_.Erase(id));
  if (doubted_.erase(id) > 0 && known_[id].empty() && abandoned_.size() < kMaxAbandoned) {
    abandoned_.insert(id);
    if (sweeping_.empty()) sweeping_.Spawn(SweepLatecomers());
  }
  known_.erase(id);
  co_return absl::OkStatus();
}

Task<absl::StatusOr<std::vector<std::string>>> Inventory::List() {
  std::vector<std::string> ids;
  if (!config_.traits.can_list) {
    CO_ASSIGN_OR_RETURN(const auto entries, co_await ledger_.Read());
    for (const auto& [id, nothing] : entries) {
      if (IsDaemonsId(id)) ids.push_back(id);
    }
    co_return ids;
  }
  CO_ASSIGN_OR_RETURN(NativeIds found, co_await ScanWithFirewalls());
  for (auto& [id, native_ids] : found) {
    ids.push_back(id);
    if (!native_ids.empty()) known_[id].merge(native_ids);
  }
  co_return ids;
}

Task<absl::StatusOr<Inventory::NativeIds>> Inventory::Scan() {
  NativeIds found;
  std::set<std::string> cursors;
  std::string cursor;
  do {
    if (!cursors.insert(cursor).second || cursors.size() > kMaxPages) {
      co_return BadReply(config_, "its list of sandboxes does not end");
    }
    CO_ASSIGN_OR_RETURN(Page page, co_await provider_.List(owner_, cursor));
    for (const Listed& listed : page.sandboxes) {
      const std::optional<std::string> id = IdIn(listed.name, owner_);
      if (id && IsNativeId(listed.native_id)) found[*id].insert(listed.native_id);
    }
    cursor = std::move(page.next);
  } while (!cursor.empty());
  co_return found;
}

Task<absl::StatusOr<Inventory::NativeIds>> Inventory::ScanWithFirewalls() {
  CO_ASSIGN_OR_RETURN(NativeIds found, co_await Scan());
  if (!config_.traits.firewall_is_separate) co_return found;
  CO_ASSIGN_OR_RETURN(const auto names, co_await provider_.ListFirewalls(owner_));
  for (const std::string& name : names) {
    if (const std::optional<std::string> id = IdIn(name, owner_)) found.try_emplace(*id);
  }
  co_return found;
}

Task<absl::StatusOr<std::set<std::string>>> Inventory::Find(const std::string& id) {
  NativeIds found;
  if (config_.traits.can_list) {
    CO_ASSIGN_OR_RETURN(found, co_await Scan());
  } else {
    found[id].insert(provider_.NativeIdOf(NameOf(id)));
  }
  co_return found[id];
}

Task<absl::Status> Inventory::Remove(std::string id, std::set<std::string> native_ids) {
  for (const std::string& native_id : native_ids) {
    const absl::Status deleted = co_await provider_.Delete(native_id);
    if (RefusalOf(deleted) != kNotFound) CO_RETURN_IF_ERROR(deleted);
  }
  if (!config_.traits.firewall_is_separate) co_return absl::OkStatus();
  // Last, since a sandbox that has lost its firewall may be open.
  co_return co_await provider_.DeleteFirewall(NameOf(id));
}

// It looks for about ten minutes. What comes later is left to its expiry, or the next start.
Task<> Inventory::SweepLatecomers() {
  constexpr std::chrono::seconds kLongestPause{256};
  while (!abandoned_.empty()) {
    const std::set<std::string> awaited = abandoned_;
    for (std::chrono::seconds pause{2}; pause <= kLongestPause; pause *= 2) {
      co_await Sleep(pause);
      const absl::StatusOr<NativeIds> found = co_await ScanWithFirewalls();
      if (!found.ok()) continue;
      for (const auto& [id, native_ids] : *found) {
        if (!abandoned_.contains(id)) continue;
        const absl::Status removed = co_await Remove(id, native_ids);
        if (removed.ok() && !native_ids.empty()) abandoned_.erase(id);
      }
      if (abandoned_.empty()) break;
    }
    for (const std::string& id : awaited) abandoned_.erase(id);
  }
}

}  // namespace sandboxd::hosted
