#include "daemon/service/usage/usage_service.h"

#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/civil_time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/auth/refusal_log.h"
#include "daemon/core/error.h"
#include "daemon/service/paging.h"
#include "daemon/service/rpc.h"
#include "daemon/service/validation.h"
#include "daemon/usage/usage_meter.h"
#include "sandboxd/v1/usage.pb.h"

namespace sandboxd {
namespace {

constexpr uint32_t kMaxUsageRows = 1000;
constexpr absl::CivilDay kEpochDay(1970, 1, 1);

std::string DayText(Day day) {
  return absl::FormatCivilTime(kEpochDay + day.time_since_epoch().count());
}

absl::StatusOr<Day> ReadDay(std::string_view field, std::string_view text, Day if_empty) {
  if (text.empty()) return if_empty;
  absl::CivilDay day;
  if (text.size() != 10 || !absl::ParseCivilTime(text, &day) ||
      absl::FormatCivilTime(day) != text) {
    return InvalidField(field, "must be a day such as 2026-01-31, but is ", Quoted(text));
  }
  return Day(std::chrono::days(day - kEpochDay));
}

std::string_view ListOf(const UsageQuery& query) { return query.by_day ? "usage_days" : "usage"; }

absl::StatusOr<UsageQuery> ReadUsageQuery(const v1::ReportUsageRequest& request) {
  if (request.all_tenants() && !request.tenant().empty()) {
    return InvalidField("tenant", "cannot stand with all_tenants");
  }
  UsageQuery query = {.by_day = request.by_day()};
  ASSIGN_OR_RETURN(query.first_day, ReadDay("first_day", request.first_day(), query.first_day));
  ASSIGN_OR_RETURN(query.last_day, ReadDay("last_day", request.last_day(), query.last_day));
  if (query.last_day < query.first_day) return InvalidField("last_day", "is before first_day");
  ASSIGN_OR_RETURN(const std::string position,
                   ReadToken("page_token", ListOf(query), request.page_token()));
  if (position.empty()) return query;
  const std::vector<std::string> parts = absl::StrSplit(position, absl::MaxSplits('/', 2));
  const absl::StatusOr<Day> day = ReadDay("page_token", parts[0], Day());
  if (!day.ok() || parts.size() != 3) return InvalidField("page_token", "is not from this list");
  query.after = AccountDay(*day, {parts[1], parts[2]});
  return query;
}

void WriteAmounts(const UsageAmounts& amounts, v1::UsageRow& row) {
  row.set_sandboxes_created(amounts.sandboxes_created);
  row.set_running_seconds(amounts.running_seconds);
  row.set_paused_seconds(amounts.paused_seconds);
  row.set_reserved_cpu_seconds(amounts.cpu_seconds);
  row.set_reserved_memory_byte_seconds(amounts.memory_byte_seconds);
  row.set_reserved_disk_byte_seconds(amounts.disk_byte_seconds);
  row.set_reserved_gpu_seconds(amounts.gpu_seconds);
  row.set_commands(amounts.commands);
  row.set_egress_sent_bytes(amounts.egress_sent_bytes);
  row.set_egress_received_bytes(amounts.egress_received_bytes);
}

class UsageService {
 public:
  UsageService(UsageMeter& meter, RefusalLog& refusals) : meter_(meter), refusals_(refusals) {}

  Task<absl::StatusOr<v1::ReportUsageResponse>> Report(const Caller& caller,
                                                       v1::ReportUsageRequest request) {
    CO_ASSIGN_OR_RETURN(UsageQuery query, ReadUsageQuery(request));
    if (!request.all_tenants()) {
      query.tenant = request.tenant().empty() ? caller.tenant : request.tenant();
    }
    query.with_earlier_tenants = caller.Has(Role::kAdmin);
    if (query.tenant != caller.tenant && !caller.Has(Role::kAdmin)) {
      const absl::Status refusal =
          Error(Reason::kRoleMissing,
                "ReportUsage needs the role admin for a tenant other than the caller's own");
      refusals_.Note(caller, "sandboxd.v1.UsageService.ReportUsage", refusal);
      co_return refusal;
    }
    const size_t page_size = PageSize(request.page_size(), kMaxUsageRows, kMaxUsageRows);
    query.max_rows = page_size + 1;
    UsageTotals rows = meter_.Report(query);

    v1::ReportUsageResponse response;
    if (rows.size() > page_size) {
      rows.erase(std::prev(rows.end()));
      const auto& [day, account] = rows.rbegin()->first;
      response.set_next_page_token(MakeToken(
          ListOf(query), absl::StrCat(DayText(day), "/", account.tenant, "/", account.backend)));
    }
    for (const auto& [key, amounts] : rows) {
      v1::UsageRow& row = *response.add_rows();
      if (query.by_day) row.set_day(DayText(key.first));
      row.set_tenant(key.second.tenant);
      row.set_backend(key.second.backend);
      WriteAmounts(amounts, row);
    }
    co_return response;
  }

 private:
  UsageMeter& meter_;
  RefusalLog& refusals_;
};

}  // namespace

void AddUsageService(Routes& routes, UsageMeter& meter, RefusalLog& refusals) {
  routes.Add(routes.Own<UsageService>(meter, refusals), &UsageService::Report,
             Access::kUserOrAdmin);
}

}  // namespace sandboxd
