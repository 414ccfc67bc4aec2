#ifndef DAEMON_LIFECYCLE_SANDBOX_INDEX_H_
#define DAEMON_LIFECYCLE_SANDBOX_INDEX_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daemon/core/tenant.h"
#include "daemon/lifecycle/sandbox_entry.h"

namespace sandboxd {

// Owns the entries, and finds them without looking at the others. Lookups return null for none.
class SandboxIndex {
 public:
  using BySequence = std::map<uint64_t, SandboxEntry*>;
  using ByTime = std::set<std::pair<Time, SandboxEntry*>>;

  // What one tenant has.
  struct Holdings {
    BySequence all;
    BySequence live;
    std::map<std::pair<std::string, std::string>, BySequence> by_label;
    Quota used;  // By those that are live.
  };

  void Add(std::shared_ptr<SandboxEntry> entry);
  // May destroy the entry. False if it was not here.
  bool Remove(SandboxEntry& entry);
  // For an entry that has just reached kEnded.
  void MarkEnded(SandboxEntry& entry);
  // Lets another sandbox have the entry's request id.
  void ReleaseRequest(const SandboxEntry& entry);
  // Replaces the entry's place on the agenda.
  void Schedule(SandboxEntry& entry, Time time);
  void Unschedule(SandboxEntry& entry);

  // What a tenant sees: its sandbox with this id, or else its newest with this name.
  SandboxEntry* Find(std::string_view tenant, std::string_view id_or_name) const;
  SandboxEntry* FindByRequest(std::string_view tenant, std::string_view request_id) const;
  SandboxEntry* FindNameHolder(std::string_view tenant, std::string_view name) const;
  // Whether something other than an ended sandbox has this id.
  bool IsLive(std::string_view id) const;

  // The shortest list that holds all of a tenant's sandboxes with these labels. It may hold others.
  const BySequence& Candidates(std::string_view tenant, const Labels& labels,
                               bool include_ended) const;

  const Holdings& Of(std::string_view tenant) const;
  const BySequence& live() const { return live_; }  // All that have not reached kEnded.
  const ByTime& ended() const { return ended_; }    // By end time.
  const ByTime& agenda() const { return agenda_; }  // By review time.

 private:
  void LeaveTheLiving(const SandboxRecord& record);
  SandboxEntry* NewestNamed(std::string_view tenant, std::string_view name,
                            bool (*accepts)(const SandboxEntry&)) const;

  absl::flat_hash_map<std::string, std::shared_ptr<SandboxEntry>> by_id_;
  // The keys of these two start with the tenant.
  absl::flat_hash_map<std::string, SandboxEntry*> by_request_;
  absl::flat_hash_map<std::string, BySequence> by_name_;
  std::map<std::string, Holdings, std::less<>> by_tenant_;
  BySequence live_;
  ByTime ended_;
  ByTime agenda_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_SANDBOX_INDEX_H_
