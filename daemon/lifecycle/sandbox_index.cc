#include "daemon/lifecycle/sandbox_index.h"

#include <ranges>

namespace sandboxd {
namespace {

bool IsVisible(const SandboxEntry& entry) { return entry.record.phase != Phase::kCreating; }

}  // namespace

void SandboxIndex::Add(std::shared_ptr<SandboxEntry> entry) {
  const SandboxRecord& record = entry->record;
  if (!record.request.id.empty()) by_request_[record.request.id] = entry.get();
  if (!record.name.empty()) by_name_[record.name][record.sequence] = entry.get();
  all_[record.sequence] = live_[record.sequence] = entry.get();
  by_id_[record.id] = std::move(entry);
}

bool SandboxIndex::Remove(SandboxEntry& entry) {
  const SandboxRecord& record = entry.record;
  const auto owner = by_id_.extract(record.id);
  if (owner.empty()) return false;
  ReleaseRequest(entry);
  if (const auto named = by_name_.find(record.name); named != by_name_.end()) {
    named->second.erase(record.sequence);
    if (named->second.empty()) by_name_.erase(named);
  }
  all_.erase(record.sequence);
  live_.erase(record.sequence);
  ended_.erase({record.end_time, &entry});
  Unschedule(entry);
  return true;
}

void SandboxIndex::MarkEnded(SandboxEntry& entry) {
  live_.erase(entry.record.sequence);
  ended_.emplace(entry.record.end_time, &entry);
}

void SandboxIndex::ReleaseRequest(const SandboxEntry& entry) {
  if (FindByRequest(entry.record.request.id) == &entry) by_request_.erase(entry.record.request.id);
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

SandboxEntry* SandboxIndex::Find(std::string_view id_or_name) const {
  const auto found = by_id_.find(id_or_name);
  if (found == by_id_.end()) return NewestNamed(id_or_name, IsVisible);
  return IsVisible(*found->second) ? found->second.get() : nullptr;
}

SandboxEntry* SandboxIndex::FindByRequest(std::string_view request_id) const {
  const auto found = by_request_.find(request_id);
  return found == by_request_.end() ? nullptr : found->second;
}

SandboxEntry* SandboxIndex::FindNameHolder(std::string_view name) const {
  // Nothing can take a name that is held, so only the newest can hold it.
  SandboxEntry* const newest = NewestNamed(name, [](const SandboxEntry&) { return true; });
  return newest != nullptr && newest->holds_name() ? newest : nullptr;
}

bool SandboxIndex::IsLive(std::string_view id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() && found->second->record.phase != Phase::kEnded;
}

SandboxEntry* SandboxIndex::NewestNamed(std::string_view name,
                                        bool (*accepts)(const SandboxEntry&)) const {
  const auto named = by_name_.find(name);
  if (named == by_name_.end()) return nullptr;
  for (const auto& [sequence, entry] : std::views::reverse(named->second)) {
    if (accepts(*entry)) return entry;
  }
  return nullptr;
}

}  // namespace sandboxd
