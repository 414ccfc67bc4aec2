#include "daemon/lifecycle/sandbox_index.h"

#include <ranges>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "daemon/lifecycle/tenant_bounds.h"

namespace sandboxd {
namespace {

bool IsVisible(const SandboxEntry& entry) { return entry.record.phase != Phase::kCreating; }

std::string Key(std::string_view tenant, std::string_view name) {
  return absl::StrCat(tenant, "/", name);
}

void Unlist(auto& lists, const auto& key, uint64_t sequence) {
  const auto list = lists.find(key);
  if (list == lists.end()) return;
  list->second.erase(sequence);
  if (list->second.empty()) lists.erase(list);
}

}  // namespace

void SandboxIndex::Add(std::shared_ptr<SandboxEntry> entry) {
  const SandboxRecord& record = entry->record;
  if (!record.request.id.empty()) by_request_[Key(record.tenant, record.request.id)] = entry.get();
  if (!record.name.empty())
    by_name_[Key(record.tenant, record.name)][record.sequence] = entry.get();
  Holdings& holdings = by_tenant_[record.tenant];
  Charge(record.spec.resources, holdings.used);
  holdings.all[record.sequence] = holdings.live[record.sequence] = live_[record.sequence] =
      entry.get();
  for (const auto& label : record.labels) holdings.by_label[label][record.sequence] = entry.get();
  by_id_[record.id] = std::move(entry);
}

bool SandboxIndex::Remove(SandboxEntry& entry) {
  const SandboxRecord& record = entry.record;
  const auto owner = by_id_.extract(record.id);
  if (owner.empty()) return false;
  ReleaseRequest(entry);
  Unlist(by_name_, Key(record.tenant, record.name), record.sequence);
  LeaveTheLiving(record);
  const auto holdings = by_tenant_.find(record.tenant);
  for (const auto& label : record.labels) Unlist(holdings->second.by_label, label, record.sequence);
  holdings->second.all.erase(record.sequence);
  if (holdings->second.all.empty()) by_tenant_.erase(holdings);
  ended_.erase({record.end_time, &entry});
  Unschedule(entry);
  return true;
}

void SandboxIndex::MarkEnded(SandboxEntry& entry) {
  LeaveTheLiving(entry.record);
  ended_.emplace(entry.record.end_time, &entry);
}

void SandboxIndex::ReleaseRequest(const SandboxEntry& entry) {
  const auto found = by_request_.find(Key(entry.record.tenant, entry.record.request.id));
  if (found != by_request_.end() && found->second == &entry) by_request_.erase(found);
}

void SandboxIndex::Schedule(SandboxEntry& entry, Time time) {
  Unschedule(entry);
  entry.review_time = time;
  agenda_.emplace(time, &entry);
}

void SandboxIndex::Unschedule(SandboxEntry& entry) {
  if (entry.review_time) agenda_.erase({*entry.review_time, &entry});
  entry.review_time.reset();
}

SandboxEntry* SandboxIndex::Find(std::string_view tenant, std::string_view id_or_name) const {
  const auto found = by_id_.find(id_or_name);
  if (found == by_id_.end()) return NewestNamed(tenant, id_or_name, IsVisible);
  SandboxEntry& entry = *found->second;
  return entry.record.tenant == tenant && IsVisible(entry) ? &entry : nullptr;
}

SandboxEntry* SandboxIndex::FindByRequest(std::string_view tenant,
                                          std::string_view request_id) const {
  const auto found = by_request_.find(Key(tenant, request_id));
  return found == by_request_.end() ? nullptr : found->second;
}

SandboxEntry* SandboxIndex::FindNameHolder(std::string_view tenant, std::string_view name) const {
  // Nothing can take a name that is held, so only the newest can hold it.
  SandboxEntry* const newest = NewestNamed(tenant, name, [](const SandboxEntry&) { return true; });
  return newest != nullptr && newest->holds_name() ? newest : nullptr;
}

bool SandboxIndex::IsLive(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() && found->second->record.phase != Phase::kEnded;
}

const SandboxIndex::BySequence& SandboxIndex::Candidates(std::string_view tenant,
                                                         const Labels& labels,
                                                         bool include_ended) const {
  static const absl::NoDestructor<BySequence> none;
  const Holdings& own = Of(tenant);
  const BySequence* shortest = include_ended ? &own.all : &own.live;
  for (const auto& label : labels) {
    const auto labelled = own.by_label.find(label);
    if (labelled == own.by_label.end()) return *none;
    if (labelled->second.size() < shortest->size()) shortest = &labelled->second;
  }
  return *shortest;
}

const SandboxIndex::Holdings& SandboxIndex::Of(std::string_view tenant) const {
  static const absl::NoDestructor<Holdings> nothing;
  const auto found = by_tenant_.find(tenant);
  return found == by_tenant_.end() ? *nothing : found->second;
}

void SandboxIndex::LeaveTheLiving(const SandboxRecord& record) {
  if (live_.erase(record.sequence) == 0) return;
  Holdings& holdings = by_tenant_.at(record.tenant);
  holdings.live.erase(record.sequence);
  Refund(record.spec.resources, holdings.used);
}

SandboxEntry* SandboxIndex::NewestNamed(std::string_view tenant, std::string_view name,
                                        bool (*accepts)(const SandboxEntry&)) const {
  const auto named = by_name_.find(Key(tenant, name));
  if (named == by_name_.end()) return nullptr;
  for (const auto& [sequence, entry] : std::views::reverse(named->second)) {
    if (accepts(*entry)) return entry;
  }
  return nullptr;
}

}  // namespace sandboxd
