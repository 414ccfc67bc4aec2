#include "daemon/usage/usage_records.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/store/json_document.h"

namespace sandboxd {

// The members' names are the keys, and so part of the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsageAccount, tenant, backend, generation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsageAmounts, sandboxes_created, running_seconds, paused_seconds,
                                   cpu_seconds, memory_byte_seconds, disk_byte_seconds, gpu_seconds,
                                   commands, egress_sent_bytes, egress_received_bytes)

namespace {

using Json = nlohmann::json;

constexpr const char* kTotalKind = "usage_total";
constexpr const char* kStretchKind = "usage_stretch";
constexpr const char* kCursorKind = "usage_cursor";

std::pair<AccountDay, UsageAmounts> ReadTotal(const Json& json) {
  const Day day(std::chrono::days(json.at("day").get<int64_t>()));
  return {{day, json.at("account").get<UsageAccount>()}, json.at("amounts").get<UsageAmounts>()};
}

Stretch ReadStretch(const Json& json) {
  Stretch stretch = {.start = TimeFrom(json.at("start"))};
  json.at("account").get_to(stretch.account);
  json.at("cpus").get_to(stretch.resources.cpus);
  json.at("memory_bytes").get_to(stretch.resources.memory_bytes);
  json.at("disk_bytes").get_to(stretch.resources.disk_bytes);
  json.at("gpus").get_to(stretch.resources.gpus);
  json.at("paused").get_to(stretch.paused);
  return stretch;
}

UsageCursor ReadUsageCursor(const Json& json) {
  return {.sequence = json.at("sequence").get<uint64_t>(), .time = TimeFrom(json.at("time"))};
}

}  // namespace

absl::StatusOr<UsageBook> UsageBook::Load(Store& store) {
  UsageBook book;
  for (const Document& document : store.TakeDocuments(kTotalKind)) {
    ASSIGN_OR_RETURN(auto total, ReadDocument(document, ReadTotal));
    book.totals.insert(std::move(total));
  }
  for (const Document& document : store.TakeDocuments(kStretchKind)) {
    ASSIGN_OR_RETURN(book.stretches[document.key], ReadDocument(document, ReadStretch));
  }
  for (const Document& document : store.TakeDocuments(kCursorKind)) {
    ASSIGN_OR_RETURN(book.cursor, ReadDocument(document, ReadUsageCursor));
  }
  return book;
}

Document TotalDocument(const AccountDay& key, const UsageAmounts& amounts) {
  const int64_t day = key.first.time_since_epoch().count();
  const UsageAccount& account = key.second;
  return MakeDocument(
      kTotalKind,
      absl::StrCat(day, "/", account.tenant, "/", account.generation, "/", account.backend),
      {{"day", day}, {"account", account}, {"amounts", amounts}});
}

Document StretchDocument(const std::string& sandbox_id, const Stretch& stretch) {
  return MakeDocument(kStretchKind, sandbox_id,
                      {{"account", stretch.account},
                       {"cpus", stretch.resources.cpus},
                       {"memory_bytes", stretch.resources.memory_bytes},
                       {"disk_bytes", stretch.resources.disk_bytes},
                       {"gpus", stretch.resources.gpus},
                       {"paused", stretch.paused},
                       {"start", NanosecondsOf(stretch.start)}});
}

Document CursorDocument(const UsageCursor& cursor) {
  return MakeDocument(kCursorKind, "events",
                      {{"sequence", cursor.sequence}, {"time", NanosecondsOf(cursor.time)}});
}

}  // namespace sandboxd
