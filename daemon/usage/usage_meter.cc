#include "daemon/usage/usage_meter.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"

namespace sandboxd {
namespace {

constexpr std::chrono::seconds kSaveDelay{5};

// Gives `add` the part of a stretch that falls on each day from `first_day` on.
void SpreadOverDays(const Stretch& stretch, Day first_day, Time end,
                    absl::FunctionRef<void(const AccountDay&, const UsageAmounts&)> add) {
  const Resources& held = stretch.resources;
  for (Time from = std::max<Time>(stretch.start, first_day); from < end;) {
    const Day day = DayOf(from);
    const Time to = std::min<Time>(end, day + std::chrono::days(1));
    const double seconds = std::chrono::duration<double>(to - from).count();
    const double running = stretch.paused ? 0 : seconds;
    add({day, stretch.account},
        {.running_seconds = running,
         .paused_seconds = seconds - running,
         .cpu_seconds = held.cpus * running,
         .memory_byte_seconds = static_cast<double>(held.memory_bytes) * running,
         .disk_byte_seconds = static_cast<double>(held.disk_bytes) * seconds,
         .gpu_seconds = held.gpus * running});
    from = to;
  }
}

uint64_t NumberAmong(const Details& details, std::string_view name) {
  for (const auto& [key, value] : details) {
    const int64_t* const number = std::get_if<int64_t>(&value);
    if (key == name && number != nullptr) return *number;
  }
  return 0;
}

}  // namespace

UsageMeter::UsageMeter(UsageBook book, std::chrono::nanoseconds keep, Store& store,
                       const TenantDirectory& tenants, const SandboxIndex& sandboxes)
    : book_(std::move(book)), keep_(keep), store_(store), tenants_(tenants) {
  // A restore may have left fewer events than the totals have seen.
  unsaved_ = book_.cursor.sequence > store_.events().last_sequence();
  if (unsaved_) book_.cursor.sequence = store_.events().last_sequence();
  CatchUp();
  Reconcile(sandboxes);
  tasks_.Spawn(FollowEvents());
  tasks_.Spawn(SaveWhenChanged());
}

void UsageMeter::Count(const AuditRecord& record) {
  if (record.sandbox == nullptr) return;
  UsageAmounts amounts;
  if ((record.action == "exec" || record.action == "code.run") && record.outcome == kAllowed) {
    amounts.commands = 1;
  } else if (record.action == "egress.connect.result") {
    amounts.egress_sent_bytes = NumberAmong(record.details, "bytes_sent");
    amounts.egress_received_bytes = NumberAmong(record.details, "bytes_received");
  } else {
    return;
  }
  const Time now = Now();
  const UsageAccount account = {std::string(record.tenant), record.sandbox->backend,
                                GenerationOf(record.tenant, now)};
  Add({DayOf(now), account}, amounts);
}

UsageTotals UsageMeter::Report(const UsageQuery& query) {
  CatchUp();
  const Time now = Now();
  const int64_t generation = GenerationOf(query.tenant.value_or(""), now);
  Day first_day = std::max(query.first_day, OldestKeptDay());
  if (query.by_day && query.after) first_day = std::max(first_day, query.after->first);
  if (first_day > DayOf(now)) return {};

  UsageTotals rows;
  const auto add = [&](const AccountDay& key, const UsageAmounts& amounts) {
    const auto& [day, account] = key;
    if (day > query.last_day || (query.tenant && account.tenant != *query.tenant) ||
        (!query.with_earlier_tenants && account.generation != generation)) {
      return;
    }
    const AccountDay row = {query.by_day ? day : Day(), {account.tenant, account.backend}};
    if (query.after && row <= *query.after) return;
    rows[row] += amounts;
    if (rows.size() > query.max_rows) rows.erase(std::prev(rows.end()));
  };
  for (auto total = book_.totals.lower_bound({first_day, {}}); total != book_.totals.end();
       ++total) {
    const Day day = total->first.first;
    const bool is_full = query.by_day && !rows.empty() && rows.size() == query.max_rows &&
                         day > rows.rbegin()->first.first;
    if (is_full || day > query.last_day) break;
    add(total->first, total->second);
  }
  for (const auto& [id, stretch] : book_.stretches) SpreadOverDays(stretch, first_day, now, add);
  return rows;
}

Task<> UsageMeter::Save() {
  // The cursor must not pass what a save that fails has taken.
  while (saving_) co_await changed_.Wait();
  CatchUp();
  if (!std::exchange(unsaved_, false)) co_return;
  const Day oldest = OldestKeptDay();
  book_.cursor.time = Now();
  Change change = {.put_documents = {CursorDocument(book_.cursor)}};
  while (!book_.totals.empty() && book_.totals.begin()->first.first < oldest) {
    changed_totals_.insert(book_.totals.extract(book_.totals.begin()).key());
  }
  std::set<AccountDay> totals = std::exchange(changed_totals_, {});
  std::set<std::string> stretches = std::exchange(changed_stretches_, {});
  for (const AccountDay& key : totals) {
    if (const auto found = book_.totals.find(key); found != book_.totals.end()) {
      change.put_documents.push_back(TotalDocument(key, found->second));
    } else {
      change.erase_documents.push_back(TotalDocument(key, {}));
    }
  }
  for (const std::string& id : stretches) {
    if (const auto found = book_.stretches.find(id); found != book_.stretches.end()) {
      change.put_documents.push_back(StretchDocument(id, found->second));
    } else {
      change.erase_documents.push_back(StretchDocument(id, {}));
    }
  }
  // Not CommitEventually, whose backlog would grow for as long as the disk is full.
  saving_ = true;
  const absl::Status saved = co_await store_.Commit(std::move(change));
  saving_ = false;
  changed_.NotifyAll();
  if (saved.ok()) co_return;
  changed_totals_.merge(totals);
  changed_stretches_.merge(stretches);
  unsaved_ = true;
}

Task<> UsageMeter::FollowEvents() {
  while (true) {
    co_await store_.events().AwaitAfter(book_.cursor.sequence);
    CatchUp();
  }
}

Task<> UsageMeter::SaveWhenChanged() {
  while (true) {
    while (!unsaved_) co_await changed_.Wait();
    co_await Sleep(kSaveDelay);
    co_await Save();
  }
}

void UsageMeter::CatchUp() {
  const EventLog& events = store_.events();
  uint64_t& seen = book_.cursor.sequence;
  if (seen == events.last_sequence()) return;
  if (events.last_sequence() - seen > kMaxEvents) seen = events.last_sequence() - kMaxEvents;
  while (seen < events.last_sequence()) {
    if (const Event* const event = events.Find(++seen)) Apply(*event);
  }
  unsaved_ = true;
  changed_.NotifyAll();
}

void UsageMeter::Apply(const Event& event) {
  book_.cursor.time = event.time;
  const std::string& id = event.sandbox_id;
  if (event.type == EventType::kCreated && event.allotment) {
    const UsageAccount account = {event.tenant, event.allotment->backend,
                                  GenerationOf(event.tenant, event.time)};
    book_.stretches[id] = {
        .account = account, .resources = event.allotment->resources, .start = event.time};
    changed_stretches_.insert(id);
    Add({DayOf(event.time), account}, {.sandboxes_created = 1});
    return;
  }
  const auto found = book_.stretches.find(id);
  if (found == book_.stretches.end()) return;
  if (event.type == EventType::kEnded) {
    Close(id, event.held_until.value_or(event.time));
  } else if (event.type == EventType::kPaused || event.type == EventType::kResumed) {
    Stretch next = found->second;
    next.paused = event.type == EventType::kPaused;
    next.start = event.time;
    Close(id, event.time);
    book_.stretches[id] = std::move(next);
  }
}

// Events can be missing: after an upgrade from a daemon that had no meter, or after a restore.
void UsageMeter::Reconcile(const SandboxIndex& sandboxes) {
  std::vector<std::string> gone;
  for (const auto& [id, stretch] : book_.stretches) {
    if (!sandboxes.IsLive(id)) gone.push_back(id);
  }
  for (const std::string& id : gone) Close(id, book_.cursor.time);
  const Time now = Now();
  for (const auto& [sequence, entry] : sandboxes.live()) {
    const SandboxRecord& record = entry->record;
    if (!entry->running() || book_.stretches.contains(record.id)) continue;
    book_.stretches[record.id] = {
        .account = {record.tenant, record.backend, GenerationOf(record.tenant, now)},
        .resources = record.spec.resources,
        .paused = entry->paused(),
        .start = now};
    changed_stretches_.insert(record.id);
  }
  unsaved_ = unsaved_ || !changed_stretches_.empty();
}

void UsageMeter::Close(const std::string& sandbox_id, Time end) {
  const Stretch stretch = std::move(book_.stretches.extract(sandbox_id).mapped());
  changed_stretches_.insert(sandbox_id);
  SpreadOverDays(stretch, OldestKeptDay(), end,
                 [this](const AccountDay& key, const UsageAmounts& part) { Add(key, part); });
}

void UsageMeter::Add(const AccountDay& key, const UsageAmounts& amounts) {
  book_.totals[key] += amounts;
  changed_totals_.insert(key);
  if (!std::exchange(unsaved_, true)) changed_.NotifyAll();
}

int64_t UsageMeter::GenerationOf(std::string_view tenant, Time time) const {
  const Tenant* const found = tenants_.Find(tenant);
  if (found == nullptr || found->create_time > time) return -1;
  return std::chrono::nanoseconds(found->create_time.time_since_epoch()).count();
}

}  // namespace sandboxd
